//! Microversions of Nova, Cinder and Placement.

use serde_json::Value;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, derive_more::Display)]
#[display("{_0}.{_1}")]
pub struct Microversion(pub u32, pub u32);

impl Microversion {
    pub fn parse(text: &str) -> Option<Self> {
        let number = |text: &str| text.parse().ok().filter(|n: &u32| n.to_string() == text);
        let (major, minor) = text.split_once('.')?;
        Some(Self(number(major).filter(|&major| major > 0)?, number(minor)?))
    }

    /// Reads the answer to [`Client::version_document`](crate::Client::version_document).
    pub fn newest_in(document: &Value) -> Option<Self> {
        // Nova describes one version, and the others a list. Placement has another word for it.
        let described = document.get("version").unwrap_or(&document["versions"][0]);
        Self::parse(described.get("max_version").unwrap_or(&described["version"]).as_str()?)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_microversion_is_two_plain_numbers() {
        assert_eq!(Microversion::parse("2.10"), Some(Microversion(2, 10)));
        assert_eq!(Microversion::parse("3.0"), Some(Microversion(3, 0)));
        for text in ["2", "2.", "2.01", "0.1", "2.1.1", "+2.1", "2.-1", "v2.1", "2.99999999999"] {
            assert_eq!(Microversion::parse(text), None, "{text}");
        }
    }

    #[test]
    fn each_service_tells_its_newest_in_its_own_way() {
        for (document, newest) in [
            (json!({"version": {"version": "2.93"}}), Some(Microversion(2, 93))),
            (json!({"versions": [{"version": "3.70"}]}), Some(Microversion(3, 70))),
            (json!({"versions": [{"max_version": "1.39"}]}), Some(Microversion(1, 39))),
            (json!({"version": {"version": ""}}), None),
            (json!([]), None),
        ] {
            assert_eq!(Microversion::newest_in(&document), newest, "{document}");
        }
    }
}
