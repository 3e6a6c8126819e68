//! Writing a plan down: interfaces are placed, and legs are made and revised.

use std::collections::BTreeMap;
use std::net::IpAddr;

use ipnet::IpNet;
use sea_orm::{ColumnTrait, EntityTrait, QueryFilter, QuerySelect, QueryTrait};
use trefoil_store::Db;
use trefoil_store::table::{LegRow, NetworkRow, PortRow, SubnetRow, leg, port as ports};
use trefoil_store::value::{
    LegPurpose, NetworkId, PodId, PortId, PortRole, ResourceType, SubnetId,
};

use super::hidden;
use super::plan::{Leg, Plan};
use super::survey::{Attachment, Survey};
use crate::network::{ipam, lookup, port, port_row, refresh, router};
use crate::{Error, Operation, Result, ledger};

const DEVICE_OWNER: &str = "network:router_leg";

impl Survey {
    /// Makes the records say what `plan` says. Returns whether they had to change.
    pub(crate) async fn enact(&self, op: &Operation, plan: &Plan, service: &str) -> Result<bool> {
        let mut kept = BTreeMap::new();
        for (leg, attachment) in &self.legs {
            // Servers know a pod's own address, so it is kept when its purpose changes.
            let purposes = match leg.purpose {
                LegPurpose::Local | LegPurpose::Relay => vec![LegPurpose::Local, LegPurpose::Relay],
                purpose => vec![purpose],
            };
            let mut heirs = purposes.into_iter().map(|purpose| Leg { purpose, ..*leg });
            match heirs.find(|heir| plan.legs.contains(heir) && !self.is_outdated(leg, attachment))
            {
                Some(heir) => drop(kept.insert(heir, attachment)),
                None => router::remove_leg(op, attachment.port.id).await?,
            }
        }
        let mut has_changed = *plan != self.situation.current || kept.len() != self.legs.len();
        for (id, Attachment { port, network, .. }) in &self.interfaces {
            let (mut port, home) = (port.clone(), plan.homes.get(id).copied());
            if port.pod_id != home {
                port::unplace(op, &mut port, op.settings.copy_grace).await?;
                if let Some(home) = home {
                    port::place(op, network, &mut port, home).await?;
                }
            }
        }

        let bridge = kept.iter().find(|(leg, _)| leg.purpose == LegPurpose::Bridge);
        let mut bridge = bridge.map(|(_, leg)| (leg.network.clone(), subnets_of(leg)));
        for &leg in &plan.legs {
            let interface = leg.interface.and_then(|id| self.interfaces.get(&id));
            match (kept.get(&leg), interface) {
                (Some(own), Some(interface)) if leg.purpose != LegPurpose::StandIn => {
                    has_changed |= self.revise(op, leg, own, interface).await?;
                }
                (Some(_), _) => {}
                (None, Some(interface)) => self.add_for(op, leg, interface, service).await?,
                (None, None) => {
                    let (network, subnets) = match bridge.take() {
                        Some(bridge) => bridge,
                        None => {
                            hidden::bridge(op, service, self.router.id, &self.prefixes()).await?
                        }
                    };
                    self.add(op, leg, &network, &subnets, None).await?;
                    bridge = Some((network, subnets));
                }
            }
        }
        Ok(has_changed)
    }

    /// Whether a leg's hidden network no longer fits the router's subnets.
    fn is_outdated(&self, leg: &Leg, own: &Attachment) -> bool {
        let prefixes = self.prefixes();
        let collides = |own: IpNet| prefixes.iter().any(|&other| ipam::overlap(own, other));
        let ipv4 = |of: &Attachment| of.addresses.first().map(|(subnet, ip)| (subnet.cidr, *ip));
        match leg.purpose {
            LegPurpose::Bridge => own.addresses.iter().any(|(subnet, _)| collides(*subnet.cidr)),
            LegPurpose::StandIn => {
                leg.interface.and_then(|id| self.interfaces.get(&id)).and_then(ipv4) != ipv4(own)
            }
            LegPurpose::Local | LegPurpose::Relay => false,
        }
    }

