//! L2 gateways: what joins the pods' copies of one network.
//!
//! A gateway is told the whole [`Wanted`] state of a network through a [`Driver`], and answers with
//! what it has [`Observed`]. The [`agent`] is the gateway behind the `linux` driver.
//!
//! Invariants:
//!
//! - Every call can be repeated, and a late one is harmless: generations order them.
//! - Packets do not depend on the agent, which only programs the kernel and WireGuard.
//! - Nothing passes between gateways in the clear, unless their link is said to be clear.
//! - Nothing here knows the database or Keystone, and no error or log line holds a credential.

pub mod agent;
mod driver;
mod join;
mod mac;
mod ovsdb;
mod protocol;

pub use driver::{Driver, Drivers, Error, PathMtu, SWITCH_UDP_PORT, Switch};
pub use join::JoinToken;
pub use mac::{InvalidMac, Mac};
pub use protocol::{
    Amendment, Claim, Counters, Held, Implementation, LinkState, Observed, ObservedLink,
    ObservedLinks, ProbeFrame, ProbePort, ProbeReport, PublicKey, RemoteMac, Role, Wanted,
    WantedLink, WantedLinks, WireGuardPeer,
};
