//! Reads one attribute's value as Neutron does: numbers and booleans may come as text, and each
//! kind of mistake has the error type that Neutron gives it.

use std::fmt::Display;
use std::net::IpAddr;
use std::str::FromStr;

use ipnet::IpNet;
use serde_json::{Map, Value};
use trefoil_store::value::Mac;
use uuid::Uuid;

use crate::error::neutron::NeutronError;

/// The longest name, description, tag or project id.
pub(crate) const TEXT_LIMIT: usize = 255;
/// The longest list of any attribute. Most have a lower limit of their own.
const LIST_LIMIT: usize = 1000;

/// Why a value cannot be taken. It becomes a 400.
#[derive(Debug)]
pub(crate) struct Refusal {
    pub(crate) kind: &'static str,
    pub(crate) reason: String,
}

impl Refusal {
    /// Neutron's validators refuse with this type, and its converters with `InvalidInput`.
    pub(crate) fn new(reason: impl Display) -> Self {
        Self { kind: "HTTPBadRequest", reason: reason.to_string() }
    }

    pub(crate) fn is_not(value: &Value, expected: &str) -> Self {
        Self::new(format_args!("'{}' is not {expected}", plain(value)))
    }

    pub(crate) fn of_type(self, kind: &'static str) -> Self {
        Self { kind, ..self }
    }

    pub(crate) fn about(self, attribute: &str) -> NeutronError {
        let message = format!("Invalid input for {attribute}. Reason: {}.", self.reason);
        NeutronError::bad_request(message).of_type(self.kind)
    }
}

pub(crate) type Read<T> = Result<T, Refusal>;

/// A value as text, without the quotes of a string.
pub(crate) fn plain(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), String::from)
}

pub(crate) fn boolean(value: &Value) -> Read<bool> {
    trefoil_plugin::boolean(&plain(value))
        .ok_or_else(|| Refusal::is_not(value, "a boolean").of_type("InvalidInput"))
}

/// A fraction is dropped, and a number too large for 64 bits becomes the largest.
pub(crate) fn integer(value: &Value) -> Read<i64> {
    let number = match value {
        Value::Bool(flag) => Some(i64::from(*flag)),
        Value::Number(number) => number.as_i64().or(number.as_f64().map(|real| real as i64)),
        Value::String(text) => text.trim().parse().ok(),
        _ => None,
    };
    number.ok_or_else(|| Refusal::is_not(value, "an integer").of_type("InvalidInput"))
}

/// An integer from `least` up to what Neutron's columns hold.
pub(crate) fn at_least(least: i32) -> impl Fn(&Value) -> Read<i64> {
    move |value| match integer(value)? {
        number if (least.into()..=i32::MAX.into()).contains(&number) => Ok(number),
        _ => Err(Refusal::is_not(value, &format!("between {least} and {}", i32::MAX))),
    }
}

pub(crate) fn natural(value: &Value) -> Read<u32> {
    at_least(0)(value).map(|number| number as u32)
}

pub(crate) fn text(value: &Value) -> Read<String> {
    text_up_to(TEXT_LIMIT)(value)
}

pub(crate) fn text_up_to(limit: usize) -> impl Fn(&Value) -> Read<String> {
    move |value| match value.as_str() {
        None => Err(Refusal::is_not(value, "a valid string")),
        Some(text) if text.chars().count() > limit => {
            Err(Refusal::new(format_args!("'{text}' exceeds maximum length of {limit}")))
        }
        Some(text) => Ok(text.into()),
    }
}

pub(crate) fn not_blank(text: String) -> Read<String> {
    if text.trim().is_empty() {
        return Err(Refusal::new("Blank strings are not permitted"));
    }
    Ok(text)
}

/// One of a vocabulary, whose error lists the others.
pub(crate) fn word<T: FromStr<Err: Display>>(value: &Value) -> Read<T> {
    text(value)?.parse().map_err(Refusal::new)
}

pub(crate) fn one_of(words: &[&str]) -> impl Fn(&Value) -> Read<String> {
    move |value| match value.as_str() {
        Some(word) if words.contains(&word) => Ok(word.into()),
        _ => Err(Refusal::is_not(value, &format!("one of {}", words.join(", ")))),
    }
}

pub(crate) fn unsupported(reason: &str) -> impl Fn(&Value) -> Read<()> {
    move |_| Err(Refusal::new(reason))
}

pub(crate) fn id<T: From<Uuid>>(value: &Value) -> Read<T> {
    parsed::<Uuid>(value, "a valid UUID").map(T::from)
}

pub(crate) fn ip_version(value: &Value) -> Read<u8> {
    match integer(value)? {
        4 => Ok(4),
        6 => Ok(6),
        _ => Err(Refusal::is_not(value, "4 or 6")),
    }
}

pub(crate) fn ip(value: &Value) -> Read<IpAddr> {
    parsed(value, "a valid IP address")
}

pub(crate) fn mac(value: &Value) -> Read<Mac> {
    match parsed(value, "a valid MAC address")? {
        Mac([0, 0, 0, 0, 0, 0] | [0xff, 0xff, 0xff, 0xff, 0xff, 0xff]) => {
            Err(Refusal::is_not(value, "a valid MAC address"))
        }
        mac => Ok(mac),
    }
}

/// `address/length`, written out in full. Host bits are kept.
pub(crate) fn cidr(value: &Value) -> Read<IpNet> {
    let is_as_written = |net: &IpNet| match net {
        IpNet::V4(net) => *value == net.to_string(),
        IpNet::V6(_) => plain(value).contains('/'),
    };
    let net = loose_cidr(value).ok().filter(is_as_written);
    net.ok_or_else(|| Refusal::is_not(value, "a valid IP subnet"))
}

