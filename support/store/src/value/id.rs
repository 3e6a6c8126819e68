//! One type for each kind of id, so that one cannot be passed for another.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::column::text_column;

/// The top's id for anything in the ledger. A pod's ids are plain text, which does not convert to it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, sea_orm::DeriveValueType)]
pub struct TopId(String);

impl TopId {
    /// A flavor's id is any text.
    pub fn of_flavor(id: &str) -> Self {
        Self(id.into())
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    pub fn parse<Id: FromStr>(&self) -> Result<Id, Id::Err> {
        self.0.parse()
    }
}

impl<Id: Into<Uuid>> From<Id> for TopId {
    fn from(id: Id) -> Self {
        Self(id.into().to_string())
    }
}

impl fmt::Display for TopId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

macro_rules! ids {
    ($($(#[$doc:meta])* $name:ident,)*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        #[serde(transparent)]
        pub struct $name(Uuid);

        text_column!($name);

        impl $name {
            pub fn random() -> Self {
                Self(Uuid::new_v4())
            }
        }

        impl From<Uuid> for $name {
            fn from(id: Uuid) -> Self {
                Self(id)
            }
        }

        impl From<$name> for Uuid {
            fn from(id: $name) -> Self {
                id.0
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.0.fmt(f)
            }
        }

        impl FromStr for $name {
            type Err = uuid::Error;

            fn from_str(text: &str) -> Result<Self, uuid::Error> {
                text.parse().map(Self)
            }
        }
    )*};
}

ids! {
    AddressGroupId,
    /// The top's record of a server, which exists before the pod has given the server an id.
    BootId,
    FloatingIpId,
    GatewayId,
    GroupId,
    JobId,
    NetworkId,
    PodId,
    PolicyId,
    PortId,
    RouterId,
    RuleId,
    SegmentId,
    SubnetId,
    SubnetPoolId,
}
