//! Addresses, and the small records that subnets and ports keep lists of.

use std::fmt;
use std::net::IpAddr;
use std::str::FromStr;

use ipnet::IpNet;
use serde::{Deserialize, Serialize};
use serde_with::{DeserializeFromStr, SerializeDisplay};

use super::column::text_column;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[derive(SerializeDisplay, DeserializeFromStr)]
pub struct Mac(pub [u8; 6]);

text_column!(Mac);

#[derive(Debug, thiserror::Error)]
#[error("'{0}' is not a valid MAC address")]
pub struct InvalidMac(String);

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
        let [a, b, c, d, e, f] = self.0;
        write!(out, "{a:02x}:{b:02x}:{c:02x}:{d:02x}:{e:02x}:{f:02x}")
    }
}

/// Both ends belong to it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[derive(Serialize, Deserialize, derive_more::Display)]
#[display("{start}-{end}")]
pub struct IpRange {
    pub start: IpAddr,
    pub end: IpAddr,
}

impl IpRange {
    pub fn contains(&self, address: IpAddr) -> bool {
        (self.start..=self.end).contains(&address)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct HostRoute {
    pub destination: IpNet,
    pub nexthop: IpAddr,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct AddressPair {
    /// An address or a prefix. It is text because users read back whichever they sent.
    pub ip_address: String,
    pub mac_address: Mac,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct DhcpOption {
    pub opt_name: String,
    pub opt_value: String,
    pub ip_version: u8,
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
