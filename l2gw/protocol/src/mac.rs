//! Ethernet addresses.

use std::fmt;
use std::str::FromStr;

use serde_with::{DeserializeFromStr, SerializeDisplay};

/// An Ethernet address, written `fa:16:3e:00:00:01`.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[derive(derive_more::Debug, SerializeDisplay, DeserializeFromStr)]
#[debug("{self}")]
pub struct Mac(pub [u8; 6]);

#[derive(Debug, thiserror::Error)]
#[error("'{0}' is not a valid MAC address")]
pub struct InvalidMac(String);

impl Mac {
    pub const BROADCAST: Self = Self([0xff; 6]);
    pub const ZERO: Self = Self([0; 6]);

    /// Whether the address can be one station's. Only those can be populated.
    pub fn is_unicast(self) -> bool {
        self != Self::ZERO && self.0[0] & 1 == 0
    }
}

impl FromStr for Mac {
    type Err = InvalidMac;

    /// Takes groups of one, two, three or six bytes, in either case.
    fn from_str(text: &str) -> Result<Self, InvalidMac> {
        let invalid = || InvalidMac(text.into());
        let separator = text.chars().find(|c| ":-.".contains(*c)).unwrap_or(':');
        let groups: Vec<_> = text.split(separator).collect();
        let (width, least) = match groups.len() {
            6 => (2, 1),
            3 => (4, 1),
            2 => (6, 5),
            1 => (12, 11),
            _ => return Err(invalid()),
        };
        let mut value = 0u64;
        for group in groups {
            let is_hex = group.bytes().all(|digit| digit.is_ascii_hexdigit());
            if !is_hex || !(least..=width).contains(&group.len()) {
                return Err(invalid());
            }
            value = value << (4 * width) | u64::from_str_radix(group, 16).map_err(|_| invalid())?;
        }
        let [_, _, bytes @ ..] = value.to_be_bytes();
        Ok(Self(bytes))
    }
}

impl fmt::Display for Mac {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.0.map(|octet| format!("{octet:02x}")).join(":"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_mac_is_read_in_any_common_spelling() {
        for text in ["fa:16:3e:00:0a:01", "FA-16-3E-0-A-1", "fa16.3e00.0a01", "FA163E000A01"] {
            assert_eq!(text.parse::<Mac>().unwrap().to_string(), "fa:16:3e:00:0a:01", "{text}");
        }
    }

    #[test]
    fn other_text_is_not_a_mac() {
        for text in
            ["", "fa:16:3e:00:0a", "fa:16:3e:00:0a:011", "fa:16:3e-00:0a:01", "+a:1:1:1:1:1"]
        {
            assert!(text.parse::<Mac>().is_err(), "{text}");
        }
    }
}
