//! Putting a foreign pod's answer into the top's terms, and taking out what it may not say.
//!
//! What is not the pod's to name is disguised and not dropped, so lists keep their length and
//! their markers. A disguise matches nothing that the top has.

use std::collections::{HashMap, HashSet};
use std::sync::LazyLock;

use regex::{Captures, Regex};
use reqwest::header::LOCATION;
use serde_json::{Value, json};
use uuid::Uuid;

use super::border::Crossing;
use super::{CredentialKey, MappedFlavor, Unread};
use crate::{Error, Reply, Service};

const OUTSIDER: &str = "outsider-";
/// Below these, keys mean nothing to OpenStack.
pub(super) const USERS_OWN: [&str; 9] = [
    "OS-SCH-HNT:scheduler_hints",
    "binding:profile",
    "extra_specs",
    "group_specs",
    "meta",
    "metadata",
    "os:scheduler_hints",
    "qos_specs",
    "scheduler_hints",
];

/// As Keystone and the other services make them.
static ID: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new("(?i-u)[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}|[0-9a-f]{32,}")
        .expect("the pattern is valid")
});

/// Whether this stands for one of a foreign pod's own projects or users.
pub fn is_outsider(id: &str) -> bool {
    id.starts_with(OUTSIDER)
}

#[derive(Clone, Copy)]
enum Meaning {
    /// A project or a user.
    Owner,
    Resource,
    Text,
}

impl Crossing<'_> {
    pub(super) async fn translate_reply(&self, mut reply: Reply) -> Result<Reply, Error> {
        let key = &self.border.foreign.access()?.key;
        let mut body: Value = reply.json().unwrap_or_default();
        let location = reply.headers.remove(LOCATION);
        let mut location = location.and_then(|it| it.to_str().ok().map(String::from));
        let mut texts = Vec::from_iter(location.iter_mut().map(|it| (Meaning::Text, it)));
        find(&mut body, Some(Meaning::Text), &mut texts);
        // The pod has acted by now.
        let unread = |cause: Unread| reply.unreadable(Error::from(cause).detail());
        self.translate(key, texts).await.map_err(unread)?;
        if self.service == Service::Compute {
            self.translate_flavors(&mut body).await.map_err(unread)?;
        }
        reply.headers.extend(location.and_then(|it| Some((LOCATION, it.parse().ok()?))));
        if !body.is_null() {
            reply.body = body.to_string().into();
        } else if matches!(reply.body.trim_ascii_start().first(), Some(b'{' | b'[')) {
            // A reader of fewer fields might make sense of what could not be checked.
            return Err(reply.unreadable("it is not JSON"));
        }
        Ok(reply)
    }

    async fn translate(
        &self,
        key: &CredentialKey,
        texts: Vec<(Meaning, &mut String)>,
    ) -> Result<(), Unread> {
        let (mut named, mut resources) = (HashSet::<&str>::new(), HashSet::<Uuid>::new());
        for (meaning, text) in &texts {
            match meaning {
                Meaning::Owner => _ = named.insert(text),
                Meaning::Resource => resources.extend(text.parse::<Uuid>()),
                Meaning::Text => {}
            }
            // Neutron knows no images, and its lists are long.
            let is_telling = |id: &&str| self.service != Service::Network || !id.contains('-');
            if !text.starts_with("trefoil:") {
                named.extend(ID.find_iter(text).map(|id| id.as_str()).filter(is_telling));
            }
        }
        let own = [
            (&self.stand_in.project_id, &self.principal.project_id),
            (&self.stand_in.user_id, &self.principal.user_id),
        ];
        named.retain(|id| own.iter().all(|(foreign, _)| foreign != id));
        let directory = &self.border.directory;
        let mut known: HashMap<_, _> =
            directory.top_ids(named.into_iter().map(Into::into).collect()).await?;
        known.extend(own.map(|(foreign, top)| (foreign.clone(), top.clone())));
        let elsewhere = directory.elsewhere(self.service, Vec::from_iter(resources)).await?;

        let disguised = |id: &str| {
            let id = id.parse().ok().filter(|id| elsewhere.contains(id))?;
            Some(key.disguise(&Uuid::to_string(&id)).to_string())
        };
        let shown =
            |id: &str| known.get(id).cloned().or_else(|| disguised(id)).unwrap_or(id.into());
        for (meaning, text) in texts {
            *text = match meaning {
                Meaning::Owner if matches!(text.as_str(), "" | "*") => continue,
                Meaning::Owner => match known.get(text.as_str()).filter(|id| !id.is_empty()) {
                    Some(id) => id.clone(),
                    None => format!("{OUTSIDER}{}", key.disguise(text).simple()),
                },
                Meaning::Resource if let Some(disguise) = disguised(text) => disguise,
                _ => ID.replace_all(text, |id: &Captures| shown(&id[0])).into(),
            };
        }
        Ok(())
    }

    async fn translate_flavors(&self, body: &mut Value) -> Result<(), Unread> {
        let mut embedded = Vec::new();
        find_flavored(body, &mut embedded);
        if !embedded.is_empty() {
            let mapped = self.border.directory.flavors().await?;
            embedded.into_iter().for_each(|server| show_as_mapped(server, &mapped));
        }
        Ok(())
    }
}

