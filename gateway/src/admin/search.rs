//! The query and the pages of networks, routings and jobs.

use std::num::IntErrorKind::{NegOverflow, PosOverflow};

use axum::extract::FromRequestParts;
use axum::http::request::Parts;
use serde::Serialize;
use trefoil_admin::Enveloped;
use trefoil_plugin::admin::Search;

use super::answer::{self, Answer};
use super::request::Parameters;
use crate::App;
use crate::error::Fault;
use crate::relay::Query;

pub(super) struct Listing {
    pub(super) search: Search,
    query: Query,
}

impl FromRequestParts<App> for Listing {
    type Rejection = Fault;

    async fn from_request_parts(request: &mut Parts, app: &App) -> Result<Self, Fault> {
        let query = Query(Parameters::from_request_parts(request, app).await?.0);
        let search = Search {
            project_id: query.get("project_id").map(Into::into),
            all_projects: query.flag("all_projects")?.unwrap_or(false),
            limit: query.get("limit").map(limit).transpose()?,
            offset: 0,
            marker: query.get("marker").map(Into::into),
            filters: query.clone().without(&["project_id", "all_projects", "limit", "marker"]).0,
        };
        Ok(Self { search, query })
    }
}

impl Listing {
    /// Whether the request pages by `offset`, and so wants to know how many there are.
    pub(super) fn take_offset(&mut self) -> Result<bool, Fault> {
        let Some(offset) = self.query.count("offset")? else { return Ok(false) };
        self.search.filters.retain(|(name, _)| name != "offset");
        self.search.offset = u32::try_from(offset).unwrap_or(u32::MAX).into();
        Ok(true)
    }

    /// A full page links to the next, with the same filters.
    pub(super) fn page<T: Enveloped + Serialize>(
        self,
        items: Vec<T>,
        id: fn(&T) -> String,
        count: Option<u64>,
    ) -> Answer {
        let size = self.search.page_size();
        let last = items.last().filter(|_| items.len() as u64 == size);
        let query = self.query.without(&["offset"]).with("limit", size);
        let next = last.map(|last| query.with("marker", id(last)));
        let mut page = answer::list::<_, Fault>(items, next)?;
        if let Some(count) = count {
            page["count"] = count.into();
        }
        Ok(page)
    }
}

fn limit(text: &str) -> Result<i64, Fault> {
    match text.parse::<i64>() {
        Ok(limit) => Ok(limit),
        Err(error) if matches!(error.kind(), PosOverflow | NegOverflow) => Ok(i64::MAX),
        Err(_) => Err(Fault::bad_request(format!("The limit '{text}' is not an integer."))),
    }
}
