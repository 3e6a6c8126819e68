//! Ranges of VLAN ids and VNIs, written as in Neutron's configuration.

use std::fmt;
use std::ops::RangeInclusive;
use std::str::FromStr;

use serde_with::{DeserializeFromStr, SerializeDisplay};

#[derive(Debug, thiserror::Error)]
#[error("'{text}' is not a valid range: {reason}")]
pub struct InvalidRange {
    text: String,
    reason: String,
}

/// `physnet:min:max`, or only `physnet` for one whose VLANs are all assigned by hand.
#[derive(Clone, Debug, PartialEq, Eq, SerializeDisplay, DeserializeFromStr)]
pub struct VlanRange {
    pub physnet: String,
    pub ids: Option<RangeInclusive<u32>>,
}

/// `min:max`.
#[derive(Clone, Debug, PartialEq, Eq, SerializeDisplay, DeserializeFromStr, derive_more::Display)]
#[display("{}:{}", _0.start(), _0.end())]
pub struct VniRange(pub RangeInclusive<u32>);

impl VlanRange {
    pub const VALID: RangeInclusive<u32> = 1..=4094;

    pub fn overlaps(&self, other: &Self) -> bool {
        self.physnet == other.physnet
            && self.ids.as_ref().zip(other.ids.as_ref()).is_some_and(|(a, b)| overlap(a, b))
    }
}

impl VniRange {
    pub const VALID: RangeInclusive<u32> = 1..=0xff_ffff;

    pub fn overlaps(&self, other: &Self) -> bool {
        overlap(&self.0, &other.0)
    }
}

fn overlap(a: &RangeInclusive<u32>, b: &RangeInclusive<u32>) -> bool {
    a.start() <= b.end() && b.start() <= a.end()
}

fn bounds(text: &str, valid: RangeInclusive<u32>) -> Result<RangeInclusive<u32>, String> {
    let (min, max) =
        text.split_once(':').ok_or("expected a minimum and a maximum, as in 100:199")?;
    let number = |text: &str| {
        text.trim().parse().ok().filter(|number| valid.contains(number)).ok_or_else(|| {
            format!("'{text}' is not a number from {} to {}", valid.start(), valid.end())
        })
    };
    let range = number(min)?..=number(max)?;
    if range.is_empty() { Err("the minimum is above the maximum".into()) } else { Ok(range) }
}

impl FromStr for VlanRange {
    type Err = InvalidRange;

    fn from_str(text: &str) -> Result<Self, InvalidRange> {
        let invalid = |reason| InvalidRange { text: text.into(), reason };
        let (physnet, ids) = text.split_once(':').map_or((text, None), |(a, b)| (a, Some(b)));
        let physnet = physnet.trim();
        if physnet.is_empty() || physnet.len() > 64 || physnet.contains('#') {
            return Err(invalid(
                "a physical network's name has 1 to 64 characters and no #".into(),
            ));
        }
        let ids = ids.map(|ids| bounds(ids, Self::VALID)).transpose().map_err(invalid)?;
        Ok(Self { physnet: physnet.into(), ids })
    }
}

impl FromStr for VniRange {
    type Err = InvalidRange;

    fn from_str(text: &str) -> Result<Self, InvalidRange> {
        bounds(text, Self::VALID)
            .map(Self)
            .map_err(|reason| InvalidRange { text: text.into(), reason })
    }
}

impl fmt::Display for VlanRange {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.ids {
            Some(ids) => write!(f, "{}:{}:{}", self.physnet, ids.start(), ids.end()),
            None => f.write_str(&self.physnet),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bad_range_says_what_is_wrong() {
        for (text, cause) in [
            ("physnet1:200:100", "above the maximum"),
            ("physnet1:0:100", "from 1 to 4094"),
            ("physnet1:1:4095", "from 1 to 4094"),
            ("physnet1:100", "a minimum and a maximum"),
            (":1:2", "name"),
        ] {
            let error = text.parse::<VlanRange>().unwrap_err().to_string();
            assert!(error.contains(cause), "{text}: {error}");
        }
        assert!("1:16777216".parse::<VniRange>().is_err());
    }

    #[test]
    fn vlans_overlap_only_on_one_physical_network() {
        let range = |text: &str| text.parse::<VlanRange>().unwrap();
        assert!(range("a:1:10").overlaps(&range("a:10:20")));
        assert!(!range("a:1:10").overlaps(&range("a:11:20")));
        assert!(!range("a:1:10").overlaps(&range("b:1:10")));
        assert!(!range("a").overlaps(&range("a:1:10")));
    }
}
