use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

const MAX_LENGTH: usize = 255;

/// An operator's name or id for something: one line that fits a column, without spaces around it.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
#[derive(Serialize, Deserialize, ToSchema, derive_more::Deref)]
#[serde(try_from = "String")]
#[deref(forward)]
pub struct Name(String);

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

impl std::str::FromStr for Name {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        text.to_owned().try_into()
    }
}

impl From<uuid::Uuid> for Name {
    fn from(id: uuid::Uuid) -> Self {
        Self(id.to_string())
    }
}
