//! The types that columns hold.

pub(crate) mod column;
mod id;
mod net;
mod obstacle;
mod port_range;
mod provenance;
mod range;
mod timestamp;
mod word;

pub use column::{Json, Secret, Text};
pub use id::*;
pub use net::{AddressPair, DhcpOption, HostRoute, IpRange, Mac};
pub use obstacle::Obstacle;
pub use port_range::{BadPortRange, PortRange};
pub use provenance::{Attribute, Holding, Provenance};
pub use range::{InvalidRange, VlanRange, VniRange};
pub use timestamp::Timestamp;
pub use word::*;
