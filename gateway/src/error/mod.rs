//! The APIs' error bodies.

pub(crate) mod neutron;

mod fault;

pub(crate) use fault::Fault;