/// Also takes a bare address, a netmask for the length, and an IPv4 address cut short (`10.1/16`).
pub(crate) fn loose_cidr(value: &Value) -> Read<IpNet> {
    let read = |text: &str| {
        let (address, length) = text.split_once('/').map_or((text, None), |(a, l)| (a, Some(l)));
        let address = address.parse().ok().or_else(|| short_ipv4(address))?;
        let Some(length) = length else { return Some(IpNet::from(address)) };
        match length.trim().parse() {
            Ok(length) => IpNet::new(address, length).ok(),
            Err(_) => IpNet::with_netmask(address, length.parse().ok()?).ok(),
        }
    };
    let refusal = || Refusal::is_not(value, "in a CIDR format").of_type("InvalidInput");
    value.as_str().and_then(read).ok_or_else(refusal)
}

fn short_ipv4(text: &str) -> Option<IpAddr> {
    let mut octets = [0; 4];
    for (at, part) in text.split('.').enumerate() {
        *octets.get_mut(at)? = part.parse::<u8>().ok()?;
    }
    Some(octets.into())
}

fn parsed<T: FromStr>(value: &Value, expected: &str) -> Read<T> {
    let parsed = value.as_str().and_then(|text| text.parse().ok());
    parsed.ok_or_else(|| Refusal::is_not(value, expected))
}

pub(crate) fn object(value: &Value) -> Read<Map<String, Value>> {
    value.as_object().cloned().ok_or_else(|| Refusal::is_not(value, "a dictionary"))
}

/// The values of an object that has these keys and no others.
pub(crate) fn record<'a, const N: usize>(
    value: &'a Value,
    keys: [&str; N],
) -> Read<[&'a Value; N]> {
    if partial_record(value, keys)?.contains(&None) {
        return Err(Refusal::new(format_args!("{value} needs {}", keys.join(" and "))));
    }
    Ok(keys.map(|key| &value[key]))
}

/// The values of an object that has some of these keys and no others.
pub(crate) fn partial_record<'a, const N: usize>(
    value: &'a Value,
    keys: [&str; N],
) -> Read<[Option<&'a Value>; N]> {
    match value.as_object() {
        Some(object) if object.keys().all(|key| keys.contains(&key.as_str())) => {
            Ok(keys.map(|key| object.get(key)))
        }
        _ => Err(Refusal::is_not(value, &format!("a dictionary of {}", keys.join(", ")))),
    }
}

pub(crate) fn nullable<T>(read: impl Fn(&Value) -> Read<T>) -> impl Fn(&Value) -> Read<Option<T>> {
    move |value| if value.is_null() { Ok(None) } else { read(value).map(Some) }
}

/// Takes null for the empty value.
pub(crate) fn clearable<T: Default>(
    read: impl Fn(&Value) -> Read<T>,
) -> impl Fn(&Value) -> Read<T> {
    move |value| nullable(&read)(value).map(Option::unwrap_or_default)
}

pub(crate) fn list<T>(read: impl Fn(&Value) -> Read<T>) -> impl Fn(&Value) -> Read<Vec<T>> {
    move |value| {
        let items = value.as_array().ok_or_else(|| Refusal::is_not(value, "a list"))?;
        if items.len() > LIST_LIMIT {
            return Err(Refusal::new(format_args!("A list can have at most {LIST_LIMIT} items")));
        }
        items.iter().map(&read).collect()
    }
}

/// A list in which no item repeats.
pub(crate) fn set<T: Ord>(read: impl Fn(&Value) -> Read<T>) -> impl Fn(&Value) -> Read<Vec<T>> {
    move |value| {
        let items = list(&read)(value)?;
        let mut seen = std::collections::BTreeSet::new();
        match items.iter().position(|item| !seen.insert(item)) {
            Some(at) => Err(Refusal::new(format_args!("Duplicate item '{}'", plain(&value[at])))),
            None => Ok(items),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn numbers_and_booleans_may_be_text() {
        for value in [json!(true), json!("True"), json!(" yes "), json!(1)] {
            assert!(boolean(&value).unwrap(), "{value}");
        }
        for value in [json!(7), json!(" 7"), json!("+7"), json!(7.9)] {
            assert_eq!(integer(&value).unwrap(), 7, "{value}");
        }
        for value in [json!(null), json!(""), json!("7.0"), json!([1])] {
            assert!(boolean(&value).is_err() && integer(&value).is_err(), "{value}");
        }
    }

    #[test]
    fn only_the_loose_reader_completes_a_cidr() {
        for (sent, read, is_strict) in [
            ("10.0.0.5/24", "10.0.0.5/24", true),
            ("FD00:0::/64", "fd00::/64", true),
            ("10.0.0.5", "10.0.0.5/32", false),
            ("fd00::1", "fd00::1/128", false),
            ("10.1/16", "10.1.0.0/16", false),
            ("10.0.0.0/255.255.0.0", "10.0.0.0/16", false),
        ] {
            assert_eq!(loose_cidr(&json!(sent)).unwrap().to_string(), read);
            assert_eq!(cidr(&json!(sent)).is_ok(), is_strict, "{sent}");
        }
        for sent in ["", "/8", "10.0.0.0/33", "1.2.3.4.5/8", "256.0.0.0/8", "10.0.0.0/255.0.255.0"]
        {
            assert!(loose_cidr(&json!(sent)).is_err(), "{sent}");
        }
    }
}
