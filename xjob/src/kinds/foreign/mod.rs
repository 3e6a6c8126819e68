//! The jobs that only a pod with a Keystone and a Glance of its own has.

pub(crate) mod collection;
pub(crate) mod image;

mod project;
