//! Which pod a move goes to. The rules are those for a new server or volume.

use std::collections::BTreeMap;

use sea_orm::EntityTrait;
use trefoil_store::Db;
use trefoil_store::table::compute::{Flavor, GroupPolicy, Server, ServerGroup, server_group};
use trefoil_store::table::scheduling::Workload;
use trefoil_store::table::volume::Record;
use trefoil_store::value::PodId;

use crate::compute::{Nic, boot, ports, server_group as groups};
use crate::pod::scheduling::{self, Constraint, Demand, Destination, Health};
use crate::pod::zone;
use crate::volume::catalog;
use crate::{Caller, Error, Operation, Plugin, Result};

/// What is said of the target. With nothing, any other pod will do.
#[derive(Clone, Debug, Default)]
pub struct Target {
    pub zone: Option<String>,
    pub host: Option<String>,
    /// Any of these will do.
    pub pods: Option<Vec<PodId>>,
}

impl Target {
    pub fn pod(id: Option<PodId>) -> Self {
        Self { pods: id.map(|id| vec![id]), ..Self::default() }
    }
}

pub async fn of_server(
    plugin: &Plugin,
    (server, flavor, volumes): (&Server, &Flavor, &[Record]),
    target: &Target,
    health: &Health,
) -> Result<Destination> {
    let db = plugin.db();
    let nics = ports::ports_of(db, server.id).await?.into_iter().map(|port| Nic::Port(port.id));
    let request = boot::Request {
        name: server.name.clone(),
        image_id: server.image_id.clone(),
        flavor: flavor.clone(),
        zone: target.zone.clone(),
        host: target.host.clone(),
        nics: nics.collect(),
        wants_first_network: false,
        security_groups: Vec::new(),
        group: None,
        constraints: Vec::new(),
        neighbours_zone: None,
        creates_volumes: !volumes.is_empty(),
        min_count: 1,
        max_count: 1,
        tried: BTreeMap::new(),
        replaces: Vec::new(),
    };
    let owner = Caller::new(&server.project_id, &server.user_id, &["admin"]);
    let demand = async |op: Operation| boot::demand(&op, &request, health.clone()).await;
    let mut demand = plugin.write(&owner, demand).await?.value;
    if let Some(group) = group_of(db, server).await?.filter(|it| it.policy == GroupPolicy::Affinity)
    {
        let mut members = groups::members(db, &group).await?;
        members.retain(|member| member.id != server.id && boot::holds_a_place(member));
        if let Some(member) = members.first() {
            let reason = format!("affinity group {} keeps it with its other servers", group.id);
            demand.constraints.push(Constraint::only([member.pod_id], reason));
        }
    }
    // The flavor's tag decides for a server.
    let tag = demand.affinity_tag.clone();
    narrow_by_types(db, &mut demand, volumes).await?;
    demand.affinity_tag = tag;
    away_from(db, server.pod_id, target, &demand).await
}

pub async fn of_volume(
    db: &Db,
    volume: &Record,
    target: &Target,
    health: &Health,
) -> Result<Destination> {
    let mut demand = Demand::new(Workload::Volume, &volume.project_id, health.clone());
    demand.zone.clone_from(&target.zone);
    narrow_by_types(db, &mut demand, std::slice::from_ref(volume)).await?;
    away_from(db, volume.pod_id, target, &demand).await
}

pub async fn group_of(db: &Db, server: &Server) -> Result<Option<ServerGroup>> {
    let Some(id) = server.group_id else { return Ok(None) };
    Ok(server_group::Entity::find_by_id(id).one(db).await?)
}

async fn narrow_by_types(db: &Db, demand: &mut Demand, volumes: &[Record]) -> Result<()> {
    let (types, pods) = (catalog::all(db).await?, zone::hosting_pods(db).await?);
    for volume in volumes {
        let Some(own) = types.iter().find(|it| Some(it.id) == volume.type_id) else {
            let message = "A volume whose type is not in the catalog cannot be moved.";
            return Err(Error::invalid("NotMovable", message));
        };
        catalog::narrow(demand, own, &pods);
    }
    Ok(())
}

/// Pods that the request has ruled out itself are left out, so that a refusal is not about them.
async fn away_from(
    db: &Db,
    source: PodId,
    target: &Target,
    demand: &Demand,
) -> Result<Destination> {
    let mut pods = zone::hosting_pods(db).await?;
    pods.retain(|pod| {
        pod.id != source && target.pods.as_ref().is_none_or(|it| it.contains(&pod.id))
    });
    if pods.is_empty() {
        return Err(Error::invalid("NoFittingPod", "The target must be another pod."));
    }
    scheduling::among(db, demand, pods).await
}
