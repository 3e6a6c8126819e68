//! A probe stands in for a server: a second port on the network, from which the agent sends frames.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::Mac;

/// A Neutron port that is bound to the agent's host.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ProbePort {
    pub port_id: Uuid,
    pub port_mac: Mac,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ProbeFrame {
    /// What those who see it report.
    pub id: u32,
    pub to: Mac,
    /// Of the IP packet in it.
    pub size: u16,
}

/// The frames that have passed three places on this host, in either direction.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ProbeReport {
    /// Whether the pod has wired the probe's port.
    pub wired: bool,
    /// Only those that have arrived.
    pub at_probe: BTreeSet<u32>,
    /// Between the pod's switch and the gateway.
    pub at_port: BTreeSet<u32>,
    /// Between the gateway and the WAN.
    pub at_tunnel: BTreeSet<u32>,
}

impl ProbeFrame {
    /// The least that fills an Ethernet frame.
    pub const SMALLEST: u16 = 46;
    /// In one call. As many broadcasts stay within the default limit.
    pub const MOST: usize = 500;
}
