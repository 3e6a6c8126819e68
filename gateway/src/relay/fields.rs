//! Reading the parts of a request body that the top acts on itself.

use std::fmt::Display;
use std::ops::RangeInclusive;
use std::str::FromStr;

use serde_json::{Map, Value};
use trefoil_plugin::boolean;

use crate::error::Fault;

/// For the NICs, devices, groups or hints of one request.
const LIST_LIMIT: usize = 256;

/// A JSON object. Null counts as absent.
#[derive(Clone, Copy)]
pub(crate) struct Fields<'a>(pub(crate) &'a Map<String, Value>);

impl<'a> Fields<'a> {
    /// The object that `body` holds under `envelope`.
    pub(crate) fn open(body: &'a Value, envelope: &str) -> Result<Self, Fault> {
        Self::of(body.get(envelope).ok_or_else(|| Self::missing(envelope))?, envelope)
    }

    pub(crate) fn of(value: &'a Value, name: &str) -> Result<Self, Fault> {
        value.as_object().map(Self).ok_or_else(|| Self::invalid(name, "it must be an object"))
    }

    /// The one key of a body that is posted to `/action`.
    pub(crate) fn action(body: &'a Value) -> Result<&'a str, Fault> {
        let mut names = Self::of(body, "body")?.0.keys();
        match (names.next(), names.next()) {
            (Some(name), None) => Ok(name),
            _ => Err(Fault::bad_request("Malformed request body: it must name one action.")),
        }
    }

    pub(crate) fn invalid(name: &str, cause: impl Display) -> Fault {
        Fault::bad_request(format!("Invalid input for field/attribute {name}: {cause}."))
    }

    pub(crate) fn missing(name: &str) -> Fault {
        Self::invalid(name, "it is required")
    }

    /// Refuses every field that is not `known`.
    pub(crate) fn only(self, known: &[&str]) -> Result<Self, Fault> {
        match self.0.keys().find(|key| !known.contains(&key.as_str())) {
            Some(key) => Err(Self::invalid(key, "it is unknown in this microversion")),
            None => Ok(self),
        }
    }

    pub(crate) fn get(self, name: &str) -> Option<&'a Value> {
        self.0.get(name).filter(|value| !value.is_null())
    }

    pub(crate) fn text(self, name: &str) -> Result<Option<&'a str>, Fault> {
        self.typed(name, "a string", Value::as_str)
    }

    /// A string that fits a column of Nova's or Cinder's.
    pub(crate) fn short_text(self, name: &str) -> Result<Option<&'a str>, Fault> {
        match self.text(name)? {
            Some(text) if text.chars().count() > 255 => {
                Err(Self::invalid(name, "it must be text of at most 255 characters"))
            }
            text => Ok(text),
        }
    }

    pub(crate) fn required_text(self, name: &str) -> Result<&'a str, Fault> {
        self.text(name)?.ok_or_else(|| Self::missing(name))
    }

    pub(crate) fn name(self, name: &str) -> Result<&'a str, Fault> {
        let text = self.required_text(name)?;
        Self::check_name(name, text).map(|()| text)
    }

    pub(crate) fn check_name(name: &str, text: &str) -> Result<(), Fault> {
        let is_plain = text.trim() == text && !text.contains(char::is_control);
        if is_plain && (1..=255).contains(&text.chars().count()) {
            return Ok(());
        }
        Err(Self::invalid(name, "it must be 1 to 255 printable characters, without outer spaces"))
    }

    pub(crate) fn check_quota_class(class: &str) -> Result<(), Fault> {
        match class {
            "default" => Ok(()),
            _ => Err(Self::invalid("id", "only the class default has any effect")),
        }
    }

    /// An id, which may be written as a number.
    pub(crate) fn id(self, name: &str) -> Result<Option<String>, Fault> {
        self.typed(name, "a string", scalar)
    }

    pub(crate) fn parsed<T: FromStr<Err: Display>>(self, name: &str) -> Result<Option<T>, Fault> {
        let parse = |text: &str| {
            text.parse().map_err(|cause| Self::invalid(name, format!("'{text}': {cause}")))
        };
        self.text(name)?.map(parse).transpose()
    }

    /// A number, which may be written as a string.
    pub(crate) fn number<T: FromStr + PartialOrd + Display>(
        self,
        name: &str,
        valid: RangeInclusive<T>,
    ) -> Result<Option<T>, Fault> {
        let kind = format!("a number from {} to {}", valid.start(), valid.end());
        self.typed(name, &kind, |value| scalar(value)?.parse().ok().filter(|n| valid.contains(n)))
    }

    pub(crate) fn boolean(self, name: &str) -> Result<Option<bool>, Fault> {
        self.typed(name, "a boolean", |value| value.as_bool().or_else(|| boolean(value.as_str()?)))
    }

    pub(crate) fn object(self, name: &str) -> Result<Option<Self>, Fault> {
        self.get(name).map(|value| Self::of(value, name)).transpose()
    }

    /// A list of objects, empty if it is absent.
    pub(crate) fn objects(self, name: &str) -> Result<Vec<Self>, Fault> {
        let objects =
            |list: &'a Value| list.as_array()?.iter().map(|it| it.as_object().map(Self)).collect();
        let objects: Vec<_> = self.typed(name, "a list of objects", objects)?.unwrap_or_default();
        Self::check_length(name, objects.len()).map(|()| objects)
    }

    pub(crate) fn check_length(name: &str, length: usize) -> Result<(), Fault> {
        match length > LIST_LIMIT {
            true => Err(Self::invalid(name, format!("it can have at most {LIST_LIMIT} items"))),
            false => Ok(()),
        }
    }

    fn typed<T>(
        self,
        name: &str,
        kind: &str,
        read: impl FnOnce(&'a Value) -> Option<T>,
    ) -> Result<Option<T>, Fault> {
        let wrong = || Self::invalid(name, format!("it must be {kind}"));
        self.get(name).map(|value| read(value).ok_or_else(wrong)).transpose()
    }
}

/// Whether `text` is 1 to 255 ASCII letters, digits and `punctuation`.
pub(crate) fn is_word(text: &str, punctuation: &str) -> bool {
    let is_allowed = |letter: char| letter.is_ascii_alphanumeric() || punctuation.contains(letter);
    (1..=255).contains(&text.len()) && text.chars().all(is_allowed)
}

/// The items of what may be given as one value or as a list.
pub(crate) fn one_or_many(value: &Value) -> &[Value] {
    value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice)
}

fn scalar(value: &Value) -> Option<String> {
    value.as_str().map(String::from).or_else(|| value.as_number().map(ToString::to_string))
}
