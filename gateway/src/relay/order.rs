//! The order of a list, as far as it can be told from the items.

use std::cmp::Ordering;

use serde_json::Value;

#[derive(Clone, Copy, Debug)]
pub(crate) struct SortKey {
    /// A JSON pointer into an item, such as `/image/id`.
    pub(crate) pointer: &'static str,
    pub(crate) descending: bool,
}

#[derive(Clone, Debug)]
pub(crate) struct Order(pub(crate) Vec<SortKey>);

impl Order {
    pub(crate) fn compare(&self, a: &Value, b: &Value) -> Ordering {
        let by = |key: &SortKey| {
            let [a, b] = [a, b].map(|item| item.pointer(key.pointer).unwrap_or(&Value::Null));
            if key.descending { compare(b, a) } else { compare(a, b) }
        };
        self.0.iter().map(by).find(|ordering| ordering.is_ne()).unwrap_or(Ordering::Equal)
    }
}

/// As MySQL, which pods run on: null comes first, and case does not count.
fn compare(a: &Value, b: &Value) -> Ordering {
    match (a, b) {
        (Value::String(a), Value::String(b)) => {
            let [a, b] = [a, b].map(|text| text.chars().flat_map(char::to_uppercase));
            a.cmp(b)
        }
        (Value::Number(a), Value::Number(b)) => {
            a.as_f64().partial_cmp(&b.as_f64()).unwrap_or(Ordering::Equal)
        }
        (Value::Bool(a), Value::Bool(b)) => a.cmp(b),
        _ => b.is_null().cmp(&a.is_null()),
    }
}
