//! Neutron's quotas.

use serde_json::{Value, json};

use super::{Kind, Neutron, authorize};
use crate::http::{Error, Request, Response, Result};
use crate::table::fields;

pub(super) const STOCK: &[(&str, i64)] = &[
    ("network", 100),
    ("subnet", 100),
    ("subnetpool", -1),
    ("port", 500),
    ("router", 10),
    ("router_route", 30),
    ("floatingip", 50),
    ("security_group", 10),
    ("security_group_rule", 100),
    ("rbac_policy", 10),
];

impl Neutron {
    pub(super) fn handle_quotas(&mut self, request: &Request) -> Result {
        let segments = request.segments();
        let [_, project, rest @ ..] = &*segments else {
            return Err(request.not_simulated());
        };
        let caller = &request.caller;
        authorize(
            caller.is_admin() || request.method == "GET" && caller.controls(project),
            "quotas",
        )?;
        let quota = match (&*request.method, rest) {
            ("GET", []) => self.quotas.of(project),
            ("GET", ["default"]) => self.quotas.defaults(),
            ("GET", ["details" | "details.json"]) => self.quota_details(project),
            ("PUT", []) => {
                self.quotas.set(project, request.open("quota")?)?;
                self.quotas.of(project)
            }
            ("DELETE", []) => {
                self.quotas.reset(project);
                return Ok(Response::empty(204));
            }
            _ => return Err(request.not_simulated()),
        };
        Ok(Response::ok(json!({"quota": quota})))
    }

    /// Quotas bind admins too.
    pub(super) fn check_quota(&self, kind: Kind, project: &str, more: i64) -> Result<()> {
        let resource = kind.singular();
        if self.quotas.allows(project, resource, self.used(resource, project) + more) {
            return Ok(());
        }
        Err(Error::typed(
            409,
            "OverQuota",
            format!("Quota exceeded for resources: ['{resource}']."),
        ))
    }

    fn quota_details(&self, project: &str) -> Value {
        let detail = |(resource, limit)| {
            (resource, json!({"limit": limit, "used": self.used(resource, project), "reserved": 0}))
        };
        fields(&self.quotas.of(project)).map(detail).collect()
    }

    fn used(&self, resource: &str, project: &str) -> i64 {
        let kind = Kind::ALL.into_iter().find(|kind| kind.singular() == resource);
        kind.map_or(0, |kind| self[kind].with("project_id", project).count() as i64)
    }
}
