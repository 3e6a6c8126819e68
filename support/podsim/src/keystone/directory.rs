//! Users, their projects and their roles.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::{accounts, list, new_hex_id};
use crate::http::{Error, Request, Response, Result};
use crate::table::{Row, Table};

/// Whom a request's token stands for.
#[derive(Clone, Default)]
pub(crate) struct Caller {
    pub(crate) user_id: String,
    pub(crate) user_name: String,
    pub(crate) project_id: String,
    pub(crate) has_service_token: bool,
    roles: Vec<String>,
}

impl Caller {
    pub(crate) fn member_of(project_id: &str) -> Self {
        Self { project_id: project_id.into(), ..Self::default() }
    }

    pub(crate) fn has_role(&self, role: &str) -> bool {
        self.roles.iter().any(|own| own == role)
    }

    pub(crate) fn is_admin(&self) -> bool {
        self.has_role("admin")
    }

    /// Whether the caller may act on what belongs to `project_id`.
    pub(crate) fn controls(&self, project_id: &str) -> bool {
        self.is_admin() || self.project_id == project_id
    }

    pub(crate) fn require_admin(&self, rule: &str) -> Result<()> {
        let refusal = || Error::forbidden(format!("Policy doesn't allow {rule} to be performed."));
        self.is_admin().then_some(()).ok_or_else(refusal)
    }
}

/// A user in one project.
#[derive(Clone)]
pub(crate) struct User {
    pub(crate) id: String,
    pub(super) name: String,
    pub(super) project_id: String,
    pub(super) project_name: String,
    pub(super) roles: Vec<String>,
}

impl User {
    pub(super) fn caller(&self) -> Caller {
        Caller {
            user_id: self.id.clone(),
            user_name: self.name.clone(),
            project_id: self.project_id.clone(),
            has_service_token: false,
            roles: self.roles.clone(),
        }
    }
}

pub(crate) struct Directory {
    users: Vec<User>,
    /// Further roles, each as the ids of its project and its user, and its name.
    pub(crate) grants: BTreeSet<(String, String, String)>,
    /// Each has its `_kind`.
    pub(crate) made: Table,
}

impl Directory {
    pub(super) fn new() -> Self {
        let mut directory =
            Self { users: Vec::new(), grants: BTreeSet::new(), made: Table::default() };
        directory.add_user("admin", "admin", &["admin"]);
        directory.add_user("demo", "demo", &["member"]);
        directory.add_user("alt", "alt", &["member"]);
        directory.add_user("reader", "demo", &["reader"]);
        directory.add_user("trefoil", "service", &["admin", "service"]);
        directory
    }

    pub(crate) fn add_user(&mut self, name: &str, project: &str, roles: &[&str]) {
        self.users.push(User {
            id: new_hex_id(),
            name: name.into(),
            project_id: self.project_id(project).map_or_else(new_hex_id, String::from),
            project_name: project.into(),
            roles: with_implied(roles.to_vec()),
        });
    }

    pub(crate) fn delete_project(&mut self, id: &str) {
        self.users.retain(|user| user.project_id != id);
    }

    pub(super) fn users(&self) -> impl Iterator<Item = &User> {
        self.users.iter()
    }

    pub(crate) fn user(&self, name: &str) -> Option<&User> {
        self.users().find(|user| user.name == name)
    }

    pub(crate) fn project_id(&self, name: &str) -> Option<&str> {
        self.users().find(|user| user.project_name == name).map(|user| &*user.project_id)
    }

    /// The user in another project than its own, if it has been given a role there.
    pub(super) fn visitor(&self, user: &User, project_id: &str) -> Option<User> {
        let own =
            self.grants.iter().filter(|(project, id, _)| project == project_id && *id == user.id);
        let roles = with_implied(own.map(|(.., role)| &**role).collect());
        let host = self.users().find(|it| it.project_id == project_id).map(|it| &*it.project_name);
        let name = host.or_else(|| Some(self.made.get(project_id)?.text("name")));
        let (project_id, project_name) =
            (project_id.into(), name.filter(|_| !roles.is_empty())?.into());
        Some(User { project_id, project_name, roles, ..user.clone() })
    }

