//! What users call a pod's zones, and what the pod and its guests call them.

use std::collections::BTreeSet;

use trefoil_store::table::Pod;
use trefoil_store::table::compute::Server;
use trefoil_store::table::scheduling::Workload;
use trefoil_store::table::volume::Record;

/// One pod's part of a zone.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Zone {
    /// What users call it.
    pub name: String,
    /// What to ask the pod for. Empty leaves it to the pod.
    pub pod_name: String,
    pub is_available: bool,
}

/// The pod's entries in Nova's or Cinder's list of zones.
pub fn offered(pod: &Pod, workload: Workload) -> Vec<Zone> {
    let zone = |own: &str, is_available| Zone {
        name: shown(pod, own).into(),
        pod_name: own.into(),
        is_available,
    };
    if !pod.own_zones {
        return Vec::from_iter((!pod.is_top()).then(|| zone(&pod.pod_az_name, true)));
    }
    pod.zones_of(workload).into_iter().flatten().map(|(own, &is_up)| zone(own, is_up)).collect()
}

/// The zones that a request may name. A volume attaches only within its pod, so it may also name
/// the zone of the servers that it is for.
pub fn accepted(pod: &Pod, workload: Workload) -> Vec<Zone> {
    let mut zones = offered(pod, workload);
    if workload == Workload::Volume {
        for zone in offered(pod, Workload::Server) {
            if !zones.iter().any(|own| own.name == zone.name) {
                zones.push(Zone { is_available: true, ..zone });
            }
        }
    }
    zones
}

/// Those of Nova and of Cinder.
pub fn all_names(pod: &Pod) -> BTreeSet<String> {
    accepted(pod, Workload::Volume).into_iter().map(|zone| zone.name).collect()
}

/// Stands for the pod after the word "zone" in a message, since tenants know of no pods.
pub fn label(pod: &Pod) -> String {
    let names = offered(pod, Workload::Server).into_iter().map(|zone| zone.name);
    let label = Vec::from_iter(names).join(" or ");
    if label.is_empty() { "unknown".into() } else { label }
}

/// What users call the zone that `pod` calls `own`.
pub fn shown<'a>(pod: &'a Pod, own: &'a str) -> &'a str {
    let is_renamed = !pod.own_zones || own == pod.pod_az_name;
    if is_renamed { &pod.az_name } else { own }
}

/// Empty while a pod with several zones has yet to choose one.
pub fn of_server(pod: &Pod, server: &Server) -> String {
    last_seen(pod, Workload::Server, &server.pod_zone)
}

pub fn of_volume(pod: &Pod, volume: &Record) -> String {
    last_seen(pod, Workload::Volume, volume.server_zone.as_ref().unwrap_or(&volume.pod_zone))
}

fn last_seen(pod: &Pod, workload: Workload, own: &str) -> String {
    match &offered(pod, workload)[..] {
        [only] if own.is_empty() => only.name.clone(),
        _ => shown(pod, own).into(),
    }
}

/// The top's name for the zone that a request calls `name`. Guests read their pod's name for a
/// zone from metadata, so that is understood too, unless a zone of the top's has taken it.
///
/// A name that stands for nothing comes back as it is. The error lists the zones that it stands for.
pub fn resolve(pods: &[Pod], workload: Workload, name: &str) -> Result<String, Vec<String>> {
    if pods.iter().any(|pod| accepted(pod, workload).iter().any(|zone| zone.name == name)) {
        return Ok(name.into());
    }
    let renaming = pods.iter().filter(|pod| renames(pod, workload, name));
    let mut meant: BTreeSet<_> = renaming.map(|pod| pod.az_name.clone()).collect();
    match meant.len() {
        0 | 1 => Ok(meant.pop_first().unwrap_or_else(|| name.into())),
        _ => Err(Vec::from_iter(meant)),
    }
}

/// Those of `pods` that have a part in the zone that a boot names, or all if it names none.
pub fn within(mut pods: Vec<Pod>, name: Option<&str>) -> Vec<Pod> {
    if let Some(name) = name.and_then(|name| resolve(&pods, Workload::Server, name).ok()) {
        pods.retain(|pod| all_names(pod).contains(&name));
    }
    pods
}

/// Whether the pod's zone `own` is offered as `az_name`.
fn renames(pod: &Pod, workload: Workload, own: &str) -> bool {
    let has = |workload| pod.zones_of(workload).is_some_and(|zones| zones.contains_key(own));
    match pod.pod_az_name.as_str() {
        "" => !pod.own_zones && (has(Workload::Server) || has(workload)),
        chosen => chosen == own,
    }
}
