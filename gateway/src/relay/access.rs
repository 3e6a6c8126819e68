//! Who may make a request of Nova, Cinder or Placement, beyond the roles that handlers check.

use serde_json::{Value, json};
use trefoil_plugin::Sight;

use super::Query;
use crate::error::Fault;
use crate::http::Authenticated;
use crate::policy::Area;
use crate::policy::table::Asked;

/// Pods list only the token's project in these, unless they are asked for `all_tenants`.
const PROJECT_LISTS: [&str; 10] = [
    "attachments",
    "backups",
    "group_snapshots",
    "groups",
    "messages",
    "os-volume-transfer",
    "servers",
    "snapshots",
    "volume-transfers",
    "volumes",
];
/// An auditor reads as the service user, and gets neither these paths nor these fields.
const SECRET_PATHS: [&str; 2] = ["images", "os-server-password"];
const SECRET_FIELDS: [&str; 2] = ["OS-EXT-SRV-ATTR:user_data", "connection_info"];

pub(crate) struct Access<'a> {
    pub(crate) area: Area,
    pub(crate) method: &'a str,
    pub(crate) path: &'a [&'a str],
    pub(crate) query: &'a mut Query,
    pub(crate) body: &'a Value,
}

impl Access<'_> {
    /// Refuses the request or gives `user` the rights for it. Returns the rule that has allowed it.
    pub(crate) fn grant(mut self, user: &mut Authenticated) -> Result<Option<&'static str>, Fault> {
        let is_in_scope = user.identity.has_project() || user.caller.is_admin();
        if is_in_scope && !user.is_auditor && user.judge.is_none() {
            return Ok(None);
        }
        let action = self.body.as_object().and_then(|body| body.keys().next());
        let asked = Asked { method: self.method, path: self.path, action: action.map(|it| &**it) };
        let Some(row) = self.area.table().rule_for(asked) else {
            return if is_in_scope { Ok(None) } else { Err(out_of_scope()) };
        };
        if user.is_auditor && self.audit(user.identity.has_project())? {
            user.begin_audit();
            return Ok(None);
        }
        let cleared = user.caller().cleared(Vec::new());
        // Cinder gives any token an empty list.
        if row.is_open() || !is_in_scope && row.name.starts_with("volume:get_all") {
            user.caller = cleared;
            return Ok(None);
        }
        let Some(judge) = user.judge.clone().filter(|_| is_in_scope) else {
            return if is_in_scope { Ok(None) } else { Err(out_of_scope()) };
        };
        let target = self.target(user);
        judge.enforce(row.name, &target)?;
        user.caller = cleared;
        if let Some((parameter, wider)) = self.area.table().widening(asked)
            && self.widens(parameter, &user.identity.project_id)?
            // Nova then lists the project's own server groups.
            && (parameter != "all_projects" || judge.allows(wider.name, &target))
        {
            judge.enforce(wider.name, &target)?;
            user.caller = user.caller().seeing(Sight::Everything);
        }
        Ok(Some(row.name))
    }

    /// Whether an auditor's view answers the request. Without a project, every list is of all.
    fn audit(&mut self, has_project: bool) -> Result<bool, Fault> {
        let path = format!("/{}", self.path.join("/"));
        if self.method != "GET"
            || trefoil_pods::is_change(&trefoil_pods::Method::GET, &path)
            || self.path.iter().any(|it| SECRET_PATHS.contains(it))
        {
            return Ok(false);
        }
        Ok(match self.path {
            [list] | [list, "detail" | "summary"] if PROJECT_LISTS.contains(list) => {
                if !has_project {
                    *self.query = self.query.clone().with("all_tenants", 1);
                }
                self.query.flag("all_tenants")? == Some(true)
            }
            ["limits"] => self.query.get("tenant_id").or(self.query.get("project_id")).is_some(),
            _ => true,
        })
    }

    fn widens(&self, parameter: &str, own_project: &str) -> Result<bool, Fault> {
        Ok(match parameter {
            "tenant_id" => self.query.get(parameter).is_some_and(|named| named != own_project),
            _ => self.query.flag(parameter)? == Some(true),
        })
    }

    /// Whose it is that the request is about. The owner of a server or a volume is not known yet,
    /// so its rule is asked again.
    fn target(&self, user: &Authenticated) -> Value {
        let (own_project, own_user) = (&*user.identity.project_id, &*user.identity.user_id);
        let query = &*self.query;
        match self.path {
            ["os-quota-sets" | "os-simple-tenant-usage", named, ..] => {
                json!({ "project_id": named })
            }
            ["usages"] => json!({ "project_id": query.get("project_id") }),
            ["servers", ..] => json!({ "project_id": own_project, "user_id": own_user }),
            ["os-keypairs", ..] => {
                let named = match self.method {
                    "POST" => self.body["keypair"]["user_id"].clone(),
                    _ => json!(query.get("user_id").filter(|id| !id.is_empty())),
                };
                let user_id = if named.is_null() { json!(own_user) } else { named };
                json!({ "project_id": own_project, "user_id": user_id })
            }
            _ => json!({ "project_id": own_project }),
        }
    }
}

pub(crate) fn out_of_scope() -> Fault {
    Fault::forbidden("This needs a token that is scoped to a project.")
}

/// Takes out of a pod's answer to the service user what is not for an auditor.
pub(super) fn withhold_secrets(body: &mut Value) {
    for content in body.as_object_mut().into_iter().flat_map(|body| body.values_mut()) {
        let items = match content {
            Value::Array(items) => &mut items[..],
            one => std::slice::from_mut(one),
        };
        for fields in items.iter_mut().filter_map(Value::as_object_mut) {
            fields.retain(|name, _| !SECRET_FIELDS.contains(&name.as_str()));
        }
    }
}
