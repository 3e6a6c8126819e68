//! Ports of TCP and its kin.

use std::fmt;
use std::num::NonZeroU16;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use super::column::text_column;

/// Written as in Neutron: `80:90`, or `80` for one port.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct PortRange {
    first: NonZeroU16,
    last: NonZeroU16,
}

#[derive(Debug, thiserror::Error)]
#[error("'{0}' is not a port from 1 to 65535, or a range of them such as 80:90")]
pub struct BadPortRange(String);

text_column!(PortRange);

impl PortRange {
    pub fn single(self) -> Option<u16> {
        (self.first == self.last).then_some(self.first.get())
    }

    pub fn size(self) -> u16 {
        self.last.get() - self.first.get() + 1
    }

    pub fn overlaps(self, other: Self) -> bool {
        self.first <= other.last && other.first <= self.last
    }
}

impl FromStr for PortRange {
    type Err = BadPortRange;

    fn from_str(text: &str) -> Result<Self, BadPortRange> {
        let (first, last) = text.split_once(':').unwrap_or((text, text));
        match (first.parse(), last.parse()) {
            (Ok(first), Ok(last)) if first <= last => Ok(Self { first, last }),
            _ => Err(BadPortRange(text.into())),
        }
    }
}

impl fmt::Display for PortRange {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{}:{}", self.first, self.last)
    }
}

impl From<PortRange> for String {
    fn from(range: PortRange) -> Self {
        range.to_string()
    }
}

impl TryFrom<String> for PortRange {
    type Error = BadPortRange;

    fn try_from(text: String) -> Result<Self, BadPortRange> {
        text.parse()
    }
}
