//! The L2 gateway agent: its API over a simulated data plane and, as root, the real thing.
//!
//! The ignored tests need root, Open vSwitch, OVN, nftables, iproute2, ethtool, ping and python3.

mod api;
mod exemption;
mod frames;
mod packets;
mod site;
mod upkeep;
mod wan;

use std::net::IpAddr;

fn ip(text: &str) -> IpAddr {
    text.parse().unwrap()
}
