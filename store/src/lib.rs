//! Rows, transactions and the job table.
