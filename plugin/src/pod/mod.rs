//! The registered pods: their zones, the choice among them, and the links between their gateways.

pub mod extension;
pub mod links;
pub mod scheduling;
pub mod withheld;
pub mod zone;
