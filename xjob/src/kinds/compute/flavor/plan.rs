//! What it takes to make a pod's flavor follow the catalog's.

use std::collections::BTreeMap;

use trefoil_plugin::compute::flavor::{is_namesake, pods_to_clear};
use trefoil_plugin::provenance::is_made_in;
use trefoil_store::table::Pod;
use trefoil_store::table::compute::{Flavor, Size};
use trefoil_store::value::{Holding, Json, PodId};

#[derive(Debug, PartialEq)]
pub(super) enum Step {
    Create,
    Describe,
    SetSpecs(BTreeMap<String, String>),
    UnsetSpec(String),
    Grant(String),
    Revoke(String),
}

/// Whether `seen` is a flavor that has been deleted at the top.
pub(super) fn is_obsolete(known: &Flavor, seen: &Flavor, pod: PodId) -> bool {
    let is_deleted = known.deleted && is_alike(known, seen) && pods_to_clear(known).contains(&pod);
    let is_replaced = known.provenance.pods.get(&pod) == Some(&Holding::Obsolete);
    known.id == seen.id && (is_deleted || is_replaced)
}

/// The pod's flavor that stands for `wanted`, if there is one, or why none can.
pub(super) fn counterpart<'a>(
    wanted: &Flavor,
    in_pod: &'a [Flavor],
) -> Result<Option<&'a Flavor>, &'static str> {
    match in_pod.iter().find(|seen| seen.id == wanted.id) {
        Some(seen) if !is_alike(wanted, seen) => Err("the pod has another flavor with that id"),
        None if in_pod.iter().any(|seen| is_namesake(seen, wanted)) => {
            Err("the pod has another flavor of that name")
        }
        seen => Ok(seen),
    }
}

/// The foreign pod's own flavor that stands for `wanted`, or why none can. `None` if it is trefoil's
/// to make or to keep.
pub(super) fn borrowed<'a>(
    wanted: &Flavor,
    in_pod: &'a [Flavor],
    pod: &Pod,
) -> Option<Result<&'a Flavor, String>> {
    let cloud = pod.foreign_cloud.as_ref()?;
    let is_called = |flavor: &Flavor, name: &String| [&flavor.id, &flavor.name].contains(&name);
    if let Some((_, name)) = cloud.flavors.iter().find(|(top, _)| is_called(wanted, top)) {
        let holds = |own: &Flavor| {
            let (Json(own), Json(wanted)) = (&own.size, &wanted.size);
            own.vcpus >= wanted.vcpus && own.ram >= wanted.ram && own.disk >= wanted.disk
        };
        return Some(match in_pod.iter().find(|own| is_called(own, name)) {
            Some(own) if holds(own) => Ok(own),
            Some(_) => Err(format!("the pod's {name} is smaller")),
            None => Err(format!("the pod has no flavor {name}")),
        });
    }
    let is_same = |own: &Flavor| {
        own.is_public
            && wanted.extra_specs.iter().all(|(key, value)| own.extra_specs.get(key) == Some(value))
            && !cloud.flavors.values().any(|name| is_called(own, name))
    };
    match counterpart(wanted, in_pod) {
        _ if is_made_in(wanted, pod.id) => None,
        Ok(Some(own)) if is_same(own) => Some(Ok(own)),
        Ok(None) if !cloud.has_fixed_catalog => None,
        _ => Some(Err("it is not mapped to one of the pod's".into())),
    }
}

pub(super) fn adjustments(wanted: &Flavor, seen: &Flavor) -> Vec<Step> {
    let mut steps =
        Vec::from_iter((wanted.description != seen.description).then_some(Step::Describe));
    let stale = seen.extra_specs.keys().filter(|&key| !wanted.extra_specs.contains_key(key));
    steps.extend(stale.cloned().map(Step::UnsetSpec));
    let mut specs = wanted.extra_specs.0.clone();
    specs.retain(|key, value| seen.extra_specs.get(key) != Some(value));
    steps.extend((!specs.is_empty()).then_some(Step::SetSpecs(specs)));
    steps.extend(seen.projects.difference(&wanted.projects).cloned().map(Step::Revoke));
    steps.extend(wanted.projects.difference(&seen.projects).cloned().map(Step::Grant));
    steps
}

/// Pods round `rxtx_factor`, which no current hypervisor reads.
fn is_alike(a: &Flavor, b: &Flavor) -> bool {
    let size = |flavor: &Flavor| Size { rxtx_factor: 1.0, ..*flavor.size };
    (&a.name, size(a), a.is_public) == (&b.name, size(b), b.is_public)
}
