use sea_orm::entity::prelude::*;

use crate::value::{NetworkId, Origin, PodId, Presence, ResourceType, Timestamp, TopId};

/// The ledger's entry for one thing in one pod. It appears before the thing and goes after it, so
/// once the original is deleted it is the tombstone.
#[derive(Clone, Debug, PartialEq, DeriveEntityModel)]
#[sea_orm(table_name = "copies")]
pub struct Model {
    #[sea_orm(primary_key)]
    pub id: i64,
    pub resource_type: ResourceType,
    pub top_id: TopId,
    pub pod_id: PodId,
    /// Empty for what is no project's: flavors, volume types and key pairs.
    pub project_id: String,
    /// The pod's id for it.
    pub bottom_id: Option<String>,
    pub presence: Presence,
    pub origin: Origin,
    /// Its name in the pod, for the kinds that are found by name.
    pub name: String,
    /// Why the pod does not have it as the top does, or what keeps an adopted network in the pod.
    pub obstacle: Option<String>,
    /// The pod takes it where a request names none.
    pub is_default: bool,
    /// The network that the copy is, or is part of.
    pub network_id: Option<NetworkId>,
    /// The router, floating IP or gateway that the copy is a part of, or a key pair's user. A port
    /// has one once it is attached.
    pub parent_id: Option<String>,
    /// When a network's copy that no port needs is to go. For a group's copy, when it was found to
    /// have no member, or until when the pod may be busy with its last one.
    pub expires_at: Option<Timestamp>,
    /// How an [original](Self::is_original) last looked in its pod. `None` while a job changes it.
    pub baseline: Option<String>,
    pub created_at: Timestamp,
    pub updated_at: Timestamp,
}

/// What the ledger says of a flavor or volume type in one pod. With neither an id nor an obstacle,
/// the pod has been asked for it and has not confirmed it.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct CatalogCopy {
    pub id: Option<String>,
    /// It lags behind a renaming.
    pub name: String,
    pub is_default: bool,
    pub obstacle: Option<String>,
}

impl Model {
    /// Whether the top has taken it over from the pod, with its id.
    pub fn is_original(&self) -> bool {
        self.origin == Origin::Adopted && self.bottom_id.as_deref() == Some(self.top_id.as_str())
    }

    pub fn is_doomed(&self) -> bool {
        self.presence == Presence::Doomed
    }
}

plain_entity!();
