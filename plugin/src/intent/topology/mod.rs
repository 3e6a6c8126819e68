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

use std::collections::BTreeMap;

pub(crate) use legs::local_gateways;
pub(crate) use survey::{Attachment, Survey, subnet_serving};
use trefoil_store::Written;
use trefoil_store::value::{PodId, PortId, RouterId};

use crate::network::view::Router;
use crate::network::{lookup, refresh};
use crate::pod::zone;
use crate::resource::find;
use crate::{Caller, Error, Plugin, Result};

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
        let interfaces = lookup::interfaces_of(self.db(), id).await?;
        Ok(Homes {
            hub: lookup::hub(self.db(), &router).await?,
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
            refresh::router_changed(&op, &router).await
        })
        .await
    }
}
