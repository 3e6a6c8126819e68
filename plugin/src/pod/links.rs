//! The links between gateways. Every two have one, encrypted unless the operator has said otherwise
//! for their pods.

use std::collections::BTreeSet;
use std::net::SocketAddr;

use sea_orm::sea_query::Expr;
use sea_orm::{ColumnTrait, EntityTrait, QueryFilter, QueryOrder};
use trefoil_store::job::Job;
use trefoil_store::table::gateway::{Column, Entity};
use trefoil_store::table::{ClearLink, Gateway, clear_link};
use trefoil_store::value::{GatewayId, JobKind, PodId};
use trefoil_store::{Db, DbErr, Tx};

use crate::{Error, Result};

const LOCK: &str = "gateway keys";

/// All gateways, and which of their links are clear.
pub struct Mesh {
    /// By tunnel address.
    pub gateways: Vec<Gateway>,
    pub clear: ClearLinks,
}

pub struct ClearLinks(BTreeSet<ClearLink>);

impl Mesh {
    pub async fn read(db: &Db) -> Result<Self, DbErr> {
        let gateways = Entity::find().order_by_asc(Column::TunnelIp).all(db).await?;
        Ok(Self { gateways, clear: ClearLinks::read(db).await? })
    }

    pub fn agents(&self) -> impl Iterator<Item = &Gateway> {
        self.gateways.iter().filter(|gateway| gateway.switch.is_none())
    }

    pub fn peers_of(&self, gateway: &Gateway) -> impl Iterator<Item = &Gateway> {
        let id = gateway.id;
        self.gateways.iter().filter(move |other| other.id != id)
    }

    /// One for each pod that has an agent.
    pub fn jobs(&self) -> Vec<Job> {
        Vec::from_iter(BTreeSet::from_iter(self.agents().map(|agent| job(agent.pod_id))))
    }
}

impl ClearLinks {
    pub(crate) async fn read(db: &Db) -> Result<Self, DbErr> {
        Ok(Self(clear_link::Entity::find().all(db).await?.into_iter().collect()))
    }

    pub fn join(&self, one: &Gateway, other: &Gateway) -> bool {
        self.0.contains(&ClearLink::between(one.pod_id, other.pod_id))
    }

    /// Whether nothing may pass between the two, since one is a switch and cannot encrypt.
    pub fn are_lacking(&self, one: &Gateway, other: &Gateway) -> bool {
        (one.switch.is_some() || other.switch.is_some()) && !self.join(one, other)
    }
}

/// The job that gives a pod's agents their links.
pub fn job(pod: PodId) -> Job {
    Job::new(JobKind::GatewayLinks, pod, pod)
}

/// Where `from` first tries `to`. A pod's own gateways are on the same side of any NAT.
pub fn endpoint(from: &Gateway, to: &Gateway) -> Option<SocketAddr> {
    let outside = to.endpoint.filter(|_| from.pod_id != to.pod_id).map(|endpoint| *endpoint);
    outside.or_else(|| Some((*to.tunnel_ip, u16::try_from(to.wireguard_port?).ok()?).into()))
}

/// To be called when any gateway or link comes, changes or goes.
pub async fn refresh(tx: &Tx) -> Result<(), DbErr> {
    Mesh::read(tx.db()).await?.jobs().into_iter().for_each(|job| tx.enqueue(job, ""));
    Ok(())
}

/// Records what an agent has said of its WireGuard, and has the others told.
pub async fn note_key(tx: &Tx, id: GatewayId, public_key: &str, port: u16) -> Result<()> {
    tx.lock(LOCK).await?;
    let twins = Entity::find().filter(Column::PublicKey.eq(public_key)).filter(Column::Id.ne(id));
    if let Some(twin) = twins.one(tx.db()).await? {
        let message = format!(
            "It has the same key as {}, as if its disk were a copy. Rotate the key.",
            twin.host
        );
        return Err(Error::conflict("L2GatewayConflict", message));
    }
    Entity::update_many()
        .col_expr(Column::PublicKey, Expr::value(public_key))
        .col_expr(Column::WireguardPort, Expr::value(i64::from(port)))
        .filter(Column::Id.eq(id))
        .exec(tx.db())
        .await?;
    Ok(refresh(tx).await?)
}
