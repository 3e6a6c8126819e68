//! Filtering, sorting and paging, for any resource, in SQL.

use std::collections::HashMap;
use std::hash::Hash;

use chrono::{DateTime, NaiveDate, NaiveDateTime};
use sea_orm::sea_query::{Expr, NullOrdering};
use sea_orm::{
    ColumnTrait, ColumnType, Condition, EntityTrait, ModelTrait, Order, QueryFilter, QueryOrder,
    QuerySelect, Select, Value,
};
use trefoil_store::Db;
use trefoil_store::value::Timestamp;

use crate::resource::{find, visible};
use crate::{Caller, Error, Resource, Result, Row, tag};

/// Values per `IN`, which keeps a statement within every engine's limit on parameters.
pub(crate) const BATCH: usize = 5000;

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

type Column<R> = <<R as Resource>::Entity as EntityTrait>::Column;

pub(crate) async fn page<R: Resource>(
    db: &Db,
    caller: &Caller,
    listing: &Listing,
) -> Result<Page<R>> {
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
        query = match column.def().is_null() || !caller.is_admin() {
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

pub(crate) fn id_column<R: Resource>() -> Column<R> {
    named::<R>("id").expect("every resource's table has an id")
}

fn named<R: Resource>(column: &str) -> Option<Column<R>> {
    column.parse().ok()
}

fn column_of<R: Resource>(attribute: &str) -> Option<Column<R>> {
    let own = R::COLUMNS.iter().map(|&column| (column, column));
    let mut known = STANDARD.iter().copied().chain(own);
    known.find(|(name, _)| *name == attribute).and_then(|(_, column)| named::<R>(column))
}

fn filter<R: Resource>(caller: &Caller, name: &str, values: &[String]) -> Result<Condition> {
    if let Some(condition) = R::filter(caller, name, values)? {
        return Ok(condition);
    }
    if let Some(column) = column_of::<R>(name) {
        return any_of(column, name, values);
    }
    if let Some(condition) = tag::filter(id_column::<R>(), name, values).filter(|_| R::HAS_TAGS) {
        return Ok(condition);
    }
    if let ("changed_since", Some(column), [text, ..]) = (name, named::<R>("updated_at"), values) {
        return Ok(Condition::all().add(column.gte(time(text)?)));
    }
    Err(Error::invalid("HTTPBadRequest", format!("'{name}' is not an attribute to filter by.")))
}

/// Matches `column` against values as they are written in a URL. An empty one also matches null.
pub(crate) fn any_of(column: impl ColumnTrait, name: &str, texts: &[String]) -> Result<Condition> {
    let wants_null = column.def().is_null() && texts.iter().any(String::is_empty);
    let values: Vec<Value> = match column.def().get_column_type() {
        ColumnType::Boolean => booleans(name, texts)?.into_iter().map(Value::from).collect(),
        ColumnType::BigInteger => {
            let parse = |text: &String| {
                let refusal =
                    |_| Error::invalid_input(format!("{name}: '{text}' is not an integer"));
                text.parse::<i64>().map(Value::from).map_err(refusal)
            };
            let numbers = texts.iter().filter(|text| !(wants_null && text.is_empty()));
            numbers.map(parse).collect::<Result<_>>()?
        }
        _ => texts.iter().map(Value::from).collect(),
    };
    let any = Condition::any().add(column.is_in(values));
    Ok(Condition::all().add(any.add_option(wants_null.then(|| column.is_null()))))
}

/// Matches a boolean attribute that is true where `holds`.
pub(crate) fn whether(holds: Expr, name: &str, texts: &[String]) -> Result<Condition> {
    let holds = Condition::all().add(holds);
    let each = booleans(name, texts)?.into_iter();
    let each = each.map(|wanted| if wanted { holds.clone() } else { holds.clone().not() });
    Ok(each.fold(Condition::any(), Condition::add))
}

/// Matches an attribute that has the same value everywhere.
pub(crate) fn constant(value: &str, texts: &[String]) -> Condition {
    if texts.iter().any(|text| text == value) { Condition::all() } else { nothing() }
}

pub(crate) fn nothing() -> Condition {
    Condition::all().add(Expr::cust("1 = 0"))
}

fn booleans(name: &str, texts: &[String]) -> Result<Vec<bool>> {
    let parse = |text: &String| match text.to_ascii_lowercase().as_str() {
        "1" | "t" | "true" | "on" | "y" | "yes" => Ok(true),
        "0" | "f" | "false" | "off" | "n" | "no" => Ok(false),
        _ => Err(Error::invalid_input(format!("{name}: '{text}' is not a boolean"))),
    };
    texts.iter().map(parse).collect()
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
        let column = if is_time { named::<R>(attribute) } else { column_of::<R>(attribute) };
        let unknown = format!("'{attribute}' is not an attribute to sort by.");
        let column = column.ok_or_else(|| Error::invalid("HTTPBadRequest", unknown))?;
        Ok((column, *ascending != listing.reverse))
    };
    let last = Ok((id_column::<R>(), !listing.reverse));
    listing.sort.iter().map(resolve).chain([last]).collect()
}

/// The rows that follow `marker` in `order`, where null is less than any value.
fn after<R: Resource>(marker: &Row<R>, order: &[(Column<R>, bool)]) -> Condition {
    let (mut later, mut tied) = (Condition::any(), Condition::all());
    for &(column, ascending) in order {
        let value = marker.get(column);
        let is_null = value == value.as_null();
        let beyond = match (is_null, ascending) {
            (true, true) => Condition::all().add(column.is_not_null()),
            (true, false) => nothing(),
            (false, true) => Condition::all().add(column.gt(value.clone())),
            (false, false) => (Condition::any().add(column.lt(value.clone())))
                .add_option(column.def().is_null().then(|| column.is_null())),
        };
        later = later.add(tied.clone().add(beyond));
        tied = tied.add(if is_null { column.is_null() } else { column.eq(value) });
    }
    later
}

/// The rows of `query` whose `column` is among `keys`, grouped by `key_of`.
pub(crate) async fn grouped<E, K>(
    db: &Db,
    query: Select<E>,
    column: E::Column,
    keys: &[K],
    key_of: fn(&E::Model) -> K,
) -> Result<Groups<K, E::Model>>
where
    E: EntityTrait,
    K: Clone + Eq + Hash + Into<Value>,
{
    let mut groups = HashMap::<K, Vec<_>>::new();
    for batch in keys.chunks(BATCH) {
        for row in query.clone().filter(column.is_in(batch.to_vec())).all(db).await? {
            groups.entry(key_of(&row)).or_default().push(row);
        }
    }
    Ok(Groups(groups))
}

pub(crate) struct Groups<K, T>(HashMap<K, Vec<T>>);

impl<K: Eq + Hash, T> Groups<K, T> {
    pub(crate) fn all(&self) -> impl Iterator<Item = &T> {
        self.0.values().flatten()
    }

    pub(crate) fn take(&mut self, key: K) -> std::vec::IntoIter<T> {
        self.0.remove(&key).unwrap_or_default().into_iter()
    }
}
