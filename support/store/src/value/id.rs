//! One type for each kind of id, so that one cannot be passed for another.

use std::str::FromStr;

use derive_more::{Display, From, FromStr, Into};
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::column::text_column;

/// The top's id for anything in the ledger. A pod's ids are plain text, which does not convert to it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Display, sea_orm::DeriveValueType)]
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

macro_rules! ids {
    ($($(#[$doc:meta])* $name:ident,)*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        #[derive(Display, From, FromStr, Into)]
        #[serde(transparent)]
        pub struct $name(Uuid);

        text_column!($name);

        impl $name {
            pub fn random() -> Self {
                Self(Uuid::new_v4())
            }
        }
    )*};
}

ids! {
    AddressGroupId,
    AddressScopeId,
    AdoptionId,
    /// The top's record of a server, which exists before the pod has given the server an id.
    BootId,
    FloatingIpId,
    ForwardingId,
    GatewayId,
    GroupId,
    JobId,
    MoveId,
    NetworkId,
    PodId,
    PolicyId,
    PortId,
    QosPolicyId,
    RouterId,
    RuleId,
    SegmentId,
    SubnetId,
    SubnetPoolId,
    /// The address of a port that port forwardings lead to.
    TargetId,
    TrunkId,
}
