//! The integration tests: one binary, one module per area.

mod admin;
mod chaos;
mod compute;
mod contract;
mod demo;
mod harness;
mod jobs;
mod l2gw;
mod network;
mod programs;
mod resilience;
mod routed;
mod volume;