    async fn add_for(
        &self,
        op: &Operation,
        leg: Leg,
        interface: &Attachment,
        service: &str,
    ) -> Result<()> {
        match interface.addresses.first().filter(|_| leg.purpose == LegPurpose::StandIn) {
            Some((subnet, address)) => {
                let made = hidden::stand_in(op, service, interface.port.id, *subnet.cidr).await?;
                self.add(op, leg, &made.0, &made.1, Some(*address)).await
            }
            None => self.add(op, leg, &interface.network, &subnets_of(interface), None).await,
        }
    }

    async fn add(
        &self,
        op: &Operation,
        leg: Leg,
        network: &NetworkRow,
        subnets: &[SubnetRow],
        address: Option<IpAddr>,
    ) -> Result<()> {
        let mut port = PortRow {
            role: PortRole::Leg,
            device_owner: DEVICE_OWNER.into(),
            status: "ACTIVE".into(),
            ..port_row::blank(op, network, None).await?
        };
        for subnet in subnets {
            match address {
                Some(address) => ipam::take(&op.tx, subnet, port.id, address).await?,
                None => take_any(op, &port, subnet).await?,
            }
        }
        op.tx.insert(port.clone()).await?;
        op.tx.insert(self.row(port.id, leg)).await?;
        port::place(op, network, &mut port, leg.pod).await?;
        ledger::refresh(&op.tx, ResourceType::Network, network.id).await
    }

    /// Has a leg on a tenant's network follow its purpose and its interface's subnets.
    async fn revise(
        &self,
        op: &Operation,
        leg: Leg,
        own: &Attachment,
        interface: &Attachment,
    ) -> Result<bool> {
        let mut missing = subnets_of(interface);
        missing.retain(|subnet| !own.addresses.iter().any(|(had, _)| had.id == subnet.id));
        if missing.is_empty() && self.legs.contains_key(&leg) {
            return Ok(false);
        }
        for subnet in &missing {
            take_any(op, &own.port, subnet).await?;
        }
        op.tx.save(self.row(own.port.id, leg)).await?;
        ledger::refresh(&op.tx, ResourceType::Port, own.port.id).await?;
        ledger::refresh(&op.tx, ResourceType::Network, own.network.id).await?;
        refresh::gateways(&op.tx, own.network.id, &own.network.project_id).await?;
        Ok(true)
    }

    fn row(&self, port_id: PortId, Leg { purpose, interface, .. }: Leg) -> LegRow {
        LegRow { port_id, router_id: self.router.id, purpose, interface_id: interface }
    }
}

/// The gateway addresses that a pod hands out in place of the subnets' own.
pub(crate) async fn local_gateways(
    db: &Db,
    network: NetworkId,
    pod: PodId,
    subnets: &[SubnetRow],
) -> Result<BTreeMap<SubnetId, IpAddr>> {
    let in_pod = lookup::ports_on(network).filter(ports::Column::PodId.eq(pod));
    let legs = leg::Entity::find()
        .filter(
            leg::Column::PortId
                .in_subquery(in_pod.select_only().column(ports::Column::Id).into_query()),
        )
        .filter(leg::Column::Purpose.eq(LegPurpose::Local));
    let mut gateways = BTreeMap::new();
    for leg in legs.all(db).await? {
        let Some(interface) = leg.interface_id else { continue };
        let served = ipam::of_port(db, interface).await?;
        for own in ipam::of_port(db, leg.port_id).await? {
            let gateway = subnets.iter().find(|s| s.id == own.subnet_id).and_then(|s| s.gateway_ip);
            if served.iter().any(|ip| Some(ip.address) == gateway) {
                gateways.insert(own.subnet_id, *own.address);
            }
        }
    }
    Ok(gateways)
}

async fn take_any(op: &Operation, port: &PortRow, subnet: &SubnetRow) -> Result<()> {
    if subnet.is_automatic() {
        let address = ipam::eui64(*subnet.cidr, port.mac_address);
        return ipam::take(&op.tx, subnet, port.id, address).await;
    }
    if ipam::take_highest(&op.tx, subnet, port.id).await? {
        return Ok(());
    }
    let message =
        format!("subnet {} has no address left for the router in one more pod", subnet.id);
    Err(Error::conflict("IpAddressGenerationFailure", message))
}

fn subnets_of(attachment: &Attachment) -> Vec<SubnetRow> {
    attachment.addresses.iter().map(|(subnet, _)| subnet.clone()).collect()
}
