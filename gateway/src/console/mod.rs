//! The console at `/ui`: the files in `page`, and the sign-in that gets them a token.
//!
//! The files hold no data. The page reads everything from the Admin API, which checks the token as
//! it does anybody's. There is no cookie, so no other site can make a browser act here.

mod session;

use axum::http::header::{self, HeaderName, HeaderValue};
use axum::middleware::map_response;
use axum::response::{IntoResponse, Redirect, Response};
use axum::routing::get;
use axum::{Extension, Router};

use crate::App;
use crate::http::TrailingSlash;

pub const PREFIX: &str = "/ui";

const SCRIPT: &str = "text/javascript; charset=utf-8";

/// Name, type and content.
const FILES: [(&str, &str, &str); 18] = [
    ("icon.svg", "image/svg+xml", include_str!("page/icon.svg")),
    ("console.css", "text/css; charset=utf-8", include_str!("page/console.css")),
    ("main.js", SCRIPT, include_str!("page/main.js")),
    ("api.js", SCRIPT, include_str!("page/api.js")),
    ("dom.js", SCRIPT, include_str!("page/dom.js")),
    ("parts.js", SCRIPT, include_str!("page/parts.js")),
    ("frame.js", SCRIPT, include_str!("page/frame.js")),
    ("liveness.js", SCRIPT, include_str!("page/liveness.js")),
    ("names.js", SCRIPT, include_str!("page/names.js")),
    ("paging.js", SCRIPT, include_str!("page/paging.js")),
    ("sign-in.js", SCRIPT, include_str!("page/sign-in.js")),
    ("pods.js", SCRIPT, include_str!("page/pods.js")),
    ("networks.js", SCRIPT, include_str!("page/networks.js")),
    ("network.js", SCRIPT, include_str!("page/network.js")),
    ("diagram.js", SCRIPT, include_str!("page/diagram.js")),
    ("adoptions.js", SCRIPT, include_str!("page/adoptions.js")),
    ("moves.js", SCRIPT, include_str!("page/moves.js")),
    ("jobs.js", SCRIPT, include_str!("page/jobs.js")),
];

/// With Trusted Types and no policy, the browser refuses every way of turning text into markup.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; \
    connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; \
    require-trusted-types-for 'script'; trusted-types 'none'";

const SAFEGUARDS: [(HeaderName, &str); 4] = [
    (header::CONTENT_SECURITY_POLICY, POLICY),
    (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
    (header::REFERRER_POLICY, "no-referrer"),
    (header::CACHE_CONTROL, "no-store"),
];

pub(crate) fn routes() -> Router<App> {
    let mut routes = Router::new().route(PREFIX, get(page)).merge(session::routes());
    for (name, kind, content) in FILES {
        let file = async move || ([(header::CONTENT_TYPE, kind)], content);
        routes = routes.route(&format!("{PREFIX}/{name}"), get(file));
    }
    routes.route_layer(map_response(safeguard))
}

/// Its links are relative, so that it works below a proxy's prefix. They need this exact address.
async fn page(slash: Option<Extension<TrailingSlash>>) -> Response {
    match slash {
        Some(_) => Redirect::to(&format!("..{PREFIX}")).into_response(),
        None => axum::response::Html(include_str!("page/index.html")).into_response(),
    }
}

async fn safeguard(mut response: Response) -> Response {
    for (name, value) in SAFEGUARDS {
        response.headers_mut().insert(name, HeaderValue::from_static(value));
    }
    response
}