/// Without a `meaning`, all below is text.
fn find<'a>(
    value: &'a mut Value,
    meaning: Option<Meaning>,
    found: &mut Vec<(Meaning, &'a mut String)>,
) {
    match value {
        Value::String(text) => found.push((meaning.unwrap_or(Meaning::Text), text)),
        Value::Array(items) => items.iter_mut().for_each(|item| find(item, meaning, found)),
        Value::Object(fields) => {
            for (name, field) in fields {
                find(field, meaning.and_then(|_| meaning_of(name)), found);
            }
        }
        _ => {}
    }
}

fn meaning_of(field: &str) -> Option<Meaning> {
    let ends_in = |ends: &[&str]| ends.iter().any(|end| field.ends_with(end));
    Some(match field {
        "volume_image_metadata" => return None,
        _ if USERS_OWN.contains(&field) => return None,
        "owner" | "target_project" | "target_tenant" => Meaning::Owner,
        _ if ends_in(&["project_id", "tenant_id", "user_id", "member_id"]) => Meaning::Owner,
        // A tenant may name any device.
        "device_id" => Meaning::Text,
        "id" | "instance" | "members" | "security_groups" | "subnets" | "volumes" => {
            Meaning::Resource
        }
        _ if ends_in(&["_id", "_ids", "Id", "uuid", "volid"]) => Meaning::Resource,
        _ => Meaning::Text,
    })
}

fn find_flavored<'a>(value: &'a mut Value, found: &mut Vec<&'a mut Value>) {
    // Only a server's and its usage's. A flavor itself is shown as it is.
    if value.get("tenant_id").is_some() && value.get("flavor").is_some() {
        return found.push(value);
    }
    match value {
        Value::Array(items) => items.iter_mut().for_each(|item| find_flavored(item, found)),
        Value::Object(fields) => fields.values_mut().for_each(|field| find_flavored(field, found)),
        _ => {}
    }
}

fn show_as_mapped(server: &mut Value, mapped: &[MappedFlavor]) {
    for MappedFlavor { top_id, foreign_id, foreign_name, shown } in mapped {
        let flavor = &mut server["flavor"];
        if *flavor == **foreign_name {
            *flavor = shown["original_name"].clone();
            // This is a server's usage, which repeats the size.
            let disks = ["disk", "ephemeral"].iter().filter_map(|it| shown[it].as_i64());
            server["local_gb"] = disks.sum::<i64>().into();
            (server["vcpus"], server["memory_mb"]) = (shown["vcpus"].clone(), shown["ram"].clone());
        } else if flavor["original_name"] == **foreign_name {
            let fields = flavor.as_object_mut().into_iter().flatten();
            fields.for_each(|(name, field)| *field = shown.get(name).unwrap_or(field).clone());
        } else if flavor["id"] == **foreign_id {
            let href = flavor["links"][0]["href"].as_str().and_then(|it| it.rsplit_once('/'));
            let link = |(all, _)| json!({"rel": "bookmark", "href": format!("{all}/{top_id}")});
            *flavor = json!({"id": top_id, "links": Vec::from_iter(href.map(link))});
        } else {
            continue;
        }
        return;
    }
}
