//! What is asked of any Glance: the top's, or a foreign pod's own.

use serde::Deserialize;
use serde_json::{Map, Value, json};
use trefoil_plugin::foreign::COPY_OF;
use trefoil_plugin::pod::zone;
use trefoil_pods::{Actor, Client, Content, Error, Method, Service, StatusCode};
use uuid::Uuid;

use crate::error::Result;
use crate::{JobError, Jobs};

/// What Glance sets by itself, and what only an image's owner decides.
const ATTRIBUTES: [&str; 21] = [
    "checksum",
    "created_at",
    "direct_url",
    "file",
    "id",
    "locations",
    "name",
    "os_hash_algo",
    "os_hash_value",
    "os_hidden",
    "owner",
    "protected",
    "schema",
    "self",
    "size",
    "status",
    "stores",
    "tags",
    "updated_at",
    "virtual_size",
    "visibility",
];
/// How the properties start that name keys, stores and accounts of one cloud.
const LOCAL: [&str; 6] = [
    "cinder_encryption",
    "img_signature",
    "os_glance",
    "owner_project_name",
    "owner_user_name",
    "trefoil",
];
/// These cannot change once an image has data.
const FORMATS: [&str; 2] = ["container_format", "disk_format"];
/// What Nova adds to a server's name for that of its image.
pub(crate) const SHELVED: &str = "-shelved";

pub(crate) type Properties = Map<String, Value>;

impl Jobs {
    /// The top's own endpoint depends on no pod, so it comes first.
    pub async fn glance(&self, actor: Actor) -> Result<Client> {
        let own = self.cloud().region(&self.settings.region);
        if own.lacks(Service::Image).await {
            let pods = zone::hosting_pods(self.plugin.db()).await?;
            for pod in pods.iter().filter(|pod| !pod.is_foreign()).map(|pod| self.client(pod)) {
                if !pod.lacks(Service::Image).await {
                    return Ok(pod.acting(Service::Image, actor));
                }
            }
        }
        Ok(own.acting(Service::Image, actor))
    }
}

pub(crate) async fn show(glance: &Client, id: &str) -> Result<Option<Value>, Error> {
    match glance.get(&["images", id]).json().await {
        Err(error) if error.is_not_found() => Ok(None),
        shown => shown.map(Some),
    }
}

/// Anybody can give an image any name or property, so its owner must be known.
pub(crate) async fn list(
    glance: &Client,
    owner: &str,
    filters: &[(&str, &str)],
) -> Result<Vec<Value>> {
    let request = glance.get(&["images"]).query(&[("owner", owner), ("limit", "1000")]);
    Ok(request.query(filters).send().await?.open("images")?)
}

/// The latest image that Nova has made for `owner` to shelve a server. No API names it.
pub(crate) async fn of_shelved(
    glance: &Client,
    owner: &str,
    server: Uuid,
) -> Result<Option<Value>> {
    let mut images = list(glance, owner, &[("instance_uuid", &server.to_string())]).await?;
    images.retain(|it| it["name"].as_str().is_some_and(|name| name.ends_with(SHELVED)));
    Ok(images.into_iter().max_by(|a, b| a["created_at"].as_str().cmp(&b["created_at"].as_str())))
}

/// False while a disk in Ceph is a clone of it.
pub(crate) async fn delete(glance: &Client, id: &str) -> Result<bool> {
    match glance.delete(&["images", id]).send().await {
        Err(error) if error.status() == Some(StatusCode::CONFLICT) => Ok(false),
        Err(error) if !error.is_not_found() => Err(error.into()),
        _ => Ok(true),
    }
}

/// What an image's copy in another cloud has too.
pub(crate) fn properties(image: &Value) -> Properties {
    let mut all = image.as_object().cloned().unwrap_or_default();
    all.retain(|name, value| {
        !value.is_null()
            && !ATTRIBUTES.contains(&&**name)
            && !LOCAL.iter().any(|start| name.starts_with(start))
    });
    all
}

