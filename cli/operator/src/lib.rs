//! The operator's commands. They log in to Keystone and call the Admin API, as any client would.
//!
//! Invariants:
//!
//! - What a tenant or a pod has written reaches the terminal only through [`printable`].
//! - Results go to standard output; questions, progress and warnings to standard error.
//! - No message quotes a password or a token.
//!
//! This crate knows nothing of the database.

pub mod init;

mod account;
mod admin;
mod commands;
mod connection;
mod failure;
mod names;
mod output;
mod prompt;
mod session;

pub use account::Account;
pub use admin::Admin;
pub use commands::Command;
pub use connection::Connection;
pub use failure::{Exit, Failure};
pub use output::{Table, print, print_json, printable};
