//! Query strings, in which order matters and a key may repeat.

use serde_json::Value;
use trefoil_plugin::boolean;
use url::form_urlencoded;

use crate::error::Fault;

#[derive(Clone, Debug, Default)]
pub(crate) struct Query(pub(crate) Vec<(String, String)>);

impl Query {
    pub(crate) fn parse(text: &str) -> Self {
        Self(form_urlencoded::parse(text.as_bytes()).into_owned().collect())
    }

    /// That of the page which a list links to.
    pub(crate) fn next_marker(page: &Value, envelope: &str) -> Option<String> {
        let href = page[format!("{envelope}_links")][0]["href"].as_str()?;
        Self::parse(href.split_once('?')?.1).get("marker").map(String::from)
    }

    pub(crate) fn encode(&self) -> String {
        form_urlencoded::Serializer::new(String::new()).extend_pairs(&self.0).finish()
    }

    /// Of several values the last counts.
    pub(crate) fn get(&self, key: &str) -> Option<&str> {
        self.all(key).pop()
    }

    pub(crate) fn all(&self, key: &str) -> Vec<&str> {
        self.0.iter().filter(|(own, _)| own == key).map(|(_, value)| value.as_str()).collect()
    }

    pub(crate) fn count(&self, key: &str) -> Result<Option<usize>, Fault> {
        let parse = |text: &str| match text.parse() {
            Ok(count) => Ok(count),
            Err(_) if !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit()) => {
                Ok(usize::MAX)
            }
            Err(_) => Err(Fault::bad_request(format!(
                "Invalid input for query parameter {key}: '{text}' is not a non-negative integer."
            ))),
        };
        self.get(key).map(parse).transpose()
    }

    /// A bare key means yes.
    pub(crate) fn flag(&self, key: &str) -> Result<Option<bool>, Fault> {
        let parse = |text: &str| {
            boolean(text).or(text.is_empty().then_some(true)).ok_or_else(|| {
                Fault::bad_request(format!(
                    "Invalid input for query parameter {key}: '{text}' is not a boolean."
                ))
            })
        };
        self.get(key).map(parse).transpose()
    }

    /// Refuses every key that is not `known`.
    pub(crate) fn only(&self, known: &[&str]) -> Result<(), Fault> {
        match self.0.iter().find(|(key, _)| !known.contains(&key.as_str())) {
            Some((key, _)) => Err(Fault::bad_request(format!("Unknown query parameter {key}."))),
            None => Ok(()),
        }
    }

    #[must_use]
    pub(crate) fn without(mut self, keys: &[&str]) -> Self {
        self.0.retain(|(key, _)| !keys.contains(&key.as_str()));
        self
    }

    /// Replaces whatever values `key` had.
    #[must_use]
    pub(crate) fn with(self, key: &str, value: impl ToString) -> Self {
        let mut query = self.without(&[key]);
        query.0.push((key.into(), value.to_string()));
        query
    }
}
