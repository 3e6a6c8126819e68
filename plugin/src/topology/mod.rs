//! How routers are spread over pods.
//!
//! A request only says that a router has changed. The router's next job then [`survey`]s the
//! records, makes a [`plan`], and writes it down as ordinary ports and networks: interfaces are
//! placed in their homes, and [`legs`] are added. The jobs for ports, networks and L2 gateways
//! realise those as they would a tenant's.

pub(crate) mod plan;

mod hidden;
mod legs;
mod survey;

use std::collections::{BTreeMap, BTreeSet};

use sea_orm::{ColumnTrait, EntityTrait};
use trefoil_store::job::Job;
use trefoil_store::table::{PortRow, RouterRow, floating_ip, leg, router};
use trefoil_store::value::{JobKind, NetworkId, PodId, PortId, RouterId};
use trefoil_store::{Db, Written};

pub(crate) use legs::local_gateways;
pub(crate) use survey::{Attachment, Survey, subnet_serving};

use crate::resource::find;
use crate::router::{Router, interfaces_on};
use crate::{Caller, Error, Operation, Plugin, Result, copy, zone};

/// Where a router is, for operators.
#[derive(Clone, Debug)]
pub struct Homes {
    pub avoided_pods: Vec<PodId>,
    /// The pod of its external network.
    pub hub: Option<PodId>,
    /// An interface has no home while its network is not in use.
    pub interfaces: BTreeMap<PortId, Option<PodId>>,
}

impl Plugin {
    pub async fn router_homes(&self, caller: &Caller, id: RouterId) -> Result<Homes> {
        caller.require_admin("see where a router is")?;
        let router = find::<Router>(self.db(), caller, id).await?;
        let interfaces = survey::interfaces(self.db(), id).await?;
        Ok(Homes {
            hub: survey::hub(self.db(), &router).await?,
            avoided_pods: router.avoided_pods.0,
            interfaces: interfaces.into_iter().map(|port| (port.id, port.pod_id)).collect(),
        })
    }

    /// Moves a router's subnets out of `pods` where their hints allow, and keeps them out.
    pub async fn avoid_pods(
        &self,
        caller: &Caller,
        id: RouterId,
        pods: &[PodId],
    ) -> Result<Written<()>> {
        caller.require_admin("move a router")?;
        self.write(caller, |op| async move {
            op.tx.lock(id).await?;
            let mut router = find::<Router>(op.db(), caller, id).await?;
            for &pod in pods {
                zone::pod(op.db(), pod).await.map_err(|error| match error {
                    Error::NotFound(reason) => Error::Invalid(reason),
                    other => other,
                })?;
            }
            router.avoided_pods.0 = pods.to_vec();
            op.tx.save(router.clone()).await?;
            op.router_changed(&router).await
        })
        .await
    }
}

impl Operation {
    /// Has a router planned again, with the routers that it shares a network with.
    pub(crate) async fn router_changed(&self, router: &RouterRow) -> Result<()> {
        let mut pods = BTreeSet::new();
        for interface in survey::interfaces(self.db(), router.id).await? {
            pods.extend(survey::pods_using(self.db(), interface.network_id).await?);
            self.replan_routers_on(interface.network_id, None).await?;
        }
        self.replan_in(router, pods).await
    }

    /// To be called before a router's row is deleted.
    pub(crate) async fn router_leaving(&self, router: &RouterRow) -> Result<()> {
        legs::remove_all(self, router.id).await?;
        self.replan_in(router, BTreeSet::new()).await
    }

    /// To be called before an interface goes or loses an address.
    pub(crate) async fn remove_legs(&self, interface: PortId) -> Result<()> {
        legs::remove_for(self, interface).await?;
        self.replan_routers_on(self.port(interface).await?.network_id, None).await
    }

    /// To be called when a tenant's port enters `pod` or leaves it.
    pub(crate) async fn port_moved(&self, port: &PortRow, pod: PodId) -> Result<()> {
        if port.is_tenants() {
            self.replan_routers_on(port.network_id, Some(pod)).await?;
            self.refresh_floating_ips(floating_ip::Column::PortId.eq(port.id)).await?;
        }
        Ok(())
    }

    /// Enqueues the router's job in `pods`, at its hub, and wherever it has a part.
    pub(crate) async fn replan_in(
        &self,
        router: &RouterRow,
        mut pods: BTreeSet<PodId>,
    ) -> Result<()> {
        pods.extend(survey::hub(self.db(), router).await?);
        pods.extend(copy::children(self.db(), router.id).await?.iter().map(|part| part.pod_id));
        if pods.is_empty() {
            // Planning calls no pod, so any pod's job can do it.
            pods.extend(zone::pods(self.db()).await?.first().map(|pod| pod.id));
        }
        for pod in pods {
            self.tx.enqueue(Job::new(JobKind::Router, router.id, pod), &router.project_id);
        }
        Ok(())
    }

    async fn replan_routers_on(&self, network: NetworkId, also_in: Option<PodId>) -> Result<()> {
        for id in routers_on(self.db(), network).await? {
            if let Some(router) = router::Entity::find_by_id(id).one(self.db()).await? {
                self.replan_in(&router, also_in.into_iter().collect()).await?;
            }
        }
        Ok(())
    }
}

/// The router that an interface or a leg belongs to.
pub(crate) async fn router_of(db: &Db, port: &PortRow) -> Result<Option<RouterRow>> {
    let leg = leg::Entity::find_by_id(port.id).one(db).await?;
    match leg.map(|leg| leg.router_id).or(port.device_id.parse().ok()) {
        Some(id) => Ok(router::Entity::find_by_id(id).one(db).await?),
        None => Ok(None),
    }
}

pub(crate) async fn routers_on(db: &Db, network: NetworkId) -> Result<BTreeSet<RouterId>> {
    let interfaces = interfaces_on(db, network).await?;
    Ok(interfaces.iter().filter_map(|port| port.device_id.parse().ok()).collect())
}
