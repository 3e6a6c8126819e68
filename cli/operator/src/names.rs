//! From names to resources, and from ids back to names.

use std::collections::{BTreeSet, HashMap};

use serde_json::{Value, json};
use trefoil_admin::{Gateway, Job, Move, NetworkSummary, Pod};
use uuid::Uuid;

use crate::admin::{borrowed, parse};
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
    pub(crate) fn of(&self, id: impl ToString) -> String {
        let id = id.to_string();
        self.0.get(&id).cloned().unwrap_or_else(|| cell(&id))
    }

    pub(crate) fn gateway(&self, pod_id: Uuid, host: &str) -> String {
        format!("{}/{host}", self.of(pod_id))
    }

    fn add(&mut self, resources: &[Value]) {
        let named = resources.iter().filter(|it| !text(&it["name"]).is_empty());
        self.0.extend(named.map(|it| (id_of(it), text(&it["name"]).into())));
    }
}

/// The one resource that `wanted` has matched.
fn only<T>(kind: &str, wanted: &str, mut found: Vec<T>, id: fn(&T) -> String) -> Result<T> {
    if found.len() > 1 {
        let ids = Vec::from_iter(found.iter().map(id)).join(", ");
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
    pub(crate) async fn pod(&self, wanted: &str) -> Result<Pod> {
        let names = |pod: &Pod| vec![pod.pod_id.to_string(), pod.region_name.clone()];
        let found = called(wanted, self.list("pods", &[]).await?, names);
        only("pod", wanted, found, |pod| pod.pod_id.to_string())
    }

    /// By id, `HOST` or `POD/HOST`.
    pub(crate) async fn gateway(&self, wanted: &str) -> Result<Gateway> {
        let pods = self.pod_names().await?;
        let names = |it: &Gateway| {
            vec![it.id.to_string(), it.host.clone(), pods.gateway(it.pod_id, &it.host)]
        };
        let found = called(wanted, self.list("l2_gateways", &[]).await?, names);
        only("gateway", wanted, found, |gateway| gateway.id.to_string())
    }

    /// In any project.
    pub(crate) async fn network_id(
        &self,
        wanted: &str,
        filters: &[(&str, &str)],
    ) -> Result<String> {
        // Ids go first, or a tenant could catch them by naming a network after another's.
        let mut ids = Vec::new();
        if is_id(wanted) {
            let by_id = self.neutron("networks", &[filters, &[("id", wanted)]].concat()).await?;
            ids.extend(by_id.iter().map(id_of));
        }
        if ids.is_empty() {
            let query = [filters, &[("name", wanted)]].concat();
            let named = self.list::<NetworkSummary>("networks", &query).await?;
            ids.extend(named.iter().map(|it| it.id.to_string()));
        }
        only("network", wanted, ids, String::clone)
    }

    /// Of a server or a volume, in any project.
    pub(crate) async fn workload_id(&self, kind: &str, wanted: &str) -> Result<Uuid> {
        if let Ok(id) = wanted.parse() {
            return Ok(id);
        }
        // Nova takes a name for a pattern.
        let pattern =
            String::from_iter(wanted.chars().map(|it| if it.is_alphanumeric() { it } else { '.' }));
        let (path, name) = match kind {
            "server" => (["compute", "v2.1", "servers"], &*pattern),
            _ => (["volume", "v3", "volumes"], wanted),
        };
        let listed = self.top(&path, &[("all_tenants", "1"), ("name", name)]).await?;
        let found = called(wanted, items(&listed[path[2]]).into(), |it: &Value| {
            vec![text(&it["name"]).into()]
        });
        parse(&only(kind, wanted, found, id_of)?["id"])
    }

    /// An id is taken as it is, since bindings and jobs outlive their projects.
    pub(crate) async fn project(&self, wanted: &str) -> Result<Value> {
        if is_id(wanted) {
            return Ok(json!({ "id": wanted }));
        }
        let named = self.session.get(&["projects"], &[("name", wanted)]).await?;
        match items(&named["projects"]) {
            [] => match self.session.get(&["projects", wanted], &[]).await {
                Err(failure) if failure.exit == Exit::NotFound => {
                    only("project", wanted, Vec::new(), id_of)
                }
                by_id => Ok(by_id?["project"].clone()),
            },
            named => only("project", wanted, named.into(), id_of),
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
        Ok(cell(&only("network, port, router or security group", wanted, found, id_of)?["id"]))
    }

    /// The `pod_id` and `project_id` filters of a list.
    pub(crate) async fn filters(
        &self,
        pod: Option<&str>,
        project: Option<&str>,
    ) -> Result<Vec<(&'static str, String)>> {
        let mut filters = Vec::new();
        if let Some(pod) = pod {
            filters.push(("pod_id", self.pod(pod).await?.pod_id.to_string()));
        }
        if let Some(project) = project {
            filters.push(("project_id", cell(&self.project(project).await?["id"])));
        }
        Ok(filters)
    }

    pub(crate) async fn pod_names(&self) -> Result<Names> {
        let pods = self.list::<Pod>("pods", &[]).await?.into_iter();
        Ok(Names(pods.map(|pod| (pod.pod_id.to_string(), pod.region_name)).collect()))
    }

    /// Those of pods and of projects. Where Keystone does not list the latter, their ids will do.
    pub(crate) async fn names(&self) -> Result<Names> {
        let mut names = self.pod_names().await?;
        if let Ok(listed) = self.session.get(&["projects"], &[]).await {
            names.add(items(&listed["projects"]));
        }
        Ok(names)
    }

    /// [`Self::names`], and those of the jobs' resources.
    pub(crate) async fn names_for(&self, jobs: &[Job]) -> Result<Names> {
        let mut names = self.names().await?;
        for (kinds, collection) in NAMED_KINDS {
            let own = jobs.iter().filter(|job| kinds.contains(&&*job.kind));
            let ids = BTreeSet::from_iter(own.map(|job| ("id", job.resource_id.to_string())));
            for query in Vec::from_iter(ids).chunks(IDS_PER_QUERY) {
                names.add(&self.neutron(collection, &borrowed(query)).await?);
            }
        }
        Ok(names)
    }

    async fn neutron(&self, collection: &str, filters: &[(&str, &str)]) -> Result<Vec<Value>> {
        let listed = self.top(&["network", "v2.0", collection], filters).await?;
        Ok(items(&listed[collection.replace('-', "_")]).into())
    }
}

/// The one of `moves` that can still be confirmed or reverted, by its own id or what it carries.
pub(crate) fn open_move(wanted: &str, mut moves: Vec<Move>) -> Result<Move> {
    moves.retain(|it| it.ended_at.is_none());
    let names = |it: &Move| vec![cell(&it.id), it.resource_id.to_string(), it.name.clone()];
    only("open move", wanted, called(wanted, moves, names), |it| it.resource_id.to_string())
}

/// Of one of Neutron's or Keystone's resources.
fn id_of(resource: &Value) -> String {
    text(&resource["id"]).into()
}
