//! What speed rests on, counted and never timed. `tests/bench` has the benchmarks.

mod commits;
mod placing;
mod queries;
mod resync;
