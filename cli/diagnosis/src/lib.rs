//! Finding out what is wrong: with a deployment ([`doctor`]), or between two ports ([`trace`]).
//!
//! Both observe first, and then judge what they have seen in functions that call nobody.
//!
//! Invariants:
//!
//! - Nothing here changes the database, a pod or a gateway, but for [`doctor::probe`], which makes
//!   a network of its own and deletes it again.
//! - What could not be looked at is reported as unchecked, and never as sound.
//! - Every failure comes with its remedy.

pub mod doctor;
pub mod trace;

mod finding;

pub use finding::{FailingJob, Finding, Status};
