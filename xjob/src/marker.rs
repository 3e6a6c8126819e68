//! The text by which trefoil knows its own copies: `trefoil:<deployment>:<top id>:<signature>`.
//!
//! Markers are stored in pods, so their format never changes.

use std::fmt::Display;

use hmac::{Hmac, Mac};
use serde_json::Value;
use sha2::Sha256;
use trefoil_plugin::compute::server::MARKER_KEY;
use trefoil_store::table::Deployment;

const SIGNATURE_BYTES: usize = 16;

#[derive(Clone)]
pub struct Markers {
    prefix: String,
    key: Hmac<Sha256>,
}

impl Markers {
    pub(crate) fn new(deployment: &Deployment) -> Self {
        let key = Hmac::new_from_slice(deployment.marker_key.expose().as_bytes());
        Self {
            prefix: format!("trefoil:{}:", deployment.id),
            key: key.expect("HMAC takes a key of any length"),
        }
    }

    pub fn sign(&self, top_id: impl Display) -> String {
        let text = format!("{}{top_id}", self.prefix);
        let signature = self.key.clone().chain_update(&text).finalize().into_bytes();
        format!("{text}:{}", hex::encode(&signature[..SIGNATURE_BYTES]))
    }

    /// Marks a request for a server or a volume, or one that replaces its metadata.
    pub fn add_to(&self, request: &mut Value, record: impl Display) {
        request["metadata"][MARKER_KEY] = self.sign(record).into();
    }

    /// The top id in a marker, if this deployment has signed it.
    pub fn read<'a>(&self, marker: &'a str) -> Option<&'a str> {
        let (top_id, _) = marker.strip_prefix(&self.prefix)?.rsplit_once(':')?;
        (self.sign(top_id) == marker).then_some(top_id)
    }
}

#[cfg(test)]
mod tests {
    use trefoil_store::value::Text;

    use super::*;

    fn markers(key: &str) -> Markers {
        Markers::new(&Deployment { id: Text(uuid::Uuid::nil()), marker_key: key.to_owned().into() })
    }

    #[test]
    fn the_format_is_fixed() {
        let marker =
            "trefoil:00000000-0000-0000-0000-000000000000:blue:66ef2e527a3d93c3ee76c197389931bb";
        assert_eq!(markers("key").sign("blue"), marker);
        assert_eq!(markers("key").read(marker), Some("blue"));
    }

    #[test]
    fn a_marker_cannot_be_forged() {
        let marker = markers("key").sign("blue");
        assert_eq!(markers("another key").read(&marker), None);
        assert_eq!(markers("key").read(&marker.replace("blue", "red")), None);
    }
}
