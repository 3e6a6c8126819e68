//! The top's side of Nova: the record of each server, and all that no single pod can keep.

pub mod boot;
pub mod copy;
pub mod flavor;
pub mod key_pair;
pub mod nic;
pub mod quota;
pub mod server;
pub mod server_group;

mod wiring;
