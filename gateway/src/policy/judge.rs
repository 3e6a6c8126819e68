//! One caller before one API's policy.

use std::sync::Arc;

use serde_json::{Value, json};
use trefoil_plugin::Error;
use trefoil_pods::{Identity, Scope};
use trefoil_policy::Rules;

use super::{Area, IS_ADMIN, IS_AUDITOR, Policy};

const CREDENTIALS: [&str; 16] = [
    "domain_id",
    "is_admin",
    "is_admin_project",
    "project_domain_id",
    "project_id",
    "project_name",
    "roles",
    "service_project_id",
    "service_roles",
    "service_user_id",
    "system_scope",
    "tenant_id",
    "user",
    "user_domain_id",
    "user_id",
    "user_name",
];

pub(crate) struct Rights {
    pub(crate) is_admin: bool,
    /// May read what all projects have, and for that needs no other rule or role.
    pub(crate) is_auditor: bool,
    /// `None` if the API has no policy file.
    pub(crate) judge: Option<Arc<Judge>>,
}

#[derive(Debug)]
pub(crate) struct Judge {
    rules: Arc<Rules>,
    credentials: Value,
}

impl Policy {
    /// `service` is whoever has sent a service token beside the user's.
    pub(crate) fn rights(&self, area: Area, user: &Identity, service: Option<&Identity>) -> Rights {
        let mut judge = self
            .0
            .get(&area)
            .map(|rules| Judge { rules: rules.clone(), credentials: credentials(user, service) });
        let is = |rule, by_default| {
            let own = || json!({ "project_id": user.project_id, "user_id": user.user_id });
            judge.as_ref().map_or(by_default, |judge| judge.allows(rule, &own()))
        };
        // Neutron, Nova and Placement enforce a project's scope, and Cinder none.
        let is_in_scope = match user.scope {
            Scope::Project { .. } => true,
            Scope::System => matches!(area, Area::Volume | Area::Admin),
            Scope::Domain { .. } => area == Area::Volume,
        };
        let is_admin = is_in_scope && is(IS_ADMIN, user.has_role("admin"));
        let is_auditor =
            !is_admin && is(IS_AUDITOR, user.scope == Scope::System && user.has_role("reader"));
        if let Some(judge) = &mut judge {
            judge.credentials["is_admin"] = is_admin.into();
        }
        Rights { is_admin, is_auditor, judge: judge.map(Arc::new) }
    }
}

impl Judge {
    /// `None` if there is no such rule.
    pub(crate) fn decide(&self, rule: &str, target: &Value) -> Option<bool> {
        self.rules.decide(rule, &self.credentials, target)
    }

    pub(crate) fn allows(&self, rule: &str, target: &Value) -> bool {
        self.decide(rule, target) == Some(true)
    }

    pub(crate) fn enforce(&self, rule: &str, target: &Value) -> Result<(), Error> {
        let refusal = || Error::forbidden(format!("Policy doesn't allow {rule} to be performed."));
        self.allows(rule, target).then_some(()).ok_or_else(refusal)
    }
}

pub(super) fn is_credential(key: &str) -> bool {
    CREDENTIALS.contains(&key)
}

/// Under oslo.context's names.
fn credentials(user: &Identity, service: Option<&Identity>) -> Value {
    let project_id = Some(&user.project_id).filter(|_| user.has_project());
    let mut all = json!({
        "user": user.user_id,
        "user_id": user.user_id,
        "user_name": user.user_name,
        "user_domain_id": user.user_domain_id,
        "project_id": project_id,
        "tenant_id": project_id,
        "project_name": project_id.map(|_| &user.project_name),
        "roles": user.roles,
        "is_admin_project": true,
        "project_domain_id": null,
        "domain_id": null,
        "system_scope": null,
        "service_user_id": service.map(|it| &it.user_id),
        "service_project_id": service.map(|it| &it.project_id),
        "service_roles": service.map_or(&[][..], |it| &it.roles),
    });
    match &user.scope {
        Scope::Project { domain_id, is_admin_project } => {
            all["project_domain_id"] = json!(domain_id);
            all["is_admin_project"] = json!(is_admin_project);
        }
        Scope::Domain { id } => all["domain_id"] = json!(id),
        Scope::System => all["system_scope"] = json!("all"),
    }
    all
}
