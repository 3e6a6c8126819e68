//! Ports on external networks, which a pod makes by itself for a gateway or a floating IP.

use std::net::IpAddr;

use trefoil_store::table::{PortRow, Routing};
use trefoil_store::value::{PortId, ResourceType};
use uuid::Uuid;

use super::Key;
use crate::topology::Attachment;
use crate::{Error, Operation, Result, ipam, subnet};

impl Operation {
    /// Keeps a port's addresses taken until the job of `parent` has seen the pod let go of them.
    pub(crate) async fn hold_externally(&self, port: &PortRow, parent: Uuid) -> Result<()> {
        let network = self.network(port.network_id).await?;
        if let Some(pod) = network.home_pod_id {
            let key = Key::new(ResourceType::ExternalPort, port.id, pod).of(parent);
            super::ensure(&self.tx, key, &network.project_id, Some(network.id)).await?;
        }
        Ok(())
    }

    pub async fn external_port_removed(&self, routing: &Routing) -> Result<()> {
        self.record_removal(routing, false).await?;
        match routing.top_id.parse::<PortId>() {
            Ok(port) => self.free_unless_copied(port).await,
            Err(_) => Ok(()),
        }
    }

    /// Gives a port the addresses that its pod shows, and no others.
    pub(super) async fn mirror_addresses(
        &self,
        own: &Attachment,
        addresses: &[IpAddr],
    ) -> Result<()> {
        let port = own.port.id;
        for held in ipam::of_port(self.db(), port).await? {
            if !addresses.contains(&held.address) {
                ipam::release(&self.tx, held).await?;
            }
        }
        let subnets = subnet::of_network(self.db(), own.network.id).await?;
        for &address in
            addresses.iter().filter(|&ip| !own.addresses.iter().any(|(_, had)| had == ip))
        {
            let subnet = subnets.iter().find(|subnet| subnet.cidr.contains(&address));
            let unknown =
                || Error::conflict("SubnetNotFound", format!("{address} is on a new subnet"));
            // That the pod has handed it out shows that its former holder has let go.
            if let Some(former) = ipam::holder(self.db(), own.network.id, address).await?
                && former.released
            {
                self.tx.delete(former).await?;
            }
            ipam::record(&self.tx, subnet.ok_or_else(unknown)?, port, address).await?;
        }
        ipam::free_released(&self.tx, port, (None, addresses)).await
    }
}
