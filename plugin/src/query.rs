//! Conditions and batched reads that the resources' queries share.

use std::collections::{BTreeSet, HashMap};
use std::hash::Hash;

use sea_orm::sea_query::Expr;
use sea_orm::{ColumnTrait, ColumnType, Condition, EntityTrait, QueryFilter, Select, Value};
use trefoil_store::{Db, DbErr};

use crate::{Error, Result};

/// Values per `IN`, which keeps a statement within every engine's limit on parameters.
pub(crate) const BATCH: usize = 5000;
/// Values of a filter that each cost a comparison for every row.
pub(crate) const MAX_TERMS: usize = 100;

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
    let each = BTreeSet::from_iter(booleans(name, texts)?).into_iter();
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
    let refusal = |text| Error::invalid_input(format!("{name}: '{text}' is not a boolean"));
    texts.iter().map(|text| boolean(text).ok_or_else(|| refusal(text))).collect()
}

/// The words that all OpenStack services take for yes and no.
pub fn boolean(text: &str) -> Option<bool> {
    match text.trim().to_lowercase().as_str() {
        "1" | "t" | "true" | "on" | "y" | "yes" => Some(true),
        "0" | "f" | "false" | "off" | "n" | "no" => Some(false),
        _ => None,
    }
}

/// The rows of `query` whose `column` is among `keys`, grouped by `key_of`.
pub(crate) async fn grouped<E, K>(
    db: &Db,
    query: Select<E>,
    column: E::Column,
    keys: &[K],
    key_of: fn(&E::Model) -> K,
) -> Result<Groups<K, E::Model>, DbErr>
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
