//! The Linux gateway [`agent`], which joins a pod's copy of a network to the other pods'.
//!
//! It is told the whole wanted state of a network, and answers with what it has observed. The
//! crates `protocol` and `drivers` beside it are all that the control plane needs.
//!
//! Invariants:
//!
//! - Every call can be repeated, and a late one is harmless: generations order them.
//! - Packets do not depend on the agent, which only programs the kernel and WireGuard.
//! - Nothing passes between gateways in the clear, unless their link is said to be clear.
//! - Nothing here knows the database or Keystone, and no error or log line holds a credential.

pub mod agent;
