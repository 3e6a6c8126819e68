//! Glance, whose images are all public. Every pod's Nova and Cinder read them too.

use std::sync::Arc;

use parking_lot::Mutex;
use serde_json::{Value, json};

use crate::http::{Error, Request, Response, Result};
use crate::table::{Row, Table, new_id};

/// The id of the image `tiny`.
pub const IMAGE_ID: &str = "11111111-1111-4111-8111-111111111111";

/// Clones share the images.
#[derive(Clone)]
pub(crate) struct Glance(Arc<Mutex<Table>>);

impl Default for Glance {
    fn default() -> Self {
        let mut images = Table::default();
        images.put(tiny());
        Self(Arc::new(Mutex::new(images)))
    }
}

impl Glance {
    pub(crate) fn handle(&self, request: &Request) -> Result {
        let images = self.0.lock();
        match (&*request.method, &*request.segments()) {
            ("GET", ["images"]) => {
                let fits = |image: &&Value| {
                    let has = |field| {
                        request.param(field).is_none_or(|it| it.ends_with(image.text(field)))
                    };
                    has("name") && has("id") && request.param("marker").is_none()
                };
                let found: Value = images.iter().filter(fits).cloned().collect();
                Ok(Response::ok(json!({"images": found, "first": "/v2/images"})))
            }
            ("GET", ["images", id]) => {
                let missing = || Error::not_found(format!("No image found with ID {id}"));
                Ok(Response::ok(images.get(id).ok_or_else(missing)?.clone()))
            }
            _ => Err(request.not_simulated()),
        }
    }

    pub(crate) fn add(&self, attributes: &Value) -> String {
        let (mut image, id) = (tiny(), new_id());
        image.merge(&json!({"id": id, "name": id, "self": format!("/v2/images/{id}")}));
        image.merge(attributes);
        self.0.lock().put(image);
        id
    }

    /// The image with this id or name, for a request that needs it. Null if `reference` is empty.
    pub(crate) fn requested(&self, reference: &str) -> Result<Value> {
        if reference.is_empty() {
            return Ok(Value::Null);
        }
        let images = self.0.lock();
        let found = images.get(reference).or_else(|| images.with("name", reference).next());
        let missing = || Error::bad_request(format!("Image {reference} could not be found."));
        found.cloned().ok_or_else(missing)
    }
}

/// Those that Nova puts into the image of a server that has volumes.
pub(crate) fn mappings(image: &Value) -> Vec<Value> {
    serde_json::from_str(image.text("block_device_mapping")).unwrap_or_default()
}

fn tiny() -> Value {
    json!({
        "id": IMAGE_ID,
        "name": "tiny",
        "status": "active",
        "visibility": "public",
        "protected": true,
        "os_hidden": false,
        "disk_format": "raw",
        "container_format": "bare",
        "size": 1024,
        "min_disk": 0,
        "min_ram": 0,
        "tags": [],
        "created_at": "2024-01-01T00:00:00Z",
        "updated_at": "2024-01-01T00:00:00Z",
        "self": format!("/v2/images/{IMAGE_ID}"),
    })
}
