//! The job runner and the reconcilers that keep pods equal to the top.
