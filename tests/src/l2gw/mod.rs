//! The L2 gateway agent: its API over a simulated data plane and, as root, the real thing.
//!
//! The ignored tests need root, Open vSwitch, OVN, nftables, iproute2, ethtool, ping, curl, openssl and python3.

mod amendments;
mod api;
mod encryption;
mod exemption;
mod failover;
mod frames;
mod isolation;
mod links;
mod packets;
mod path_mtu;
mod probe;
mod site;
mod upkeep;
mod vtep;
mod wan;
mod wiring;

use std::net::IpAddr;

fn ip(text: &str) -> IpAddr {
    text.parse().unwrap()
}
