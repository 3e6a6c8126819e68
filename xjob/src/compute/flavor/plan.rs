//! What it takes to make a pod's flavor follow the catalog's.

use std::collections::BTreeMap;

use trefoil_plugin::compute::flavor::is_namesake;
use trefoil_store::table::compute::{Flavor, FlavorCopy, Size};
use trefoil_store::value::PodId;

#[derive(Debug, PartialEq)]
pub(super) enum Step {
    Create,
    Describe,
    SetSpecs(BTreeMap<String, String>),
    UnsetSpec(String),
    Grant(String),
    Revoke(String),
}

/// Whether the pod's flavor of the same id has to go. A flavor's name and size cannot be changed.
pub(super) fn is_obsolete(wanted: &Flavor, seen: &Flavor, pod: PodId) -> bool {
    let is_alike = is_alike(wanted, seen);
    let is_ours = is_alike || wanted.copies.get(&pod) == Some(&FlavorCopy::Ours);
    is_ours && (wanted.deleted || !is_alike)
}

/// The steps for a flavor of the catalog once the obsolete ones have gone, or why there are none.
/// A flavor that is the pod's own is never touched.
pub(super) fn plan(wanted: &Flavor, in_pod: &[Flavor]) -> Result<Vec<Step>, &'static str> {
    let Some(seen) = in_pod.iter().find(|seen| seen.id == wanted.id) else {
        if in_pod.iter().any(|seen| is_namesake(seen, wanted)) {
            return Err("the pod has another flavor of that name");
        }
        let (extra_specs, projects) = Default::default();
        let new = Flavor { extra_specs, projects, ..wanted.clone() };
        return Ok([Step::Create].into_iter().chain(adjustments(wanted, &new)).collect());
    };
    match is_alike(wanted, seen) {
        true => Ok(adjustments(wanted, seen)),
        false => Err("the pod has another flavor with that id"),
    }
}

fn adjustments(wanted: &Flavor, seen: &Flavor) -> Vec<Step> {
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
