//! Glance, which every pod's Nova and Cinder use too.
//!
//! An image, a volume and a server's disk hold `_data`, which tests can write and read. An image's
//! file is that as JSON, with spaces up to its size.

use std::collections::HashSet;
use std::sync::Arc;

use parking_lot::Mutex;
use serde_json::{Value, json};
use sha2::{Digest, Sha512};

use crate::http::{Error, Request, Response, Result};
use crate::keystone::Caller;
use crate::table::{Row, Table, new_id};

/// The id of the image `tiny`.
pub const IMAGE_ID: &str = "11111111-1111-4111-8111-111111111111";

const LARGEST_FILE: i64 = 1 << 20;
const FILTERS: [&str; 5] = ["id", "instance_uuid", "name", "owner", "status"];

/// Clones share the images, and the ids that have been asked for, which are never free again.
#[derive(Clone)]
pub(crate) struct Glance(Arc<Mutex<Table>>, Arc<Mutex<HashSet<String>>>);

impl Default for Glance {
    fn default() -> Self {
        let mut images = Table::default();
        images.put(tiny());
        Self(Arc::new(Mutex::new(images)), Arc::default())
    }
}

impl Glance {
    pub(crate) fn handle(&self, request: &Request) -> Result {
        let (mut images, caller) = (self.0.lock(), &request.caller);
        let (id, below) = match (&*request.method, &*request.segments()) {
            ("GET", ["images"]) => {
                let fits = |image: &&Value| {
                    let has = |field| {
                        request.param(field).is_none_or(|it| {
                            image[field].as_str().is_some_and(|own| it.ends_with(own))
                        })
                    };
                    let is_listed =
                        image["visibility"] == "public" || caller.controls(image.text("owner"));
                    is_listed && FILTERS.into_iter().all(has) && request.param("marker").is_none()
                };
                let found: Value = images.iter().filter(fits).map(view).collect();
                return Ok(Response::ok(json!({"images": found, "first": "/v2/images"})));
            }
            ("POST", ["images"]) => {
                let (mut image, id) = (queued(&request.body, caller)?, request.body.id());
                image["id"] = if id.is_empty() { new_id() } else { id.into() }.into();
                if images.get(id).is_some() || !self.1.lock().insert(image.id().into()) {
                    return Err(Error::conflict(format!(
                        "Image with identifier {id} already exists!"
                    )));
                }
                images.put(image.clone());
                return Ok(Response::new(201, view(&image)));
            }
            (_, ["images", id, below @ ..]) => (id.to_string(), below.join("/")),
            _ => return Err(request.not_simulated()),
        };
        let image = images.get_mut(&id).filter(|image| is_visible(image, caller));
        let image =
            image.ok_or_else(|| Error::not_found(format!("No image found with ID {id}")))?;
        match (&*request.method, &*below) {
            ("GET", "") => {}
            ("GET", "file") if image["status"] != "active" => return Ok(Response::empty(204)),
            ("GET", "file") => {
                let data = Response::ok(file(image).into());
                return Ok(data.with_header("content-type", "application/octet-stream"));
            }
            _ if !caller.controls(image.text("owner")) => {
                return Err(Error::forbidden("You are not authorized to complete the action."));
            }
            ("DELETE", "") if image["protected"] == true => {
                return Err(Error::forbidden(format!("Image {id} is protected.")));
            }
            ("DELETE", "") => {
                images.remove(&id);
                return Ok(Response::empty(204));
            }
            ("PUT", "file") if image["status"] != "queued" => {
                return Err(Error::conflict(
                    "Image status transition from active to saving is not allowed",
                ));
            }
            ("PUT", "file")
                if image["disk_format"].is_null() || image["container_format"].is_null() =>
            {
                return Err(Error::bad_request(
                    "Properties disk_format, container_format must be set prior to saving data.",
                ));
            }
            ("PUT", "file") => {
                let size = request.header("content-length").and_then(|it| it.parse::<u64>().ok());
                image.merge(&json!({"_data": request.body, "size": size, "status": "active"}));
                return Ok(Response::empty(204));
            }
            ("PATCH", "") => patch(image, request)?,
            ("POST", "members") if image["visibility"] != "shared" => {
                return Err(Error::forbidden("Only shared images have members."));
            }
            ("POST", "members") if image.items("_members").contains(&request.body["member"]) => {
                return Err(Error::conflict("The target member is already associated."));
            }
            ("POST", "members") => image.append("_members", request.body["member"].clone()),
            _ => return Err(request.not_simulated()),
        }
        Ok(Response::ok(view(image)))
    }

