//! Who has made and changed a flavor or volume type: the top, or a pod's operator.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::PodId;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Provenance {
    /// Otherwise it was adopted from a pod.
    pub is_made_at_top: bool,
    /// What an admin has set or unset through the top.
    pub edited: BTreeSet<Attribute>,
    /// The pod whose own flavor or type the catalog shows.
    pub source: Option<PodId>,
    pub pods: BTreeMap<PodId, Holding>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Attribute {
    Name,
    Description,
    Public,
    Spec(String),
    /// A project's.
    Access(String),
}

/// How a pod has it. `access` is the pod's `Public` and `Access` attributes, as last seen.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Holding {
    /// The pod's operator made it.
    Own { access: BTreeSet<Attribute> },
    /// Trefoil made it, and last brought it in line when the catalog said `given`.
    Made { access: BTreeSet<Attribute>, given: Vec<(Attribute, String)> },
    /// The pod's operator made it, and has deleted it.
    Withdrawn,
    /// The pod has yet to delete an earlier flavor with this id.
    Obsolete,
    /// One of a foreign pod's own stands for it. Neither side changes the other's.
    Borrowed,
}
