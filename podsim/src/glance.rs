//! Glance, which has one public image.

use serde_json::{Value, json};

use crate::http::{Error, Request, Response, Result};

/// The id of the image `tiny`.
pub const IMAGE_ID: &str = "11111111-1111-4111-8111-111111111111";

pub(crate) fn handle(request: &Request) -> Result {
    match (&*request.method, &*request.segments()) {
        ("GET", ["images"]) => {
            let fits = |name, own: &str| request.param(name).is_none_or(|it| it.ends_with(own));
            let found = fits("name", "tiny") && fits("id", IMAGE_ID);
            let images = Vec::from_iter((found && request.param("marker").is_none()).then(tiny));
            Ok(Response::ok(json!({"images": images, "first": "/v2/images"})))
        }
        ("GET", ["images", IMAGE_ID]) => Ok(Response::ok(tiny())),
        ("GET", ["images", id]) => Err(Error::not_found(format!("No image found with ID {id}"))),
        _ => Err(request.not_simulated()),
    }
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
