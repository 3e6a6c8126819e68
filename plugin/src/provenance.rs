//! Which side decides an attribute of a flavor or volume type.
//!
//! - What an admin has set through the top is imposed on every pod.
//! - The rest of an adopted entry follows the pod that it came from. A project has access to it
//!   while any pod's operator gives it that.
//! - A copy that trefoil made gets the catalog's changes. What is changed in its pod stays.
//! - A foreign pod decides nothing, and trefoil changes nothing there that it has not made.

use std::collections::{BTreeMap, BTreeSet};

use trefoil_store::table::CatalogCopy;
use trefoil_store::value::{Attribute, Holding, PodId, Provenance, ResourceType, TopId};

/// Why a pod that [`is_pods_own`] and lacks the entry gets no copy.
pub const WITHDRAWN: &str = "the operator has deleted it";
/// Why a pod that is [`closed_to`] a project is passed over.
pub const CLOSED: &str = "the project has no access to it";

/// `Public` and `Access` count by being there, and have an empty value.
pub type Attributes = BTreeMap<Attribute, String>;

/// A flavor or volume type.
pub trait Entry: Clone + PartialEq {
    const KIND: ResourceType;

    fn top_id(&self) -> TopId;
    fn attributes(&self) -> Attributes;
    fn set_attributes(&mut self, attributes: &Attributes);
    fn provenance(&self) -> &Provenance;
    fn provenance_mut(&mut self) -> &mut Provenance;
    fn copies(&self) -> &BTreeMap<PodId, CatalogCopy>;
    fn copies_mut(&mut self) -> &mut BTreeMap<PodId, CatalogCopy>;
    fn mark_deleted(&mut self);

    /// The pods that are known to have it.
    fn holders(&self) -> Vec<PodId> {
        self.copies().iter().filter(|(_, copy)| copy.id.is_some()).map(|(&pod, _)| pod).collect()
    }
}

/// The methods of [`Entry`] for the fields that both kinds of row have.
macro_rules! shared_fields {
    () => {
        fn provenance(&self) -> &Provenance {
            &self.provenance
        }

        fn provenance_mut(&mut self) -> &mut Provenance {
            &mut self.provenance.0
        }

        fn copies(&self) -> &BTreeMap<PodId, CatalogCopy> {
            &self.copies
        }

        fn copies_mut(&mut self) -> &mut BTreeMap<PodId, CatalogCopy> {
            &mut self.copies
        }

        fn mark_deleted(&mut self) {
            self.deleted = true;
        }
    };
}
pub(crate) use shared_fields;

/// What a job has found or done in its pod.
#[derive(Clone)]
pub enum Report {
    Absent,
    /// The pod is about to be asked to create it.
    Asked,
    /// One of a foreign pod's own stands for it.
    Borrowed,
    /// `given` is what the catalog said, unless the pod has refused some of that.
    Present {
        has: Attributes,
        given: Option<Attributes>,
    },
}

/// What a pod that has `seen` is to have. `is_behind` says that changes are waiting for the pod.
pub fn wanted_in(entry: &impl Entry, pod: PodId, seen: Attributes, is_behind: bool) -> Attributes {
    let (catalog, provenance) = (entry.attributes(), entry.provenance());
    let due = match provenance.pods.get(&pod) {
        Some(Holding::Made { given, .. }) => changed(&given.iter().cloned().collect(), &catalog),
        // Such a copy is older than the record of edits, so any difference may be one.
        None if is_behind && entry.holders().contains(&pod) => changed(&seen, &catalog),
        _ => BTreeSet::new(),
    };
    overlay(seen, &catalog, due.union(&provenance.edited))
}

/// Whether the pod's operator alone decides if the pod has it.
pub fn is_pods_own(entry: &impl Entry, pod: PodId) -> bool {
    let Provenance { is_made_at_top, pods, .. } = entry.provenance();
    !is_made_at_top && matches!(pods.get(&pod), Some(Holding::Own { .. } | Holding::Withdrawn))
}

/// Whether trefoil has made it in the pod, or has asked for it.
pub fn is_made_in(entry: &impl Entry, pod: PodId) -> bool {
    matches!(entry.provenance().pods.get(&pod), Some(Holding::Made { .. }))
}

/// The projects that the copy which trefoil has made in the pod is open to, or is about to be.
pub(crate) fn granted_in(entry: &impl Entry, pod: PodId) -> BTreeSet<String> {
    let Some(Holding::Made { access, .. }) = entry.provenance().pods.get(&pod) else {
        return BTreeSet::new();
    };
    let mut all = entry.attributes();
    all.extend(access.iter().map(|key| (key.clone(), String::new())));
    projects(&all)
}

/// The pods that keep from a project what the catalog shows to it.
pub fn closed_to(entry: &impl Entry, project_id: &str) -> Vec<PodId> {
    let keys = [Attribute::Public, Attribute::Access(project_id.into())];
    let admits = |attributes: &Attributes| keys.iter().any(|key| attributes.contains_key(key));
    let closed = entry.provenance().pods.iter().filter_map(|(&pod, holding)| {
        let (Holding::Own { access } | Holding::Made { access, .. }) = holding else { return None };
        let seen = access.iter().map(|key| (key.clone(), String::new())).collect();
        (!admits(&wanted_in(entry, pod, seen, false))).then_some(pod)
    });
    if admits(&entry.attributes()) { closed.collect() } else { Vec::new() }
}

