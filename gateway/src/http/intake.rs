//! Reads a request whole, and refuses what no API could take.

use std::time::Duration;

use axum::body::{HttpBody, to_bytes};
use axum::extract::Request;
use axum::http::Uri;
use futures::TryStreamExt;
use http_body_util::LengthLimitError;
use tokio::time::timeout;
use trefoil_shares::{Slot, Slots};

use super::refusal::Refusal;

pub(crate) const NEUTRON_PREFIX: &str = "/network";

/// How long a client may take to send its body.
const BODY_DEADLINE: Duration = Duration::from_secs(30);
/// The deepest body that the APIs define, a bulk of ports with their binding profiles, has six levels.
const MAX_DEPTH: usize = 32;
/// A parsed value takes some hundred bytes, however short its text. Real bodies have one for
/// every 20 bytes or so.
const BYTES_PER_VALUE: usize = 16;
/// Clients filter by a hundred ids or so at a time.
const MAX_PARAMETERS: usize = 1000;
/// Enough to sign in to the console. So much of a body needs no turn.
const SMALL_BODY: usize = 16 << 10;
/// How many bodies of the largest size may be in memory at once, and how many of one project.
const LARGEST_AT_ONCE: (usize, usize) = (16, 2);

pub(super) struct Intake {
    max_body_bytes: usize,
    /// In units of [`SMALL_BODY`].
    room: Slots,
}

impl Intake {
    pub(super) fn new(max_body_bytes: usize) -> Self {
        let (largest, (all, own)) = (max_body_bytes / SMALL_BODY, LARGEST_AT_ONCE);
        Self { max_body_bytes, room: Slots::new(all * largest, own * largest) }
    }

    /// Reads the body of a client without a good token, and keeps it only if it is small enough to
    /// be a sign-in. Unread, it would reset the connection before the client had its 401.
    pub(super) async fn trim(&self, request: Request) -> Result<Request, Refusal> {
        let (head, body) = request.into_parts();
        let (mut chunks, mut kept, mut size) = (body.into_data_stream(), Vec::new(), 0);
        let read = async {
            while let Some(chunk) = chunks.try_next().await.map_err(|_| Refusal::Incomplete)? {
                size += chunk.len();
                match size {
                    ..=SMALL_BODY => kept.extend_from_slice(&chunk),
                    _ if size <= self.max_body_bytes => kept = Vec::new(),
                    _ => return Err(Refusal::TooLarge(self.max_body_bytes)),
                }
            }
            Ok(())
        };
        timeout(BODY_DEADLINE, read).await.map_err(|_| Refusal::Incomplete)??;
        Ok(Request::from_parts(head, kept.into()))
    }

    /// The slot stands for the body's memory.
    pub(super) async fn admit(&self, request: Request) -> Result<(Request, Slot), Refusal> {
        let ((mut head, body), most) = (request.into_parts(), self.max_body_bytes);
        if head.uri.query().is_some_and(|query| query.split('&').count() > MAX_PARAMETERS) {
            return Err(Refusal::TooManyParameters(MAX_PARAMETERS));
        }
        let size = body.size_hint().upper().map_or(most, |size| most.min(size as usize));
        let slot = self.room.take_many((size / SMALL_BODY) as u32).await;
        let body = timeout(BODY_DEADLINE, to_bytes(body, most)).await;
        let body = body.map_err(|_| Refusal::Incomplete)?.map_err(|error| {
            match error.into_inner().is::<LengthLimitError>() {
                true => Refusal::TooLarge(most),
                false => Refusal::Incomplete,
            }
        })?;
        if head.uri.path_and_query().is_some_and(|text| text.as_str().contains("%00"))
            || holds_nul(&body)
        {
            return Err(Refusal::Nul);
        }
        let ((depth, values), most_values) = (shape(&body), most / BYTES_PER_VALUE);
        if depth > MAX_DEPTH {
            return Err(Refusal::TooDeep(MAX_DEPTH));
        } else if values > most_values {
            return Err(Refusal::TooManyValues(most_values));
        }
        if let Some(uri) = canonical(&head.uri, head.uri.path().starts_with(NEUTRON_PREFIX)) {
            if head.uri.path().ends_with('/') {
                head.extensions.insert(TrailingSlash);
            }
            head.uri = uri;
        }
        Ok((Request::from_parts(head, body.into()), slot))
    }
}

