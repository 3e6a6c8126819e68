//! The APIs' error bodies.

pub(crate) mod neutron;

mod fault;
mod missing;

pub(crate) use fault::Fault;
pub(crate) use missing::Missing;
