use std::ops::Deref;

use serde::Deserialize;

const MAX_LENGTH: usize = 255;

/// An operator's name or id for something: one line that fits a column, without spaces around it.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(try_from = "String")]
pub(super) struct Name(String);

impl TryFrom<String> for Name {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let text = text.trim();
        if text.chars().count() > MAX_LENGTH {
            return Err(format!("it is longer than {MAX_LENGTH} characters"));
        }
        if text.contains(char::is_control) {
            return Err("it contains a control character".into());
        }
        Ok(Self(text.into()))
    }
}

impl Deref for Name {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

/// Sets `field` if the caller has sent a value for it.
pub(super) fn assign_name(field: &mut String, sent: &Option<Name>) {
    if let Some(Name(name)) = sent {
        field.clone_from(name);
    }
}
