//! Tricircle's ways of answering. Every success is a 200.

use axum::Json;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use serde::Serialize;
use serde_json::{Value, json};
use trefoil_admin::Enveloped;
use trefoil_plugin::Error;

use crate::error::Fault;
use crate::relay::Query;

pub(super) type Answer<E = Fault> = Result<Json<Value>, E>;

pub(super) fn one<T: Enveloped + Serialize, E>(item: T) -> Answer<E> {
    Ok(Json(json!({ T::KEY: item })))
}

/// `next` is the query of the page that follows a full one.
pub(super) fn list<T: Enveloped + Serialize, E>(
    items: impl IntoIterator<Item = T>,
    next: Option<Query>,
) -> Answer<E> {
    let key = format!("{}s", T::KEY);
    let mut page = json!({ &key: Vec::from_iter(items) });
    if let Some(query) = next {
        let href = format!("/v1.0/{key}?{}", query.encode());
        page[format!("{key}_links")] = json!([{ "rel": "next", "href": href }]);
    }
    Ok(Json(page))
}

/// The errors of pods and bindings, whose 409 and 422 are bare text that the client matches on.
#[derive(derive_more::From)]
#[from(Fault, Error)]
pub(super) struct BareFault(Fault);

impl BareFault {
    pub(super) fn after_committing(self) -> Self {
        Self(self.0.after_sending())
    }
}

impl IntoResponse for BareFault {
    fn into_response(self) -> Response {
        match self.0.status {
            StatusCode::CONFLICT | StatusCode::UNPROCESSABLE_ENTITY => {
                (self.0.status, self.0.message).into_response()
            }
            _ => self.0.into_response(),
        }
    }
}
