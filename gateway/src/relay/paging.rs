//! A page of a list: which one a request asks for, and the link to the next.

use serde_json::Value;

use super::answer::Answer;
use super::call::Call;
use super::query::Query;
use crate::error::Fault;

/// The longest page, as in a default Nova or Cinder.
pub(super) const MAX_LIMIT: usize = 1000;

#[derive(Clone, Debug)]
pub(crate) struct Paging {
    pub(crate) limit: usize,
    /// Counted from the marker.
    pub(crate) offset: usize,
    pub(crate) marker: Option<String>,
}

impl Paging {
    /// Reads `limit` and `marker`.
    pub(crate) fn read(query: &Query) -> Result<Self, Fault> {
        let limit = query.count("limit")?.unwrap_or(MAX_LIMIT).min(MAX_LIMIT);
        let marker = query.get("marker").filter(|marker| !marker.is_empty()).map(String::from);
        Ok(Self { limit, offset: 0, marker })
    }

    /// The page of a list that is at hand in full.
    pub(crate) fn cut<T>(&self, items: Vec<T>, id: impl Fn(&T) -> &str) -> Result<Vec<T>, Fault> {
        let after = |marker: &str| {
            let position = items.iter().position(|item| id(item) == marker);
            position.map(|at| at + 1).ok_or_else(|| self.unknown_marker())
        };
        let start = self.marker.as_deref().map_or(Ok(0), after)?;
        Ok(items.into_iter().skip(start).skip(self.offset).take(self.limit).collect())
    }

    pub(crate) fn unknown_marker(&self) -> Fault {
        Fault::bad_request(format!("marker [{}] not found", self.marker.as_deref().unwrap_or("")))
    }

    pub(super) fn span(&self) -> usize {
        self.offset.saturating_add(self.limit)
    }

    /// The reply for a page of `items`, which links to the next if it is full.
    pub(crate) fn answer(&self, call: &Call, envelope: &str, items: Vec<Value>) -> Answer {
        let last = items.last().filter(|_| items.len() == self.limit);
        let links = last.and_then(|item| item["id"].as_str()).map(|id| call.next_links(id));
        // `json!` would copy every item.
        let mut body = Value::from_iter([(envelope, items)]);
        if let Some(links) = links {
            body[format!("{envelope}_links")] = links;
        }
        Answer::ok(body)
    }
}