    /// What Nova or Cinder makes of a disk. It is private, and its caller's.
    pub(crate) fn upload(&self, mut attributes: Value, caller: &Caller) -> String {
        attributes.merge(
            &json!({"visibility": "private", "protected": false, "owner": caller.project_id}),
        );
        self.add(&attributes)
    }

    pub(crate) fn remove(&self, id: &str) {
        self.0.lock().remove(id);
    }

    pub(crate) fn tamper(&self, id: &str, attributes: &Value) {
        self.0.lock().get_mut(id).expect("no such image").merge(attributes);
    }

    pub(crate) fn all(&self) -> Vec<Value> {
        self.0.lock().iter().cloned().collect()
    }

    /// As [`Self::requested`], where the caller must be allowed to see it.
    pub(crate) fn usable(&self, reference: &str, caller: &Caller) -> Result<Value> {
        match self.requested(reference)? {
            image if image.is_null() || is_visible(&image, caller) => Ok(image),
            _ => Err(Error::bad_request(format!("Image {reference} could not be found."))),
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

fn is_visible(image: &Value, caller: &Caller) -> bool {
    image["visibility"] == "public"
        || caller.controls(image.text("owner"))
        || image.items("_members").contains(&caller.project_id.as_str().into())
}

fn view(image: &Value) -> Value {
    let mut view = image.clone();
    view.keep(|field| !field.starts_with('_'));
    if image["status"] == "active" && image.number("size").is_some_and(|size| size < LARGEST_FILE) {
        let hash = format!("{:x}", Sha512::digest(file(image)));
        view["os_hash_value"] = image.get("_hash").cloned().unwrap_or(hash.into());
        view["os_hash_algo"] = "sha512".into();
    }
    view
}

fn file(image: &Value) -> String {
    let (data, size) =
        (image["_data"].to_string(), image.number("size").unwrap_or(0).min(LARGEST_FILE));
    data.clone() + &" ".repeat((size as usize).saturating_sub(data.len()))
}

fn queued(wanted: &Value, caller: &Caller) -> Result<Value> {
    if wanted["visibility"] == "public" {
        caller.require_admin("publicize_image")?;
    }
    let mut image = tiny();
    image.merge(&json!({
        "name": null,
        "status": "queued",
        "visibility": "shared",
        "protected": false,
        "disk_format": null,
        "container_format": null,
        "size": null,
        "owner": caller.project_id,
        "created_at": chrono::Utc::now().to_rfc3339(),
    }));
    image.merge(wanted);
    Ok(image)
}

fn patch(image: &mut Value, request: &Request) -> Result<()> {
    if request.header("content-type") != Some("application/openstack-images-v2.1-json-patch") {
        return Err(Error::new(415, "Unsupported media type."));
    }
    for change in request.body.as_array().into_iter().flatten() {
        let field = change.text("path").trim_start_matches('/');
        let is_format = matches!(field, "container_format" | "disk_format");
        match change.text("op") {
            _ if is_format && image["status"] != "queued" => {
                return Err(Error::forbidden(format!("Attribute {field} is fixed by now.")));
            }
            "remove" | "replace" if image.get(field).is_none() => {
                return Err(Error::conflict(format!("Property {field} does not exist.")));
            }
            "remove" => image.keep(|own| own != field),
            _ => image[field] = change["value"].clone(),
        }
    }
    Ok(())
}

/// What is no attribute of every image, and so passes on to volumes and snapshots.
pub(crate) fn properties(image: &Value) -> Value {
    let (mut own, plain) = (json!({}), tiny());
    own.merge(image);
    own.keep(|field| plain.get(field).is_none() && field != "owner" && !field.starts_with('_'));
    own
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
