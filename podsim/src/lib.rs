//! A simulated Keystone, Glance and pods, served on loopback. [`Sim`] is the way in.
//!
//! The pods mirror the lab's: OpenStack Zed with ML2/OVN, whose tenant networks are Geneve in
//! `Pod1`, VLAN in `Pod2` and VXLAN in `Pod3`. They keep everything in memory and carry no packets.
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
pub use keystone::PASSWORD;
pub use neutron::Backend;
pub use pod::Pod;
pub use service::Service;
pub use sim::Sim;
