//! Neutron's resources, and the rules for changing them.
//!
//! A change to a resource spreads to its parts, so what contains comes above what is contained. From
//! the bottom, each using only those before it:
//!
//! - [`driver`], `ipam` and `segmentation`: network types, addresses, VLAN ids and VNIs.
//! - [`view`] and [`lookup`]: reading, and `grants`.
//! - `refresh`, `supply`, `reach`, `reservation`, `presence` and `qos_use`: what a change means for the pods.
//! - [`security_group`] and [`port`].
//! - [`subnet_pool`], [`subnet`], [`segment`], [`rbac`], [`qos`], [`trunk`], [`floating_ip`],
//!   [`forwarding`] and [`networks`].
//! - [`router`], and what is built on routers.

pub mod address_group;
pub mod address_scope;
pub(crate) mod association;
pub mod auto_allocated_topology;
pub mod dns;
pub mod driver;
pub mod floating_ip;
pub mod forwarding;
pub mod grants;
pub(crate) mod ipam;
pub mod lookup;
pub mod networks;
pub mod port;
pub(crate) mod port_row;
pub(crate) mod presence;
pub mod provisional;
pub mod qos;
pub(crate) mod qos_use;
pub mod rbac;
pub(crate) mod reach;
pub(crate) mod refresh;
pub(crate) mod reservation;
pub mod router;
pub(crate) mod scoping;
pub mod security_group;
pub mod segment;
pub(crate) mod segmentation;
pub mod subnet;
pub mod subnet_pool;
pub(crate) mod supply;
pub mod trunk;
pub mod view;

mod port_update;
