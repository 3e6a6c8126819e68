//! Neutron's conventions, which all its resources share.

mod attributes;
mod call;
pub(super) mod collection;
pub(super) mod convert;
mod envelope;
pub(super) mod parts;
mod policy;
mod query;
mod tags;
pub(super) mod view;

pub(super) use attributes::Attributes;
pub(super) use call::Call;
pub(super) use collection::{Created, Shown, Updated};
pub(super) use query::Query;
pub(super) use tags::tag_routes;
