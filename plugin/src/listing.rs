//! Filtering, sorting and paging, for any resource, in SQL.

use std::collections::BTreeSet;

use chrono::{DateTime, NaiveDate, NaiveDateTime};
use sea_orm::sea_query::NullOrdering;
use sea_orm::{
    ColumnTrait, Condition, IdenStatic, ModelTrait, Order, QueryFilter, QueryOrder, QuerySelect,
};
use trefoil_store::Db;
use trefoil_store::value::Timestamp;

use crate::resource::{self, Column, find, visible};
use crate::{Caller, Error, Plugin, Resource, Result, Row, query, tag};

/// Attributes that every resource is listed by if it has the column, and their columns.
const STANDARD: &[(&str, &str)] = &[
    ("id", "id"),
    ("name", "name"),
    ("description", "description"),
    ("project_id", "project_id"),
    ("tenant_id", "project_id"),
    ("revision_number", "revision"),
];

#[derive(Clone, Debug, Default)]
pub struct Listing {
    /// A resource must match every filter, and matches one by having any of its values.
    pub filters: Vec<(String, Vec<String>)>,
    pub sort: Vec<SortKey>,
    pub limit: Option<u64>,
    /// The id of the resource that the page starts after or, with `reverse`, ends before.
    pub marker: Option<String>,
    pub reverse: bool,
}

#[derive(Clone, Debug)]
pub struct SortKey {
    pub attribute: String,
    pub ascending: bool,
}

#[derive(Debug)]
pub struct Page<T> {
    /// In the order of the sort keys, also when paging in reverse.
    pub items: Vec<T>,
    /// Whether the limit has cut the list short.
    pub has_more: bool,
}

impl Listing {
    pub fn by(attribute: &str, values: impl IntoIterator<Item = impl ToString>) -> Self {
        Self::default().and(attribute, values)
    }

    #[must_use]
    pub fn and(mut self, attribute: &str, values: impl IntoIterator<Item = impl ToString>) -> Self {
        let values = values.into_iter().map(|value| value.to_string());
        self.filters.push((attribute.into(), values.collect()));
        self
    }
}

impl Plugin {
    pub async fn list<R: Resource>(&self, caller: &Caller, listing: &Listing) -> Result<Page<R>> {
        page(self.db(), caller, listing).await
    }
}

async fn page<R: Resource>(db: &Db, caller: &Caller, listing: &Listing) -> Result<Page<R>> {
    let mut query = visible::<R>(db, caller)?;
    for (name, values) in &listing.filters {
        query = query.filter(filter::<R>(caller, name, values)?);
    }
    let order = order::<R>(listing)?;
    if let Some(marker) = &listing.marker {
        let id = marker.parse().map_err(|_| R::missing(marker))?;
        query = query.filter(after::<R>(&find::<R>(db, caller, id).await?, &order));
    }
    for (column, ascending) in order {
        let (order, nulls) = match ascending {
            true => (Order::Asc, NullOrdering::First),
            false => (Order::Desc, NullOrdering::Last),
        };
        // Saying where nulls go keeps the servers from reading an index in its order. That costs an
        // admin a sort, but spares a tenant PostgreSQL's walk through everybody else's rows.
        query = match column.def().is_null() || !caller.sees_all() {
            true => query.order_by_with_nulls(column, order, nulls),
            false => query.order_by(column, order),
        };
    }
    let limit = listing.limit.map(|limit| limit.min(u32::MAX.into()));
    let mut items = R::fetch(db, caller, query.limit(limit.map(|limit| limit + 1))).await?;
    let has_more = limit.is_some_and(|limit| items.len() as u64 > limit);
    if has_more {
        items.pop();
    }
    if listing.reverse {
        items.reverse();
    }
    Ok(Page { items, has_more })
}

fn column_of<R: Resource>(attribute: &str) -> Option<Column<R>> {
    let own = R::COLUMNS.iter().map(|&column| (column, column));
    let mut known = STANDARD.iter().copied().chain(own);
    known.find(|(name, _)| *name == attribute).and_then(|(_, column)| resource::named::<R>(column))
}

fn filter<R: Resource>(caller: &Caller, name: &str, values: &[String]) -> Result<Condition> {
    if let Some(condition) = R::filter(caller, name, values)? {
        return Ok(condition);
    }
    if let Some(column) = column_of::<R>(name) {
        return query::any_of(column, name, values);
    }
    if let Some(condition) =
        tag::filter(resource::id_column::<R>(), name, values)?.filter(|_| R::HAS_TAGS)
    {
        return Ok(condition);
    }
    if let ("changed_since", Some(column), [text, ..]) =
        (name, resource::named::<R>("updated_at"), values)
    {
        return Ok(Condition::all().add(column.gte(time(text)?)));
    }
    Err(Error::invalid("HTTPBadRequest", format!("'{name}' is not an attribute to filter by.")))
}

fn time(text: &str) -> Result<Timestamp> {
    let zoned = DateTime::parse_from_rfc3339(text).map(|time| time.to_utc());
    let plain = || text.replace(' ', "T").parse::<NaiveDateTime>();
    let date = || text.parse::<NaiveDate>().map(NaiveDateTime::from);
    zoned
        .or_else(|_| plain().or_else(|_| date()).map(|time| time.and_utc()))
        .map(Timestamp::from)
        .map_err(|_| Error::invalid_input("changed_since must be like 2030-01-31T12:00:00Z"))
}

/// The columns to sort by, each with whether it ascends. The id comes last, to make it total.
fn order<R: Resource>(listing: &Listing) -> Result<Vec<(Column<R>, bool)>> {
    let resolve = |SortKey { attribute, ascending }: &SortKey| {
        let is_time = matches!(attribute.as_str(), "created_at" | "updated_at");
        let column =
            if is_time { resource::named::<R>(attribute) } else { column_of::<R>(attribute) };
        let unknown = format!("'{attribute}' is not an attribute to sort by.");
        let column = column.ok_or_else(|| Error::invalid("HTTPBadRequest", unknown))?;
        Ok((column, *ascending != listing.reverse))
    };
    let last = Ok((resource::id_column::<R>(), !listing.reverse));
    let mut order: Vec<_> =
        listing.sort.iter().map(resolve).chain([last]).collect::<Result<_>>()?;
    // A column that comes again decides nothing, and each would be compared with all before it.
    let mut seen = BTreeSet::new();
    order.retain(|(column, _)| seen.insert(column.as_str()));
    Ok(order)
}

/// The rows that follow `marker` in `order`, where null is less than any value.
fn after<R: Resource>(marker: &Row<R>, order: &[(Column<R>, bool)]) -> Condition {
    let (mut later, mut tied) = (Condition::any(), Condition::all());
    for &(column, ascending) in order {
        let value = marker.get(column);
        let is_null = value == value.as_null();
        let beyond = match (is_null, ascending) {
            (true, true) => Condition::all().add(column.is_not_null()),
            (true, false) => query::nothing(),
            (false, true) => Condition::all().add(column.gt(value.clone())),
            (false, false) => (Condition::any().add(column.lt(value.clone())))
                .add_option(column.def().is_null().then(|| column.is_null())),
        };
        later = later.add(tied.clone().add(beyond));
        tied = tied.add(if is_null { column.is_null() } else { column.eq(value) });
    }
    later
}
