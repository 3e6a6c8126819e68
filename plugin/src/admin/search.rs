//! What the lists of networks, ledger entries and jobs have in common.

use sea_orm::sea_query::{Expr, ExprTrait};
use sea_orm::{Condition, EntityTrait, QueryFilter, Select};

use super::{Admin, invalid};
use crate::Result;

const MAX_LIMIT: u64 = 2000;

#[derive(Clone, Debug, Default)]
pub struct Search {
    /// Attributes and the values that they must have.
    pub filters: Vec<(String, String)>,
    pub project_id: Option<String>,
    pub all_projects: bool,
    pub limit: Option<i64>,
    /// The id of the item that the page starts after.
    pub marker: Option<String>,
    /// How many more to skip.
    pub offset: u64,
}

impl Search {
    pub(super) fn narrow<E: EntityTrait>(
        &self,
        rows: Select<E>,
        filter: fn(&str, &str) -> Result<Expr>,
    ) -> Result<Select<E>> {
        self.filters
            .iter()
            .try_fold(rows, |rows, (name, value)| Ok(rows.filter(filter(name, value)?)))
    }

    pub fn page_size(&self) -> u64 {
        let limit = self.limit.and_then(|limit| limit.try_into().ok());
        limit.filter(|limit| (1..=MAX_LIMIT).contains(limit)).unwrap_or(MAX_LIMIT)
    }
}

impl Admin {
    /// Unless the search says otherwise: the caller's project, and what belongs to none.
    pub(super) fn scope(&self, search: &Search) -> Condition {
        let project = Expr::col("project_id");
        Condition::all().add_option(match &search.project_id {
            Some(project_id) => Some(project.eq(project_id)),
            None if search.all_projects || self.caller.project_id.is_empty() => None,
            None => Some(project.is_in([self.caller.project_id.as_str(), ""])),
        })
    }
}

pub(super) fn unknown_filter<T>(name: &str) -> Result<T> {
    Err(invalid(format!("'{name}' is not an attribute to filter by")))
}

pub(super) fn unknown_marker(marker: &str) -> crate::Error {
    invalid(format!("marker '{marker}' could not be found"))
}
