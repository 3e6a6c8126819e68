//! Tags, which stay at the top.

use std::collections::BTreeSet;

use sea_orm::sea_query::Expr;
use sea_orm::{
    ColumnTrait, Condition, EntityTrait, QueryFilter, QueryOrder, QuerySelect, QueryTrait,
};
use trefoil_store::table::Tag;
use trefoil_store::table::tag::{Column, Entity};
use trefoil_store::value::Text;
use trefoil_store::{Db, Written};
use uuid::Uuid;

use crate::query::{self, Groups};
use crate::resource::find;
use crate::{Caller, Error, Plugin, Record, Resource, Result, limits};

/// Twice what Neutron allows.
const MAX_TAGS: usize = 100;

#[derive(Clone, Debug)]
pub enum TagChange {
    Add(String),
    Remove(String),
    Replace(BTreeSet<String>),
}

impl Plugin {
    pub async fn tags<R: Resource>(&self, caller: &Caller, id: R::Id) -> Result<Vec<String>> {
        let row = find::<R>(self.db(), caller, id).await?;
        Ok(Tags::of(self.db(), std::slice::from_ref(&row)).await?.take(&row))
    }

    /// Returns the tags that the resource has afterwards.
    pub async fn change_tags<R: Resource>(
        &self,
        caller: &Caller,
        id: R::Id,
        change: &TagChange,
        revision: Option<i64>,
    ) -> Result<Written<BTreeSet<String>>> {
        self.write(caller, |op| async move {
            let row = op.revise::<R>(id, revision).await?;
            let before = Tags::of(op.db(), std::slice::from_ref(&row)).await?.take(&row);
            let before = BTreeSet::from_iter(before);
            let after = change.apply(before.clone())?;
            limits::check_count("tags", after.len(), MAX_TAGS, before.len())?;
            limits::check_size("tags", &after, limits::stored_size(&before))?;
            if after != before {
                let resource_id = Text(row.uuid());
                let own = Entity::delete_many().filter(Column::ResourceId.eq(resource_id));
                for gone in Vec::from_iter(before.difference(&after)).chunks(query::BATCH) {
                    own.clone().filter(Column::Tag.is_in(gone.to_vec())).exec(op.db()).await?;
                }
                let new =
                    after.difference(&before).map(|tag| Tag { resource_id, tag: tag.clone() });
                op.tx.insert_all(new.collect::<Vec<_>>()).await?;
                op.tx.save(row).await?;
            }
            Ok(after)
        })
        .await
    }
}

impl TagChange {
    fn apply(&self, mut tags: BTreeSet<String>) -> Result<BTreeSet<String>> {
        match self {
            Self::Add(tag) => drop(tags.insert(tag.clone())),
            Self::Remove(tag) if tags.remove(tag) => {}
            Self::Remove(tag) => {
                let message = format!("Tag {tag} could not be found.");
                return Err(Error::not_found("TagNotFound", message));
            }
            Self::Replace(all) => tags.clone_from(all),
        }
        Ok(tags)
    }
}

/// The tags of several resources.
pub(crate) struct Tags(Groups<Text<Uuid>, Tag>);

impl Tags {
    pub(crate) async fn of(db: &Db, rows: &[impl Record]) -> Result<Self> {
        let ids: Vec<_> = rows.iter().map(|row| Text(row.uuid())).collect();
        let all = Entity::find().order_by_asc(Column::Tag);
        Ok(Self(query::grouped(db, all, Column::ResourceId, &ids, |tag| tag.resource_id).await?))
    }

    pub(crate) fn take(&mut self, row: &impl Record) -> Vec<String> {
        self.0.take(Text(row.uuid())).map(|row| row.tag).collect()
    }
}

/// One of the four tag filters. Each value is a list with commas.
pub(crate) fn filter(
    id: impl ColumnTrait,
    name: &str,
    values: &[String],
) -> Result<Option<Condition>> {
    let tags: BTreeSet<_> = values.iter().flat_map(|value| value.split(',')).collect();
    let tagged = Entity::find().select_only().column(Column::ResourceId);
    let tagged = tagged.filter(Column::Tag.is_in(tags.iter().copied()));
    let with_any = || Condition::all().add(id.in_subquery(tagged.clone().into_query()));
    let with_all = || {
        let count = Expr::cust(format!("COUNT(*) = {}", tags.len()));
        let complete = tagged.clone().group_by(Column::ResourceId).having(count);
        Condition::all().add(id.in_subquery(complete.into_query()))
    };
    let condition = match name {
        "tags" => with_all(),
        "tags-any" => with_any(),
        "not-tags" => with_all().not(),
        "not-tags-any" => with_any().not(),
        _ => return Ok(None),
    };
    limits::check_count("tags in a filter", tags.len(), query::MAX_TERMS, 0)?;
    Ok(Some(condition))
}
