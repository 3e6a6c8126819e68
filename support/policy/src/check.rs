//! A parsed rule, and its value for some credentials and a target.

use std::borrow::Cow;
use std::collections::HashMap;

use regex::Regex;
use serde_json::Value;

#[derive(Clone, Debug)]
pub(crate) enum Check {
    /// Without parts it is true.
    All(Vec<Check>),
    /// Without parts it is false.
    Any(Vec<Check>),
    Not(Box<Check>),
    Rule(String),
    Role(Template),
    Literal(String, Template),
    /// By its keys, from the outermost.
    Credential(Vec<String>, Template),
    /// Neutron's own, on an attribute of the target.
    Field(String, Regex),
}

/// Text, with a `%(key)s` for each of the target's values that goes into it.
#[derive(Clone, Debug)]
pub(crate) struct Template {
    pub(crate) start: String,
    /// Each key, with the text that follows it.
    pub(crate) rest: Vec<(String, String)>,
}

pub(crate) struct Question<'a> {
    pub(crate) rules: &'a HashMap<String, Check>,
    pub(crate) credentials: &'a Value,
    pub(crate) target: &'a Value,
}

impl Check {
    pub(crate) fn holds(&self, asked: &Question) -> bool {
        let Question { rules, credentials, target } = *asked;
        match self {
            Self::All(parts) => parts.iter().all(|part| part.holds(asked)),
            Self::Any(parts) => parts.iter().any(|part| part.holds(asked)),
            Self::Not(part) => !part.holds(asked),
            Self::Rule(name) => rules.get(name).is_some_and(|rule| rule.holds(asked)),
            Self::Role(name) => name.filled(target).is_some_and(|name| {
                let mut roles = credentials["roles"].as_array().into_iter().flatten();
                roles.any(|role| spelt(role).to_lowercase() == name.to_lowercase())
            }),
            Self::Literal(text, other) => other.filled(target).as_ref() == Some(text),
            Self::Credential(keys, text) => {
                text.filled(target).is_some_and(|text| holds_at(credentials, keys, &text))
            }
            Self::Field(name, pattern) => {
                !target[name].is_null() && pattern.is_match(&spelt(&target[name]))
            }
        }
    }

    /// Those of its parts that have none of their own.
    pub(crate) fn leaves(&self) -> Vec<&Self> {
        match self {
            Self::All(parts) | Self::Any(parts) => parts.iter().flat_map(Self::leaves).collect(),
            Self::Not(part) => part.leaves(),
            leaf => vec![leaf],
        }
    }

    /// What a leaf reads of the target.
    pub(crate) fn target_keys(&self) -> Vec<&str> {
        match self {
            Self::Role(text) | Self::Literal(_, text) | Self::Credential(_, text) => {
                text.rest.iter().map(|(key, _)| key.as_str()).collect()
            }
            Self::Field(name, _) => vec![name],
            _ => Vec::new(),
        }
    }
}

impl Template {
    /// `None` if the target lacks a key.
    fn filled(&self, target: &Value) -> Option<String> {
        let append = |text: String, (key, after): &(String, String)| {
            Some(text + &spelt(target.get(key)?) + after)
        };
        self.rest.iter().try_fold(self.start.clone(), append)
    }
}

/// Of a list on the way, any item will do.
fn holds_at(value: &Value, keys: &[String], wanted: &str) -> bool {
    let [key, below @ ..] = keys else { return spelt(value) == wanted };
    match value.get(key) {
        Some(Value::Array(items)) => items.iter().any(|item| holds_at(item, below, wanted)),
        found => found.is_some_and(|found| holds_at(found, below, wanted)),
    }
}

/// Rules compare values as Python prints them.
fn spelt(value: &Value) -> Cow<'_, str> {
    match value {
        Value::String(text) => text.into(),
        Value::Null => "None".into(),
        Value::Bool(true) => "True".into(),
        Value::Bool(false) => "False".into(),
        other => other.to_string().into(),
    }
}
