//! Resources are kept as the JSON that their APIs show.

use std::cmp::Ordering;
use std::collections::BTreeSet;
use std::ops::Bound;

use serde_json::map::{Values, ValuesMut};
use serde_json::{Map, Value};
use uuid::Uuid;

/// Rows that have an `id`, oldest first.
#[derive(Clone, Default)]
pub(crate) struct Table {
    rows: Map<String, Value>,
    /// The primary key's index, by which a page costs no more in a large table.
    ids: BTreeSet<String>,
}

impl Table {
    pub(crate) fn iter(&self) -> Values<'_> {
        self.rows.values()
    }

    /// Those whose ids follow `marker`, by id.
    pub(crate) fn after(&self, marker: &str) -> impl Iterator<Item = &Value> {
        let later = self.ids.range::<str, _>((Bound::Excluded(marker), Bound::Unbounded));
        later.map(|id| &self.rows[id])
    }

    pub(crate) fn iter_mut(&mut self) -> ValuesMut<'_> {
        self.rows.values_mut()
    }

    pub(crate) fn get(&self, id: &str) -> Option<&Value> {
        self.rows.get(id)
    }

    pub(crate) fn get_mut(&mut self, id: &str) -> Option<&mut Value> {
        self.rows.get_mut(id)
    }

    pub(crate) fn with(&self, field: &str, value: &str) -> impl Iterator<Item = &Value> {
        self.iter().filter(move |row| row[field] == value)
    }

    /// Adds the row, or replaces the one that has its id.
    pub(crate) fn put(&mut self, row: Value) {
        self.ids.insert(row.id().into());
        self.rows.insert(row.id().into(), row);
    }

    pub(crate) fn remove(&mut self, id: &str) {
        self.ids.remove(id);
        self.rows.shift_remove(id);
    }

    pub(crate) fn remove_with(&mut self, field: &str, value: &str) {
        self.rows.retain(|_, row| row[field] != value);
        self.ids.retain(|id| self.rows.contains_key(id));
    }
}

pub(crate) trait Row {
    /// Empty unless the field is a string.
    fn text(&self, field: &str) -> &str;
    /// Empty unless the field is a list.
    fn items(&self, field: &str) -> &[Value];
    /// Takes numerals too, as OpenStack's APIs do.
    fn number(&self, field: &str) -> Option<i64>;
    /// Adds to a list, which need not exist yet.
    fn append(&mut self, field: &str, item: Value);
    /// Overwrites fields with those of `other`.
    fn merge(&mut self, other: &Value);
    fn keep(&mut self, wanted: impl Fn(&str) -> bool);

    fn id(&self) -> &str {
        self.text("id")
    }
}

impl Row for Value {
    fn text(&self, field: &str) -> &str {
        self[field].as_str().unwrap_or_default()
    }

    fn items(&self, field: &str) -> &[Value] {
        self[field].as_array().map_or(&[], Vec::as_slice)
    }

    fn number(&self, field: &str) -> Option<i64> {
        self[field].as_i64().or_else(|| self.text(field).parse().ok())
    }

    fn append(&mut self, field: &str, item: Value) {
        self[field] = [self.items(field), &[item]].concat().into();
    }

    fn merge(&mut self, other: &Value) {
        for (field, value) in fields(other) {
            self[field] = value.clone();
        }
    }

    fn keep(&mut self, wanted: impl Fn(&str) -> bool) {
        if let Some(object) = self.as_object_mut() {
            object.retain(|field, _| wanted(field));
        }
    }
}

/// Empty unless `value` is an object.
pub(crate) fn fields(value: &Value) -> impl Iterator<Item = (&str, &Value)> {
    value.as_object().into_iter().flatten().map(|(field, value)| (field.as_str(), value))
}

/// Whether a query parameter names this value.
pub(crate) fn is_spelled(value: &Value, text: &str) -> bool {
    match value {
        Value::String(string) => string == text,
        Value::Bool(flag) => text.eq_ignore_ascii_case(&flag.to_string()),
        Value::Number(number) => number.to_string() == text,
        _ => false,
    }
}

/// Orders values as MariaDB does: null first, and text without regard to case.
pub(crate) fn compare(left: &Value, right: &Value) -> Ordering {
    let key =
        |value: &Value| (value.as_bool(), value.as_i64(), value.as_str().map(str::to_uppercase));
    key(left).cmp(&key(right))
}

pub(crate) fn new_id() -> String {
    Uuid::new_v4().to_string()
}

/// To the second, as Neutron and Nova show times.
pub(crate) fn now() -> String {
    chrono::Utc::now().format("%Y-%m-%dT%H:%M:%SZ").to_string()
}
