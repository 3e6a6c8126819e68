//! What it takes to make a pod's flavor follow the catalog's.

use std::collections::BTreeMap;

use trefoil_plugin::compute::flavor::{is_namesake, pods_to_clear};
use trefoil_store::table::compute::{Flavor, Size};
use trefoil_store::value::{Holding, PodId};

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
