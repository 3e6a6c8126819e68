//! Clients for Keystone and the services of pods. [`Cloud`] is the way in.
//!
//! Invariants:
//!
//! - Every call has a deadline, and a dead service costs only its own callers: each service of
//!   each pod has its own circuit breaker and its own bounds on concurrent calls and writes.
//! - A request that may have been acted on is never sent again, unless it is a `GET`. Other
//!   retries belong to the caller, whom [`Error`] tells whether the pod may have acted.
//! - Path segments and tokens may come from anyone. They cannot change where a request goes.
//! - No token of the top's Keystone reaches a [foreign] pod.
//! - The text of an [`Error`] is fit for tenants: it holds no URL, no token and no pod's name.
//!
//! This crate knows nothing of the database.

pub mod agents;
pub mod foreign;

mod access_rules;
mod actor;
mod breaker;
mod catalog;
mod cloud;
mod direct;
mod error;
mod identity;
mod keystone;
mod limits;
mod metrics;
mod microversion;
mod neutron;
mod options;
mod pipe;
mod pod;
mod projects;
mod registration;
mod request;
mod roles;
mod take_over;
mod tokens;
mod transport;
mod urls;
mod versioned;
mod zones;

pub use access_rules::AccessRules;
pub use actor::{Actor, Principal, Role, UserToken};
pub use breaker::Standing;
pub use catalog::Service;
pub use cloud::Cloud;
pub use direct::Direct;
pub use error::{Error, Outage, Refusal, RefusalKind, SetupError, redact};
pub use identity::{ApplicationCredential, Identity, Scope};
pub use limits::{ProjectLimit, RegisteredLimit};
pub use microversion::Microversion;
pub use neutron::Neutron;
pub use options::{Account, Credentials, Login, Options};
pub use pipe::Content;
pub use pod::PodClient;
pub use registration::{CatalogChange, CatalogEntry};
pub use request::{Client, Request};
pub use reqwest::{Method, StatusCode, header};
pub use take_over::{PodEndpoint, TakeOverError};
pub use tokens::TokenError;
pub use transport::{Reply, is_change};
pub use versioned::{Versioned, owner_of};
