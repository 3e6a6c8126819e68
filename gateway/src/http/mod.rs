//! What every request goes through, whichever API it is for.

mod auth;
mod intake;
mod listener;
mod rate;
mod request_id;

pub(crate) use auth::Authenticated;
pub(crate) use intake::{Intake, TrailingSlash, intake};
pub(crate) use listener::Reception;
pub(crate) use rate::RateLimit;
pub(crate) use request_id::identify;
