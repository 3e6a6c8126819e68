//! A simulated Keystone, Glance and pods, served on loopback. [`Sim`] is the way in.
//!
//! The pods mirror the lab's. `Pod1` has the Neutron of 2026.2 with OVN and Geneve, `Pod2` that of
//! Zed with OVN and VLANs, and `Pod3` that of 2026.2 with ML2/OVS and VXLAN. They keep everything
//! in memory and carry no packets.
//!
//! Invariants:
//!
//! - What trefoil relies on, refusals included, works as in a real pod, down to the status and the
//!   type of error. The contract tests check that by running against both.
//! - A route that is not simulated answers 404 and says so; it never pretends to succeed.
//!
//! Unlike in a real pod, work finishes at once, a bound port is `ACTIVE` with nothing plugged into
//! it, and a deleted server leaves no record.
//!
//! This crate knows no other part of trefoil, so it cannot share their mistakes.

mod aggregates;
mod api;
mod cinder;
mod faults;
mod glance;
mod http;
mod keystone;
mod neutron;
mod nova;
mod placement;
mod pod;
mod quotas;
mod schema;
mod service;
mod sim;
mod table;

pub use faults::{Call, Hold, Mishap};
pub use glance::IMAGE_ID;
pub use keystone::{PASSWORD, Scope};
pub use neutron::{Backend, Routers};
pub use pod::Pod;
pub use service::Service;
pub use sim::Sim;
