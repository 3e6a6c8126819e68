//! A floating IP's copy, in the pod of its external network.
//!
//! A pod associates a floating IP only with a port of its own. Where the real port is elsewhere,
//! a *placeholder* with the same address stands for it.

use std::net::IpAddr;

use sea_orm::sea_query::{Expr, ExprTrait};
use sea_orm::{ColumnTrait, EntityTrait, QueryFilter, QuerySelect, QueryTrait};
use trefoil_store::table::{FloatingIpRow, PortRow, Routing, floating_ip, port};
use trefoil_store::value::{
    AddressPair, FloatingIpId, Json, NetworkId, PodId, ResourceType, SubnetId, Text,
};

use super::Key;
use crate::port::{on_network, single_address};
use crate::topology::{Attachment, subnet_serving};
use crate::{Operation, Plugin, Result};

pub struct FloatingIpIntent {
    pub routing: Routing,
    /// `None` if the copy is to go.
    pub wanted: Option<FloatingIpRow>,
    /// `None` too while the pod has nothing yet to associate it with.
    pub target: Option<Target>,
    /// A placeholder that the pod may have.
    pub placeholder: Option<Routing>,
}

#[derive(Clone, PartialEq)]
pub enum Target {
    Port { bottom_id: String },
    Placeholder { network: NetworkId, subnet: SubnetId },
}

impl Plugin {
    /// Whether some port of the network may take the address over.
    pub async fn is_in_address_pair(&self, network: NetworkId, address: IpAddr) -> Result<bool> {
        let pairs = on_network(network).select_only().column(port::Column::AllowedAddressPairs);
        let pairs: Vec<Json<Vec<AddressPair>>> = pairs.into_tuple().all(self.db()).await?;
        let mut pairs = pairs.iter().flat_map(|of_port| of_port.iter());
        Ok(pairs.any(|pair| single_address(pair) == Some(address)))
    }
}

impl Operation {
    /// To be called after any change to a floating IP, and before its row is deleted.
    pub(crate) async fn floating_ip_changed(&self, row: &FloatingIpRow) -> Result<()> {
        if let Some(pod) = self.network(row.floating_network_id).await?.home_pod_id {
            let key = Key::new(ResourceType::FloatingIp, row.id, pod);
            super::enqueue(&self.tx, &super::ensure(&self.tx, key, &row.project_id, None).await?);
        }
        Ok(())
    }

    pub(crate) async fn refresh_floating_ips(&self, which: Expr) -> Result<()> {
        for row in floating_ip::Entity::find().filter(which).all(self.db()).await? {
            super::refresh(&self.tx, ResourceType::FloatingIp, row.id).await?;
        }
        Ok(())
    }

    /// Has the placeholders checked whose addresses the port may take over.
    pub(crate) async fn refresh_paired_floating_ips(&self, row: &PortRow) -> Result<()> {
        let paired = row.allowed_address_pairs.iter().filter_map(single_address);
        let paired: Vec<_> = paired.map(Text).collect();
        if paired.is_empty() {
            return Ok(());
        }
        let neighbours = on_network(row.network_id).select_only().column(port::Column::Id);
        let nearby = floating_ip::Column::PortId.in_subquery(neighbours.into_query());
        self.refresh_floating_ips(floating_ip::Column::FixedIpAddress.is_in(paired).and(nearby))
            .await
    }

    /// `None` if the pod neither has nor needs the floating IP.
    pub async fn floating_ip_intent(
        &self,
        id: FloatingIpId,
        pod: PodId,
    ) -> Result<Option<FloatingIpIntent>> {
        let Some(routing) = Key::new(ResourceType::FloatingIp, id, pod).find(self.db()).await?
        else {
            return Ok(None);
        };
        let wanted = floating_ip::Entity::find_by_id(id).one(self.db()).await?;
        let target = match &wanted {
            Some(row) => self.target(row, pod).await?,
            None => None,
        };
        let key = Key::new(ResourceType::Placeholder, id, pod);
        let placeholder = match &target {
            Some(Target::Placeholder { network, .. }) => {
                Some(super::ensure(&self.tx, key, &routing.project_id, Some(*network)).await?)
            }
            _ => key.find(self.db()).await?,
        };
        Ok(Some(FloatingIpIntent { routing, wanted, target, placeholder }))
    }

    /// Shows the copy's state at the top, and its address if the pod has chosen that.
    /// `status` is the pod's, if the copy is associated as wanted.
    pub async fn floating_ip_realised(
        &self,
        wanted: &FloatingIpRow,
        address: IpAddr,
        status: Option<&str>,
    ) -> Result<()> {
        self.tx.lock(wanted.id).await?;
        self.tx.lock(wanted.floating_network_id).await?;
        let known = floating_ip::Entity::find_by_id(wanted.id);
        let Some(known) = known.one(self.db()).await? else { return Ok(()) };
        if known.floating_ip_address.is_none() {
            let holder = Attachment::read(self, known.floating_port_id).await?;
            self.mirror_addresses(&holder, &[address]).await?;
        }
        let status = status.filter(|_| known.port_id.is_some()).unwrap_or("DOWN");
        if known.status != status || known.floating_ip_address.is_none() {
            // Only these columns: a port's deletion changes the others under another lock.
            floating_ip::Entity::update_many()
                .col_expr(floating_ip::Column::FloatingIpAddress, Text(address).into())
                .col_expr(floating_ip::Column::Status, status.into())
                .col_expr(floating_ip::Column::Revision, (known.revision + 1).into())
                .col_expr(floating_ip::Column::UpdatedAt, self.tx.now().into())
                .filter(floating_ip::Column::Id.eq(known.id))
                .exec(self.db())
                .await?;
        }
        Ok(())
    }

    pub async fn floating_ip_removed(&self, id: FloatingIpId, routing: &Routing) -> Result<()> {
        for holder in super::children(self.db(), id).await? {
            self.external_port_removed(&holder).await?;
        }
        self.record_removal(routing, false).await
    }

    async fn target(&self, row: &FloatingIpRow, hub: PodId) -> Result<Option<Target>> {
        let (Some(port), Some(address), Some(router)) =
            (row.port_id, row.fixed_ip_address, row.router_id)
        else {
            return Ok(None);
        };
        let Some(known) = port::Entity::find_by_id(port).one(self.db()).await? else {
            return Ok(None);
        };
        let network = known.network_id;
        self.tx.lock(network).await?;
        let serving = subnet_serving(self, router, hub, (network, *address)).await?;
        let Some((interface, subnet)) = serving else { return Ok(None) };
        // A pod keeps an interface that a floating IP passes, even if it is to be replaced.
        let interface = Key::new(ResourceType::Port, interface, hub).find(self.db()).await?;
        if interface.as_ref().is_some_and(super::is_doomed) {
            return Ok(None);
        }
        let placeholder = Target::Placeholder { network: subnet.network_id, subnet: subnet.id };
        if subnet.network_id != network {
            return Ok(Some(placeholder));
        }

        // The port's copy and a placeholder would have the same address, so one waits for the other.
        Ok(match Key::new(ResourceType::Port, port, hub).find(self.db()).await? {
            None => Some(placeholder),
            Some(_) if super::port::placed(self.db(), port, hub).await?.is_none() => None,
            Some(copy) => copy.bottom_id.map(|bottom_id| Target::Port { bottom_id }),
        })
    }
}
