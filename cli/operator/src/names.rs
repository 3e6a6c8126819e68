//! From names to resources, and from ids back to names.

use std::collections::{BTreeSet, HashMap};

use serde_json::{Value, json};
use uuid::Uuid;

use crate::failure::Result;
use crate::output::{cell, items, text};
use crate::{Admin, Exit, Failure};

/// The kinds of job whose resources have names, and Neutron's collections of those.
const NAMED_KINDS: [(&[&str], &str); 4] = [
    (&["network", "l2_gateway"], "networks"),
    (&["port"], "ports"),
    (&["router"], "routers"),
    (&["security_group"], "security-groups"),
];

/// Keeps a query well within the limit of a request line.
const IDS_PER_QUERY: usize = 100;

#[derive(Default)]
pub(crate) struct Names(HashMap<String, String>);

impl Names {
    /// The id itself, if it has no name.
    pub(crate) fn of(&self, id: &Value) -> String {
        self.0.get(text(id)).cloned().unwrap_or_else(|| cell(id))
    }

    fn add(&mut self, resources: &[Value], id: &str, name: &str) {
        let named = resources.iter().filter(|it| !text(&it[name]).is_empty());
        self.0.extend(named.map(|it| (text(&it[id]).into(), text(&it[name]).into())));
    }
}

/// The one resource that `wanted` has matched.
fn only(kind: &str, wanted: &str, mut found: Vec<Value>) -> Result<Value> {
    if found.len() > 1 {
        let ids = found.iter().map(|it| text(it.get("id").unwrap_or(&it["pod_id"])));
        let ids = Vec::from_iter(ids).join(", ");
        return Err(Failure::usage(format!(
            "more than one {kind} is called '{wanted}'; use an id: {ids}"
        )));
    }
    found
        .pop()
        .ok_or_else(|| Failure::new(Exit::NotFound, format!("there is no {kind} '{wanted}'")))
}

/// Those that have `wanted` among their `names`. Letter case counts only if it settles a choice.
pub(crate) fn called<T>(
    wanted: &str,
    mut all: Vec<T>,
    names: impl Fn(&T) -> Vec<String>,
) -> Vec<T> {
    all.retain(|it| names(it).iter().any(|name| name.eq_ignore_ascii_case(wanted)));
    let is_exact = |it: &T| names(it).iter().any(|name| name == wanted);
    if all.iter().any(is_exact) {
        all.retain(is_exact);
    }
    all
}

pub(crate) fn is_id(text: &str) -> bool {
    Uuid::try_parse(text).is_ok()
}

impl Admin {
    /// By id or region.
    pub(crate) async fn pod(&self, wanted: &str) -> Result<Value> {
        let names = |pod: &Value| vec![cell(&pod["pod_id"]), cell(&pod["region_name"])];
        only("pod", wanted, called(wanted, self.list("pods", &[]).await?, names))
    }

    /// By id, `HOST` or `POD/HOST`.
    pub(crate) async fn gateway(&self, wanted: &str) -> Result<Value> {
        let pods = self.pod_names().await?;
        let names = |it: &Value| vec![cell(&it["id"]), cell(&it["host"]), gateway_name(it, &pods)];
        only("gateway", wanted, called(wanted, self.list("l2_gateways", &[]).await?, names))
    }

    /// In any project. It has at least its `id`.
    pub(crate) async fn network(&self, wanted: &str, filters: &[(&str, &str)]) -> Result<Value> {
        // Ids go first, or a tenant could catch them by naming a network after another's.
        let mut found = Vec::new();
        if is_id(wanted) {
            found = self.neutron("networks", &[filters, &[("id", wanted)]].concat()).await?;
        }
        if found.is_empty() {
            found = self.list("networks", &[filters, &[("name", wanted)]].concat()).await?;
        }
        only("network", wanted, found)
    }

    /// An id is taken as it is, since bindings and jobs outlive their projects.
    async fn project(&self, wanted: &str) -> Result<Value> {
        if is_id(wanted) {
            return Ok(json!({ "id": wanted }));
        }
        let named = self.session.get(&["projects"], &[("name", wanted)]).await?;
        match items(&named["projects"]) {
            [] => match self.session.get(&["projects", wanted], &[]).await {
                Err(failure) if failure.exit == Exit::NotFound => {
                    only("project", wanted, Vec::new())
                }
                by_id => Ok(by_id?["project"].clone()),
            },
            named => only("project", wanted, named.into()),
        }
    }

    /// The id of a job's resource, from an id or the name of a network, port, router or group.
    pub(crate) async fn resource_id(&self, wanted: &str) -> Result<String> {
        if is_id(wanted) {
            return Ok(wanted.to_lowercase());
        }
        let mut found = Vec::new();
        for (_, collection) in NAMED_KINDS {
            found.extend(self.neutron(collection, &[("name", wanted)]).await?);
        }
        Ok(cell(&only("network, port, router or security group", wanted, found)?["id"]))
    }

    /// The `pod_id` and `project_id` filters of a list.
    pub(crate) async fn filters(
        &self,
        pod: Option<&str>,
        project: Option<&str>,
    ) -> Result<Vec<(&'static str, String)>> {
        let mut filters = Vec::new();
        if let Some(pod) = pod {
            filters.push(("pod_id", cell(&self.pod(pod).await?["pod_id"])));
        }
        if let Some(project) = project {
            filters.push(("project_id", cell(&self.project(project).await?["id"])));
        }
        Ok(filters)
    }

    pub(crate) async fn pod_names(&self) -> Result<Names> {
        let mut names = Names::default();
        names.add(&self.list("pods", &[]).await?, "pod_id", "region_name");
        Ok(names)
    }

    /// Those of pods and of projects. Where Keystone does not list the latter, their ids will do.
    pub(crate) async fn names(&self) -> Result<Names> {
        let mut names = self.pod_names().await?;
        if let Ok(listed) = self.session.get(&["projects"], &[]).await {
            names.add(items(&listed["projects"]), "id", "name");
        }
        Ok(names)
    }

    /// [`Self::names`], and those of the jobs' resources.
    pub(crate) async fn names_for(&self, jobs: &[Value]) -> Result<Names> {
        let mut names = self.names().await?;
        for (kinds, collection) in NAMED_KINDS {
            let own = jobs.iter().filter(|job| kinds.contains(&text(&job["kind"])));
            let ids = BTreeSet::from_iter(own.map(|job| ("id", text(&job["resource_id"]))));
            for query in Vec::from_iter(ids).chunks(IDS_PER_QUERY) {
                names.add(&self.neutron(collection, query).await?, "id", "name");
            }
        }
        Ok(names)
    }

    async fn neutron(&self, collection: &str, filters: &[(&str, &str)]) -> Result<Vec<Value>> {
        let listed = self.top(&["network", "v2.0", collection], filters).await?;
        Ok(items(&listed[collection.replace('-', "_")]).into())
    }
}

pub(crate) fn gateway_name(gateway: &Value, pods: &Names) -> String {
    format!("{}/{}", pods.of(&gateway["pod_id"]), text(&gateway["host"]))
}
