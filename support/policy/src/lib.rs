//! oslo.policy's files and its language. [`Rules`] is the way in.
//!
//! A rule that loads has the value that oslo.policy would give it. Where that would log an error
//! and go on, or call out over HTTP, loading fails and names the rule.

mod check;
mod file;
mod parse;
mod rules;

pub use rules::{Rules, Vocabulary};
