//! Trefoil's database: typed rows, transactions that retry, and the job table.
//!
//! It knows no rules. What it guarantees to the code that does:
//!
//! - [`Store::write`] commits a change and the jobs that it asks for together, durably.
//! - A transaction that loses a race (a deadlock, or a constraint that another one got to first)
//!   is run again from the start, and then sees the winner's rows.
//! - [`Tx::lock`] serialises transactions on any name, whether or not a row stands behind it.

pub mod faults;
pub mod job;
pub mod journal;
pub mod table;
pub mod value;
mod writer_line;

mod connection;
mod dialect;
mod group_commit;
mod pool;
mod store;
mod transaction;

pub use connection::Db;
pub use dialect::{among_found, is_in_doubt, is_outage};
pub use sea_orm::DbErr;
pub use store::{OpenError, Store, TxError, Written};
pub use transaction::Tx;
