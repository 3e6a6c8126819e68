//! What it takes to make a pod's volume type follow the catalog's.

use std::collections::{BTreeMap, BTreeSet};

use serde::Deserialize;
use trefoil_plugin::provenance::is_made_in;
use trefoil_plugin::volume::catalog::{ZONES_SPEC, blank, is_named};
use trefoil_store::table::Pod;
use trefoil_store::table::volume::{Family, Imposed, VolumeType};
use trefoil_store::value::{Json, PodId};

#[derive(Clone, Debug, Default, Deserialize)]
pub(super) struct PodType {
    pub(super) id: String,
    pub(super) name: String,
    pub(super) description: Option<String>,
    pub(super) is_public: bool,
    #[serde(default, alias = "group_specs")]
    pub(super) extra_specs: BTreeMap<String, Option<String>>,
    pub(super) qos_specs_id: Option<String>,
    #[serde(skip)]
    pub(super) projects: BTreeSet<String>,
}

impl PodType {
    /// A new type with this one's name, description and access.
    pub(super) fn described(&self, family: Family) -> VolumeType {
        VolumeType {
            description: self.description.clone(),
            is_public: self.is_public,
            projects: Json(self.projects.clone()),
            ..blank(family, &self.name)
        }
    }
}

#[derive(Debug, PartialEq)]
pub(super) enum Step {
    /// Sets the name, the description and the visibility.
    Describe,
    SetSpecs(BTreeMap<String, String>),
    UnsetSpec(String),
    Grant(String),
    Revoke(String),
}

/// Whether `seen` is the copy that is on record for `wanted`, or was asked for as that.
pub(super) fn is_copy(wanted: &VolumeType, pod: PodId, seen: &PodType) -> bool {
    wanted.copies.get(&pod).is_some_and(|copy| match &copy.id {
        Some(id) => *id == seen.id,
        None => copy.obstacle.is_none() && copy.name == seen.name,
    })
}

/// The pod's type that stands for `wanted`, if there is one, or why none can.
pub(super) fn counterpart<'a>(
    wanted: &VolumeType,
    catalog: &[VolumeType],
    pod: PodId,
    in_pod: &'a [PodType],
) -> Result<Option<&'a PodType>, &'static str> {
    let copy = in_pod.iter().find(|seen| is_copy(wanted, pod, seen));
    if copy.is_some() || wanted.deleted {
        return Ok(copy);
    }
    match in_pod.iter().find(|seen| is_named(wanted, &seen.name)) {
        Some(seen) if catalog.iter().any(|other| is_copy(other, pod, seen)) => {
            Err("another type still has its name")
        }
        Some(seen) if seen.is_public != wanted.is_public => {
            Err("a type of that name has another visibility")
        }
        None if !wanted.is_portable => Err("its encryption or QoS cannot be copied"),
        namesake => Ok(namesake),
    }
}

/// The foreign pod's own type that stands for `wanted`, or why none can. `None` if it is trefoil's
/// to make or to keep.
pub(super) fn borrowed<'a>(
    wanted: &VolumeType,
    in_pod: &'a [PodType],
    pod: &Pod,
) -> Option<Result<&'a PodType, String>> {
    let cloud = pod.foreign_cloud.as_ref()?;
    let mapped = cloud.volume_types.iter().filter(|_| wanted.family == Family::Volume);
    let is_called = |own: &PodType, name: &String| [&own.id, &own.name].contains(&name);
    let is_meant = |top: &String| *top == wanted.id.to_string() || is_named(wanted, top);
    if let Some((_, name)) = mapped.clone().find(|(top, _)| is_meant(top)) {
        let own = in_pod.iter().find(|own| is_called(own, name));
        return Some(own.ok_or_else(|| format!("the pod has no type {name}")));
    }
    // A name promises no encryption, and nothing else that an admin has set.
    let is_same = |own: &PodType| {
        own.is_public
            && wanted.is_portable
            && (&wanted.encryption.0, &wanted.qos.0) == (&Imposed::Nothing, &Imposed::Nothing)
            && !plan(wanted, own).iter().any(|step| matches!(step, Step::SetSpecs(_)))
            && !mapped.clone().any(|(_, name)| is_called(own, name))
    };
    match in_pod.iter().find(|own| is_named(wanted, &own.name)) {
        _ if is_made_in(wanted, pod.id) => None,
        Some(own) if is_same(own) => Some(Ok(own)),
        None if !cloud.has_fixed_catalog
            && wanted.copies.get(&pod.id).is_none_or(|it| it.id.is_none()) =>
        {
            None
        }
        _ => Some(Err("it is not mapped to one of the pod's".into())),
    }
}

/// A spec that no admin has touched at the top stays the pod's own: it may name a back end there.
pub(super) fn plan(wanted: &VolumeType, seen: &PodType) -> Vec<Step> {
    let mut steps = Vec::new();
    let is_described = wanted.description.is_none() || wanted.description == seen.description;
    if (&wanted.name, wanted.is_public) != (&seen.name, seen.is_public) || !is_described {
        steps.push(Step::Describe);
    }
    let mut specs = BTreeMap::new();
    for key in wanted.edited_specs.iter().filter(|key| *key != ZONES_SPEC) {
        match (wanted.extra_specs.get(key), seen.extra_specs.get(key)) {
            (None, Some(_)) => steps.push(Step::UnsetSpec(key.clone())),
            (Some(value), own) if own.and_then(Option::as_ref) != Some(value) => {
                specs.insert(key.clone(), value.clone());
            }
            _ => {}
        }
    }
    steps.extend((!specs.is_empty()).then_some(Step::SetSpecs(specs)));
    if !wanted.is_public {
        steps.extend(wanted.projects.difference(&seen.projects).cloned().map(Step::Grant));
        steps.extend(seen.projects.difference(&wanted.projects).cloned().map(Step::Revoke));
    }
    steps
}

#[cfg(test)]
mod tests {
    use super::*;

    fn in_pod(name: &str, specs: &[(&str, &str)]) -> PodType {
        let specs = specs.iter().map(|&(key, value)| (key.into(), Some(value.into())));
        let (name, extra_specs) = (name.into(), specs.collect());
        PodType { name, extra_specs, is_public: true, ..PodType::default() }
    }

    #[test]
    fn only_edited_specs_are_imposed() {
        let mut wanted = blank(Family::Volume, "ssd");
        for key in ["backend", "tier", ZONES_SPEC] {
            wanted.extra_specs.0.insert(key.into(), "top".into());
        }
        wanted.edited_specs.0.extend(["tier", "old", ZONES_SPEC].map(String::from));

        let seen = in_pod("ssd", &[("backend", "own"), ("old", "own"), ("other", "own")]);
        let set = Step::SetSpecs([("tier".into(), "top".into())].into());
        assert_eq!(plan(&wanted, &seen), [Step::UnsetSpec("old".into()), set]);
        assert_eq!(plan(&wanted, &in_pod("ssd", &[("tier", "top")])), []);
    }

    #[test]
    fn a_private_namesake_is_not_made_public() {
        let in_pod = [PodType { is_public: false, ..in_pod("SSD", &[]) }];
        assert!(counterpart(&blank(Family::Volume, "ssd"), &[], PodId::random(), &in_pod).is_err());
    }
}
