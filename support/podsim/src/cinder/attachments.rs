//! The list of attachments, which here have their volumes' ids.

use serde_json::{Value, json};

use super::listing::Listing;
use super::{Cinder, volumes};
use crate::http::{Request, Result};
use crate::table::Row;

const LISTING: Listing<'_> = Listing {
    envelope: "attachments",
    owner: "project_id",
    filters: &["volume_id", "status"],
    sort_keys: &["id", "created_at"],
    brief: &["id", "status", "instance", "volume_id"],
};

impl Cinder {
    pub(super) fn list_attachments(&self, request: &Request) -> Result {
        let view = |volume: &Value| {
            Some(json!({
                "id": volume.id(),
                "status": "attached",
                "instance": volume.items("attachments").first()?["server_id"],
                "volume_id": volume.id(),
                "project_id": volume[volumes::OWNER],
            }))
        };
        let mut all: Vec<_> = self.volumes.iter().filter_map(view).collect();
        all.retain(|it| request.param("instance_id").is_none_or(|id| it["instance"] == id));
        let mut response = LISTING.answer(request, self.page_size, all)?;
        // Cinder does not say that this list goes on.
        response.body.keep(|field| field == LISTING.envelope);
        Ok(response)
    }
}
