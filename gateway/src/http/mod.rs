//! What every request goes through, whichever API it is for.

mod admission;
mod auth;
mod connections;
mod intake;
mod listener;
mod refusal;
mod request_id;

pub(crate) use admission::{Admission, Held, admit};
pub(crate) use auth::Authenticated;
pub(crate) use connections::Connections;
pub(crate) use intake::{NEUTRON_PREFIX, TrailingSlash};
pub(crate) use listener::HttpServer;
pub(crate) use request_id::identify;
