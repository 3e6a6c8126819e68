//! Putting a request into a foreign pod's terms.

use serde_json::Value;

use super::border::Crossing;
use super::inbound::USERS_OWN;
use crate::request::Target;
use crate::{Error, Request, Role, Service};

/// The fields and parameters of any API that name a project.
const PROJECT_FIELDS: [&str; 7] =
    ["member", "owner", "project", "project_id", "target_tenant", "tenant", "tenant_id"];
/// The collections whose items go by a project's id.
const BY_PROJECT: [&str; 4] =
    ["auto-allocated-topology", "os-quota-sets", "os-simple-tenant-usage", "quotas"];
/// For a project or a user that the pod does not have.
const NOBODY: &str = "00000000000000000000000000000000";

impl Crossing<'_> {
    pub(super) async fn translate_request(&self, request: &mut Request) -> Result<(), Error> {
        let Target::Path(path) = &mut request.target else { return Ok(()) };
        let body = request.json.as_deref().and_then(|it| serde_json::from_slice(it).ok());
        let mut body: Value = body.unwrap_or_default();

        // A user has many stand-ins, and each needs a copy of its own.
        if path.first().is_some_and(|it| it == "os-keypairs") {
            request.query.retain(|(key, _)| key != "user_id");
            if let Some(fields) = body.get_mut("keypair").and_then(Value::as_object_mut) {
                fields.shift_remove("user_id");
            }
        }
        let (mut projects, mut flavors) = (Vec::new(), Vec::new());
        if let [collection, id, ..] = &mut path[..]
            && BY_PROJECT.contains(&&**collection)
        {
            projects.push(id);
        }
        for (key, value) in &mut request.query {
            match &**key {
                "user_id" if *value == self.principal.user_id => {
                    value.clone_from(&self.stand_in.user_id)
                }
                "user_id" => *value = NOBODY.into(),
                "flavor" => flavors.push(value),
                key if PROJECT_FIELDS.contains(&key) => projects.push(value),
                _ => {}
            }
        }
        find(&mut body, &mut projects, &mut flavors);
        for id in projects {
            *id = self.project(id).await?;
        }
        if self.service == Service::Compute && !flavors.is_empty() {
            let mapped = self.border.directory.flavors().await?;
            for reference in flavors {
                // Nova also takes a URL that ends in the id.
                let id = reference.rsplit('/').next();
                if let Some(flavor) = mapped.iter().find(|it| Some(&*it.top_id) == id) {
                    reference.clone_from(&flavor.foreign_id);
                }
            }
        }
        request.json.iter_mut().for_each(|json| *json = body.to_string().into());
        Ok(())
    }

    async fn project(&self, top_id: &str) -> Result<String, Error> {
        Ok(match top_id {
            "" | "*" => top_id.into(),
            _ if top_id == self.principal.project_id => self.stand_in.project_id.clone(),
            // A tenant must not fill the pod's Keystone by naming projects.
            _ if self.may_create && self.principal.role == Role::Service => {
                self.border.enter(top_id).await?.1
            }
            _ => self.border.entered(top_id).await?.map_or(NOBODY.into(), |(_, id)| id),
        })
    }
}

fn find<'a>(
    value: &'a mut Value,
    projects: &mut Vec<&'a mut String>,
    flavors: &mut Vec<&'a mut String>,
) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(|item| find(item, projects, flavors)),
        Value::Object(fields) => {
            for (name, field) in fields.iter_mut().filter(|it| !USERS_OWN.contains(&&**it.0)) {
                if name == "flavorRef" && field.is_number() {
                    *field = field.to_string().into();
                }
                match field {
                    Value::String(id) => match &**name {
                        "flavorRef" => flavors.push(id),
                        name if PROJECT_FIELDS.contains(&name) => projects.push(id),
                        _ => {}
                    },
                    _ => find(field, projects, flavors),
                }
            }
        }
        _ => {}
    }
}
