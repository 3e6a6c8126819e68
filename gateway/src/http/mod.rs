//! What every request goes through, whichever API it is for.

mod auth;
mod intake;
mod listener;
mod request_id;

pub(crate) use auth::Authenticated;
pub(crate) use intake::{Intake, NEUTRON_PREFIX, TrailingSlash, intake};
pub(crate) use listener::HttpServer;
pub(crate) use request_id::identify;
