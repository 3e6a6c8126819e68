//! Turning an order into a move, with its cargo and its target.

use serde_json::Value;
use trefoil_plugin::Caller;
use trefoil_plugin::compute::{flavor, server};
use trefoil_plugin::moves::choice::{self, Target};
use trefoil_plugin::moves::progress;
use trefoil_plugin::pod::scheduling::Destination;
use trefoil_plugin::volume::record;
use trefoil_pods::{Microversion, Service};
use trefoil_store::table::compute::{Flavor, Server};
use trefoil_store::table::moves::Cargo;
use trefoil_store::table::volume::Record;
use trefoil_store::table::{Move, Pod};
use trefoil_store::value::{Json, MoveId, MovePurpose, MoveState, Text, Timestamp};
use uuid::Uuid;

use super::cargo::{is_attached, read_lone_volume, read_server, refusal};
use super::mover::{id_of, text};
use crate::Jobs;
use crate::error::Result;
use crate::flows::health;

const HOSTNAME: &str = "OS-EXT-SRV-ATTR:hostname";

pub enum Subject {
    Server(Server),
    Volume(Record),
}

pub struct Order {
    pub subject: Subject,
    pub target: Target,
    pub purpose: MovePurpose,
    pub user_id: String,
    pub confirms_itself: bool,
    /// As in [`Cargo`].
    pub attachment: Option<(Uuid, Value)>,
}

impl Jobs {
    /// The row that [`Self::start_move`] takes. This changes nothing in a pod.
    pub async fn plan_move(&self, order: Order) -> Result<Move> {
        let (db, target) = (self.plugin.db(), &order.target);
        let (cargo, destination, source, project_id) = match &order.subject {
            Subject::Server(record) => {
                let (cargo, destination) = Box::pin(self.plan_server(record, target)).await?;
                (cargo, destination, record.pod_id, &record.project_id)
            }
            Subject::Volume(record) => {
                let cargo = read_lone_volume(self, record, order.purpose).await?;
                let destination = choice::of_volume(db, record, target, &health(self)).await?;
                (cargo, destination, record.pod_id, &record.project_id)
            }
        };
        let (first, now) = (&cargo.items[0], Timestamp::now());
        Ok(Move {
            id: MoveId::random(),
            project_id: project_id.clone(),
            user_id: order.user_id,
            top_id: Text(first.top_id),
            name: text(&first.original["name"]).into(),
            purpose: order.purpose,
            state: MoveState::Queued,
            source_pod_id: source,
            target_pod_id: destination.pod.id,
            pod_zone: destination.pod_zone,
            host: order.target.host,
            confirms_itself: order.confirms_itself || !first.is_server(),
            ends_in_deletion: false,
            is_in_target: false,
            lost_pod_id: None,
            error: None,
            created_at: now,
            updated_at: now,
            stopped_at: None,
            started_at: None,
            ended_at: None,
            cargo: Json(Cargo { attachment: order.attachment, ..cargo }),
        })
    }

    pub async fn start_move(&self, planned: &Move) -> trefoil_plugin::Result<Move> {
        let start = async |op| progress::start(&op, planned).await;
        Ok(self.plugin.write(&Caller::system(), start).await?.value)
    }

    /// The pod's ids of its volumes that no server has.
    pub async fn detached_volumes(&self, pod: &Pod) -> Result<Vec<Uuid>> {
        if self.client(pod).lacks(Service::Volume).await {
            return Ok(Vec::new());
        }
        self.survey_volumes(pod, None).await?;
        let all =
            self.client(pod).cinder().list::<Value>("volumes", &[("all_tenants", "1")]).await?;
        let mut detached = Vec::new();
        for id in all.iter().filter(|it| !is_attached(it)).filter_map(id_of) {
            detached.extend(record::find(self.plugin.db(), id).await?.map(|_| id));
        }
        Ok(detached)
    }

    async fn plan_server(&self, record: &Server, target: &Target) -> Result<(Cargo, Destination)> {
        if record.move_id.is_some() {
            return Err(server::being_moved().into());
        }
        let (cargo, volumes) = read_server(self, record).await?;
        let original = &cargo.items[0].original;
        let flavor = flavor_of(original, flavor::all(self.plugin.db()).await?);
        let why =
            format!("its flavor {} is not in the catalog", original["flavor"]["original_name"]);
        let flavor = flavor.ok_or_else(|| refusal(&cargo.items[0], &[why]))?;
        let wanted = (record, &flavor, &volumes[..]);
        let destination = choice::of_server(&self.plugin, wanted, target, &health(self)).await?;

        let nova = self.client(&destination.pod).service(Service::Compute);
        let newest = Microversion::newest_in(&nova.version_document().json().await?);
        let needed = Microversion(2, minor_for(text(&original[HOSTNAME])));
        if newest < Some(needed) {
            let why = format!("its hostname needs Nova's microversion {needed} in the target");
            return Err(refusal(&cargo.items[0], &[why]).into());
        }
        Ok((cargo, destination))
    }
}

/// A server shows only its flavor's name and size.
pub(super) fn flavor_of(server: &Value, catalog: Vec<Flavor>) -> Option<Flavor> {
    let own = &server["flavor"];
    catalog.into_iter().filter(|it| !it.deleted).find(|Flavor { name, size, .. }| {
        own["original_name"] == **name
            && [("vcpus", size.vcpus), ("ram", size.ram), ("disk", size.disk)]
                .iter()
                .all(|(key, it)| own[key] == *it)
    })
}

/// The first of Nova's microversions that takes this hostname.
pub(super) fn minor_for(hostname: &str) -> u32 {
    if hostname.contains('.') { 94 } else { 90 }
}

/// Whether Nova takes it in a boot.
pub(super) fn is_settable(hostname: &str) -> bool {
    hostname.len() > 1
        && hostname.bytes().all(|it| it.is_ascii_alphanumeric() || b"-.".contains(&it))
}