/// Whether JSON text has a NUL character, which PostgreSQL cannot store.
fn holds_nul(json: &[u8]) -> bool {
    let mut escaped = false;
    json.iter().enumerate().any(|(at, &byte)| {
        let found = byte == 0 || escaped && json[at..].starts_with(b"u0000");
        escaped = !escaped && byte == b'\\';
        found
    })
}

/// How deeply JSON text nests its lists and objects, and about how many values they hold.
fn shape(json: &[u8]) -> (usize, usize) {
    let (mut depth, mut deepest, mut values, mut in_text, mut escaped) =
        (0usize, 0, 0, false, false);
    for &byte in json {
        match byte {
            b'"' if !escaped => in_text = !in_text,
            b'[' | b'{' if !in_text => (depth, values) = (depth + 1, values + 1),
            b']' | b'}' if !in_text => depth = depth.saturating_sub(1),
            b',' if !in_text => values += 1,
            _ => {}
        }
        escaped = !escaped && byte == b'\\';
        deepest = deepest.max(depth);
    }
    (deepest, values)
}

/// Marks a request whose path has lost a slash at its end.
#[derive(Clone, Copy)]
pub(crate) struct TrailingSlash;

/// The URI without doubled or trailing slashes, which clients make when they join a catalog's URL
/// to a path, without Neutron's optional `.json`, and with its collections in one spelling. `None`
/// if it is that already.
fn canonical(uri: &Uri, is_neutron: bool) -> Option<Uri> {
    let mut parts: Vec<_> = uri.path().split('/').filter(|part| !part.is_empty()).collect();
    if let Some(last) = parts.last_mut().filter(|_| is_neutron) {
        *last = last.strip_suffix(".json").unwrap_or(last);
    }
    let collection = parts.get(2).filter(|_| is_neutron).map(|name| routed_name(name));
    if let Some(collection) = &collection {
        parts[2] = collection;
    }
    let path = &*format!("/{}", parts.join("/"));
    if path == uri.path() {
        return None;
    }
    uri.query().map_or(path.into(), |query| format!("{path}?{query}")).parse().ok()
}

/// A collection's name as the routes spell it. Neutron takes dashes and underscores alike.
fn routed_name(collection: &str) -> String {
    match collection {
        "availability-zones" | "availability_zones" => "availability_zones".into(),
        _ => collection.replace('_', "-"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_real_escape_is_a_nul() {
        for (json, expected) in
            [(r"a\u0000", true), (r"\\u0000", false), (r"\\\u0000", true), ("u0000", false)]
        {
            assert_eq!(holds_nul(json.as_bytes()), expected, "{json}");
        }
    }

    #[test]
    fn brackets_in_text_are_no_nesting() {
        for (json, expected) in [
            ("1", 0),
            (r#"{"a":[[],{}]}"#, 3),
            (r#"["[[\"[["]"#, 1),
            (r#"["\\",[]]"#, 2),
            ("]][", 1),
        ] {
            assert_eq!(shape(json.as_bytes()).0, expected, "{json}");
        }
    }

    #[test]
    fn paths_lose_spare_slashes_and_keep_their_query() {
        for (sent, is_neutron, routed) in [
            ("/admin/v1.0//pods/", false, "/admin/v1.0/pods"),
            ("/network/v2.0/ports.json?name=a//b.json", true, "/network/v2.0/ports?name=a//b.json"),
            ("/compute/v2.1/os-keypairs/key.json", false, "/compute/v2.1/os-keypairs/key.json"),
            (
                "/network/v2.0/security_groups/a/tags/b_c",
                true,
                "/network/v2.0/security-groups/a/tags/b_c",
            ),
            ("/network/v2.0/availability-zones.json", true, "/network/v2.0/availability_zones"),
            ("/", false, "/"),
        ] {
            let uri: Uri = sent.parse().unwrap();
            assert_eq!(canonical(&uri, is_neutron).unwrap_or(uri), routed);
        }
    }
}
