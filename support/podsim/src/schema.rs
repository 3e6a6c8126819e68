//! Checks of Nova's and Cinder's request bodies, whose fields come and go with microversions.

use serde_json::Value;

use crate::http::{Error, Microversion, Request, Result};
use crate::table::{Row, fields};

/// A name, the microversion that brought it, and a check of its value.
pub(crate) type Field = (&'static str, Microversion, fn(&Value) -> bool);

pub(crate) fn check(
    request: &Request,
    body: &Value,
    known: &[Field],
    required: &[&str],
) -> Result<()> {
    if let Some(missing) = required.iter().find(|field| body.get(field).is_none()) {
        return Err(invalid(missing, "It is a required property"));
    }
    for (field, value) in fields(body) {
        match known.iter().find(|(name, since, _)| *name == field && request.version >= *since) {
            None => return Err(invalid(field, "Additional properties are not allowed")),
            Some((.., accepts)) if !accepts(value) => {
                return Err(invalid(field, &format!("Value: {value}")));
            }
            Some(_) => {}
        }
    }
    Ok(())
}

pub(crate) fn invalid(field: &str, reason: &str) -> Error {
    Error::bad_request(format!("Invalid input for field/attribute {field}. {reason}."))
}

pub(crate) fn any(_: &Value) -> bool {
    true
}

pub(crate) fn text(value: &Value) -> bool {
    value.as_str().is_some_and(|text| text.chars().count() <= 255)
}

pub(crate) fn optional_text(value: &Value) -> bool {
    value.is_null() || text(value)
}

pub(crate) fn name(value: &Value) -> bool {
    text(value) && value.as_str().is_some_and(|name| !name.is_empty() && name.trim() == name)
}

pub(crate) fn natural(value: &Value) -> bool {
    stored_integer(value).is_some_and(|number| number >= 0)
}

pub(crate) fn positive(value: &Value) -> bool {
    stored_integer(value).is_some_and(|number| number > 0)
}

/// Nova and Cinder take digits for a number, and keep sizes in columns of 32 bits.
fn stored_integer(value: &Value) -> Option<i32> {
    match value.as_str() {
        Some(text) => text.parse::<u32>().ok()?.try_into().ok(),
        None => value.as_i64()?.try_into().ok(),
    }
}

pub(crate) fn metadata(value: &Value) -> bool {
    let is_key = |key: &str| {
        let is_allowed = |c: char| c.is_ascii_alphanumeric() || "-_:. ".contains(c);
        (1..=255).contains(&key.len()) && key.chars().all(is_allowed)
    };
    value.is_object() && fields(value).all(|(key, value)| is_key(key) && text(value))
}

pub(crate) fn tags(value: &Value) -> bool {
    let is_tag = |tag: &str| (1..=60).contains(&tag.chars().count()) && !tag.contains([',', '/']);
    let are_tags = |tags: &Vec<Value>| tags.iter().all(|tag| tag.as_str().is_some_and(is_tag));
    value.as_array().is_some_and(|tags| tags.len() <= 50 && are_tags(tags))
}

/// Drops the simulator's own fields, and those that came after the request's microversion.
pub(crate) fn trim(row: &Value, request: &Request, arrivals: &[(&str, Microversion)]) -> Value {
    let mut view = row.clone();
    let is_later = |field: &str| arrivals.iter().any(|it| it.0 == field && it.1 > request.version);
    view.keep(|field| !field.starts_with('_') && !is_later(field));
    view
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn no_spelling_of_zero_is_positive() {
        assert!(![json!(0), json!("0"), json!("00"), json!("+0")].iter().any(positive));
        assert!([json!(1), json!("1"), json!("010")].iter().all(positive));
    }

    #[test]
    fn a_size_fits_in_32_bits() {
        assert!([json!(i32::MAX), json!("2147483647")].iter().all(natural));
        assert!(![json!(1_u64 << 31), json!("2147483648"), json!(u64::MAX)].iter().any(natural));
    }
}
