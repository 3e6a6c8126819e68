//! Each resource as callers see it: who may see it, and what it is filtered by.

mod floating_ip;
mod network;
mod port;
mod qos;
mod rbac;
mod router;
mod security_group;
mod segment;
mod subnet;
mod subnet_pool;
mod trunk;

pub use floating_ip::FloatingIp;
pub use network::Network;
pub(crate) use port::on_segments;
pub use port::{FixedIp, Port, Subport};
pub use qos::QosPolicy;
pub use rbac::{EVERYONE, RbacPolicy};
pub(crate) use rbac::{granted, own_or_shared, shared_filter, shared_with};
pub use router::{Gateway, Router};
pub use security_group::SecurityGroup;
pub use segment::Segment;
pub(crate) use segment::warnings;
pub use subnet::Subnet;
pub use subnet_pool::SubnetPool;
pub use trunk::Trunk;