pub(crate) fn note_creation(entry: &mut impl Entry) {
    let edited = entry.attributes().into_keys().collect();
    *entry.provenance_mut() = Provenance { is_made_at_top: true, edited, ..Provenance::default() };
}

pub(crate) fn note_edits(entry: &mut impl Entry, before: &Attributes) {
    let edited = changed(before, &entry.attributes());
    entry.provenance_mut().edited.extend(edited);
}

/// Records what a pod's job has found, and has the catalog follow it.
pub fn note<E: Entry>(entry: &mut E, pod: PodId, copy: Option<CatalogCopy>, report: &Report) {
    entry.copies_mut().remove(&pod);
    entry.copies_mut().extend(copy.map(|copy| (pod, copy)));
    note_holding(entry, pod, report);
    if is_withdrawn(entry) {
        entry.mark_deleted();
    }
}

pub(crate) fn note_holding(entry: &mut impl Entry, pod: PodId, report: &Report) {
    let holding = match (report, entry.provenance().pods.get(&pod)) {
        (Report::Absent, _) => is_pods_own(entry, pod).then_some(Holding::Withdrawn),
        (Report::Asked, _) => Some(Holding::Made { access: BTreeSet::new(), given: Vec::new() }),
        (Report::Borrowed, _) => Some(Holding::Borrowed),
        (Report::Present { .. }, Some(Holding::Obsolete)) => return,
        (Report::Present { has, given }, Some(Holding::Made { given: earlier, .. })) => {
            let given = given.clone().map_or_else(|| earlier.clone(), Vec::from_iter);
            Some(Holding::Made { access: access(has), given })
        }
        (Report::Present { has, .. }, _) => Some(Holding::Own { access: access(has) }),
    };
    let pods = &mut entry.provenance_mut().pods;
    pods.remove(&pod);
    pods.extend(holding.map(|holding| (pod, holding)));
    if follows_pods(entry) {
        follow(entry, pod, report);
    }
}

/// Whether every operator who had made it has deleted it.
pub fn is_withdrawn(entry: &impl Entry) -> bool {
    let provenance = entry.provenance();
    follows_pods(entry)
        && owners(provenance).next().is_none()
        && provenance.pods.values().any(|holding| *holding == Holding::Withdrawn)
}

/// Not before every pod that has it has reported.
fn follows_pods(entry: &impl Entry) -> bool {
    let Provenance { is_made_at_top, pods, .. } = entry.provenance();
    !is_made_at_top && entry.holders().iter().all(|pod| pods.contains_key(pod))
}

fn follow(entry: &mut impl Entry, pod: PodId, report: &Report) {
    let (catalog, provenance) = (entry.attributes(), entry.provenance_mut());
    let owners: BTreeMap<_, _> = owners(provenance).collect();
    let is_owner = |pod: &PodId| owners.contains_key(pod);
    let source = provenance.source.filter(is_owner).or(Some(pod).filter(is_owner));
    let mut attributes = match report {
        Report::Present { has, .. } if source == Some(pod) => has.clone(),
        _ => catalog.clone(),
    };
    if !owners.is_empty() {
        let is_grant = |key: &Attribute| matches!(key, Attribute::Access(_));
        attributes.retain(|key, _| !is_grant(key));
        let grants = owners.into_values().flatten().filter(|key| is_grant(key));
        attributes.extend(grants.map(|key| (key.clone(), String::new())));
    }
    provenance.source = source;
    let attributes = overlay(attributes, &catalog, provenance.edited.iter());
    entry.set_attributes(&attributes);
}

fn owners(provenance: &Provenance) -> impl Iterator<Item = (PodId, &BTreeSet<Attribute>)> {
    provenance.pods.iter().filter_map(|(&pod, holding)| match holding {
        Holding::Own { access } => Some((pod, access)),
        _ => None,
    })
}

fn access(attributes: &Attributes) -> BTreeSet<Attribute> {
    let is_access = |key: &&Attribute| matches!(key, Attribute::Public | Attribute::Access(_));
    attributes.keys().filter(is_access).cloned().collect()
}

fn changed(a: &Attributes, b: &Attributes) -> BTreeSet<Attribute> {
    a.keys().chain(b.keys()).filter(|key| a.get(key) != b.get(key)).cloned().collect()
}

/// `base`, with each of `keys` set or unset as in `other`.
fn overlay<'a>(
    mut base: Attributes,
    other: &Attributes,
    keys: impl Iterator<Item = &'a Attribute>,
) -> Attributes {
    for key in keys {
        base.remove(key);
        base.extend(other.get(key).map(|value| (key.clone(), value.clone())));
    }
    base
}

/// The attributes that flavors and volume types have in common.
pub(crate) fn common(
    description: Option<&String>,
    is_public: bool,
    projects: &BTreeSet<String>,
) -> Attributes {
    let access = projects.iter().cloned().map(Attribute::Access);
    let access = access.chain(is_public.then_some(Attribute::Public));
    let description = description.map(|text| (Attribute::Description, text.clone()));
    access.map(|key| (key, String::new())).chain(description).collect()
}

pub(crate) fn projects(attributes: &Attributes) -> BTreeSet<String> {
    let projects = attributes.keys().filter_map(|key| match key {
        Attribute::Access(project_id) => Some(project_id.clone()),
        _ => None,
    });
    projects.collect()
}
