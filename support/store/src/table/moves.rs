use std::collections::BTreeSet;

use sea_orm::entity::prelude::*;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use uuid::Uuid;

use crate::job::Job;
use crate::value::{
    JobKind, Json, MoveId, MovePurpose, MoveState, NetworkId, PodId, PortId, ResourceType, Text,
    Timestamp,
};

/// The move of a server with its volumes, or of one volume, from one pod to another.
#[derive(Clone, Debug, PartialEq, DeriveEntityModel)]
#[sea_orm(table_name = "moves")]
pub struct Model {
    #[sea_orm(primary_key, auto_increment = false)]
    pub id: MoveId,
    pub project_id: String,
    /// Who has asked for it.
    pub user_id: String,
    /// The server or volume, as users know it.
    pub top_id: Text<Uuid>,
    pub name: String,
    pub purpose: MovePurpose,
    pub state: MoveState,
    pub cargo: Json<Cargo>,
    pub source_pod_id: PodId,
    pub target_pod_id: PodId,
    /// The zone to ask the target for. Empty leaves it to the pod.
    pub pod_zone: String,
    /// The host that an admin has named.
    pub host: Option<String>,
    pub confirms_itself: bool,
    /// The server's owner has deleted it meanwhile.
    pub ends_in_deletion: bool,
    /// Whether the records name the target's server and volumes.
    pub is_in_target: bool,
    /// One of the two, if an operator has abandoned it.
    pub lost_pod_id: Option<PodId>,
    pub error: Option<String>,
    pub created_at: Timestamp,
    /// When it entered its state.
    pub updated_at: Timestamp,
    /// When a running server was told to stop, and when it was seen to run in the target.
    pub stopped_at: Option<Timestamp>,
    pub started_at: Option<Timestamp>,
    /// When the pod that did not keep the resource was clean.
    pub ended_at: Option<Timestamp>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Cargo {
    /// The server, if there is one, and then the volumes in the order of their devices.
    pub items: Vec<Item>,
    /// The server's ports in their order, each with its device tag.
    pub nics: Vec<(PortId, Option<String>)>,
    /// Those of the ports. The target gets them before the server stops.
    pub networks: BTreeSet<NetworkId>,
    /// The server's instance actions in the source.
    pub history: Vec<Value>,
    pub stop: Part,
    pub key_pair: Part,
    /// The server that a volume is for, and the user's request to attach it.
    pub attachment: Option<(Uuid, Value)>,
}

/// A server or volume that is carried.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Item {
    pub kind: ResourceType,
    pub record_id: Uuid,
    pub top_id: Uuid,
    pub source_id: Uuid,
    /// As an admin saw it before the move. Null once that has ended, since it holds user data.
    pub original: Value,
    /// A volume's attachment to the server, as Nova shows it.
    pub attachment: Value,
    pub gigabytes: i64,
    /// The `server_zone` that a volume's record has in the pod where it is not.
    pub server_zone: Option<String>,
    /// The image that carries its disk.
    pub image: Part,
    /// The copy of that in the target's Glance, if the source has another.
    #[serde(default)]
    pub relay: Part,
    /// Its successor in the target.
    pub copy: Part,
    pub is_copied: bool,
}

/// What a move asks for only once.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Part {
    /// What finds it after a lost reply, in its name or its marker. `None` until it is asked for.
    pub mark: Option<Uuid>,
    /// When the request went out, in milliseconds since 1970.
    pub asked_at: i64,
    pub id: Option<Uuid>,
}

impl Model {
    pub fn job(&self) -> Job {
        Job::new(JobKind::Move, self.id, self.target_pod_id)
    }

    pub fn server(&self) -> Option<&Item> {
        self.cargo.items.first().filter(|item| item.is_server())
    }

    /// Whether its server and volumes take no other changes.
    pub fn holds_records(&self) -> bool {
        !matches!(self.state, MoveState::Moved | MoveState::Reverted)
    }

    pub fn is_of_shelved_server(&self) -> bool {
        self.server().is_some_and(|server| server.status().starts_with("SHELVED"))
    }

    /// A revert is quickest if the source still has the ports, but a running server must have
    /// them alone. Nova attaches none to a shelved server, so that keeps them to the end.
    pub fn keeps_ports_in(&self, pod: PodId) -> bool {
        self.source_pod_id == pod
            && self.holds_records()
            && (!self.is_in_target || self.is_of_shelved_server())
    }
}

impl Item {
    pub fn is_server(&self) -> bool {
        self.kind == ResourceType::Server
    }

    /// The one that it had before the move.
    pub fn status(&self) -> &str {
        self.original["status"].as_str().unwrap_or_default()
    }

    /// The image of its disk that the target can read.
    pub fn carrier(&self) -> Option<Uuid> {
        self.relay.id.or(self.image.id)
    }

    /// A server that boots from a volume has none of its own.
    pub fn has_disk(&self) -> bool {
        !self.is_server() || self.original["image"].is_object()
    }
}

plain_entity!();
