//! The schema of trefoil's database.