/// Gives the image `wanted` in place of the [`properties`] that it was `shown` with.
pub(crate) async fn set_properties(
    glance: &Client,
    id: &str,
    shown: &Value,
    wanted: &Properties,
) -> Result<()> {
    let is_fixed = |name: &str| FORMATS.contains(&name) && shown["status"] != "queued";
    let had = properties(shown);
    let removed = had.keys().filter(|name| !wanted.contains_key(*name) && !is_fixed(name));
    let mut patch =
        Vec::from_iter(removed.map(|name| json!({"op": "remove", "path": pointer(name)})));
    for (name, value) in
        wanted.iter().filter(|(name, value)| shown[name] != **value && !is_fixed(name))
    {
        let op = if shown.get(name).is_some() { "replace" } else { "add" };
        patch.push(json!({"op": op, "path": pointer(name), "value": value}));
    }
    change(glance, id, &patch).await
}

/// Lets a project use the image. Nobody accepts the share, so it is in none of their lists.
pub(crate) async fn share(
    glance: &Client,
    id: &str,
    shown: &Value,
    project_id: &str,
) -> Result<()> {
    if shown["owner"] == project_id {
        return Ok(());
    }
    if shown["visibility"] != "shared" {
        change(glance, id, &[json!({"op": "replace", "path": "/visibility", "value": "shared"})])
            .await?;
    }
    match glance.post(&["images", id, "members"]).body(&json!({"member": project_id})).send().await
    {
        Err(error) if error.status() != Some(StatusCode::CONFLICT) => Err(error.into()),
        _ => Ok(()),
    }
}

/// A property's path in a patch.
pub(crate) fn pointer(name: &str) -> String {
    format!("/{}", name.replace('~', "~0").replace('/', "~1"))
}

pub(crate) async fn change(glance: &Client, id: &str, patch: &[Value]) -> Result<()> {
    if !patch.is_empty() {
        let request = glance.request(Method::PATCH, &["images", id]).body(patch);
        request
            .header("Content-Type", "application/openstack-images-v2.1-json-patch")
            .send()
            .await?;
    }
    Ok(())
}

/// An active image, where it is.
pub(crate) struct Original<'a> {
    pub(crate) glance: &'a Client,
    pub(crate) id: &'a str,
    pub(crate) shown: &'a Value,
}

impl Original<'_> {
    /// Gives `target` a copy under `id` that is the service user's, or goes on with an earlier try.
    /// `None` if that id is of no use: Glance never takes one twice, even after a deletion.
    pub(crate) async fn copy_to(&self, target: &Client, id: &str) -> Result<Option<Value>> {
        let name = format!("trefoil-copy-{}", self.id);
        let mut shown = match show(target, id).await? {
            Some(earlier) if earlier[COPY_OF] == self.id => earlier,
            Some(_) => return Ok(None),
            None => {
                let mut new = Value::from(properties(self.shown));
                // Volumes show the name of their image.
                new["name"] = self.shown["name"].as_str().unwrap_or(&name).into();
                (new["id"], new["visibility"]) = (id.into(), "shared".into());
                new[COPY_OF] = self.id.into();
                match target.post(&["images"]).body(&new).json().await {
                    Err(error) if error.status() == Some(StatusCode::CONFLICT) => return Ok(None),
                    made => made?,
                }
            }
        };
        match shown["status"].as_str() {
            Some("queued") => shown = self.fill(target, id).await?,
            Some("active") if content(&shown).matches(&content(self.shown)) => {}
            _ => return delete(target, id).await.map(|_| None),
        }
        Ok(Some(shown))
    }

    /// Uploads the data into an image that has none, and returns that.
    pub(crate) async fn fill(&self, target: &Client, id: &str) -> Result<Value> {
        let (download, promised) =
            (self.glance.get(&["images", self.id, "file"]), content(self.shown));
        Box::pin(download.pipe(target.put(&["images", id, "file"]), &promised)).await?;
        match show(target, id).await? {
            Some(filled) if filled["status"] == "active" && content(&filled).matches(&promised) => {
                Ok(filled)
            }
            _ => {
                delete(target, id).await?;
                Err(JobError::Blocked("the image's copy does not have its size or its hash".into()))
            }
        }
    }
}

fn content(image: &Value) -> Content {
    Content::deserialize(image).unwrap_or_default()
}