    pub(super) fn handle(&mut self, request: &Request) -> Result {
        let caller = &request.caller;
        match (&*request.method, &*request.segments()) {
            ("GET", ["auth", "projects"] | ["users", _, "projects"]) => {
                let projects = self.records("projects");
                let own = projects.iter().filter(|project| project["id"] == caller.project_id);
                Ok(list(request, "projects", own))
            }
            ("GET", ["roles"]) => {
                caller.require_admin("identity:list_roles")?;
                let roles = ["admin", "member", "reader", "service"]
                    .map(|it| json!({"id": it, "name": it}));
                Ok(list(request, "roles", roles.iter()))
            }
            (method, ["projects", project, "users", user, "roles", role]) => {
                caller.require_admin("identity:create_grant")?;
                let grant = (project.to_string(), user.to_string(), role.to_string());
                let exists = match method {
                    "PUT" => self.grants.insert(grant.clone()) || self.grants.contains(&grant),
                    "DELETE" => self.grants.remove(&grant),
                    _ => self.grants.contains(&grant),
                };
                let missing = || Error::not_found("Could not find role assignment.");
                exists.then(|| Response::empty(204)).ok_or_else(missing)
            }
            ("GET", ["role_assignments"]) => {
                caller.require_admin("identity:list_role_assignments")?;
                let project = request.param("scope.project.id");
                if let Some(id) = project.filter(|&id| self.users().all(|it| it.project_id != id)) {
                    return Err(Error::not_found(format!("Could not find project: {id}.")));
                }
                let users = self.users().filter(|it| project.is_none_or(|id| id == it.project_id));
                let assignment = |it: &User| json!({"user": {"id": it.id}, "scope": {"project": {"id": it.project_id}}});
                Ok(Response::ok(
                    json!({"role_assignments": Value::from_iter(users.map(assignment))}),
                ))
            }
            ("GET", [kind @ ("users" | "projects" | "domains")]) => {
                caller.require_admin(&format!("identity:list_{kind}"))?;
                Ok(list(request, kind, self.records(kind).iter()))
            }
            ("GET", [kind @ ("users" | "projects" | "domains"), id]) => {
                let name = kind.trim_end_matches('s');
                if ![&caller.user_id, &caller.project_id, "default"].contains(id) {
                    caller.require_admin(&format!("identity:get_{name}"))?;
                }
                let record = self.records(kind).into_iter().find(|record| record["id"] == *id);
                let missing = || Error::not_found(format!("Could not find {name}: {id}."));
                Ok(Response::ok(json!({name: record.ok_or_else(missing)?})))
            }
            ("POST", ["users" | "projects" | "domains"])
            | ("PATCH" | "DELETE", ["users" | "projects" | "domains", _]) => {
                self.change_account(request)
            }
            _ => Err(request.not_simulated()),
        }
    }

    fn records(&self, kind: &str) -> Vec<Value> {
        let mut names: Vec<(&str, &str)> = match kind {
            "users" => self.users().map(|user| (&*user.name, &*user.id)).collect(),
            "projects" => {
                self.users().map(|user| (&*user.project_name, &*user.project_id)).collect()
            }
            _ => vec![("Default", "default")],
        };
        names.sort_unstable();
        names.dedup();
        let record = |(name, id)| json!({"id": id, "name": name, "domain_id": "default", "enabled": true, "links": {}});
        names
            .into_iter()
            .map(record)
            .chain(self.made.with("_kind", kind).map(accounts::shown))
            .collect()
    }
}

fn with_implied(mut roles: Vec<&str>) -> Vec<String> {
    for (role, implied) in [("admin", "member"), ("member", "reader")] {
        if roles.contains(&role) && !roles.contains(&implied) {
            roles.push(implied);
        }
    }
    roles.into_iter().map(String::from).collect()
}
