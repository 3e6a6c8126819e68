//! The top's side of Nova: the record of each server, and all that no single pod can keep.

pub mod boot;
pub mod copy;
pub mod flavor;
pub mod key_pair;
pub mod nic;
pub mod ports;
pub mod quota;
pub mod server;
pub mod server_group;
pub mod user_quota;
pub mod waiting;

mod allowance;
mod routed;
mod wiring;

use std::net::IpAddr;

pub use allowance::Allowance;
use trefoil_store::value::{NetworkId, PortId};
pub use wiring::{Wiring, wiring};

/// One interface that a server asks for.
#[derive(Clone, Copy, Debug, serde::Serialize, serde::Deserialize)]
pub enum Nic {
    /// A port is made for it, and deleted with the server.
    Network {
        id: NetworkId,
        fixed_ip: Option<IpAddr>,
    },
    Port(PortId),
}
