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

/// One change to the records.
pub(crate) enum Step<'a> {
    RemoveLeg(PortId),
    /// Gives an interface another home, or none.
    Move(&'a Attachment, Option<PodId>),
    /// Adds a leg for an interface.
    AddLeg(Leg, &'a Attachment),
    /// Adds legs to the bridge network, which is made unless a leg that stays is on it.
    Bridge {
        legs: Vec<Leg>,
        beside: Option<&'a Attachment>,
    },
    /// Has a leg on a tenant's network follow its purpose, and join more subnets.
    ReviseLeg {
        leg: Leg,
        own: &'a Attachment,
        missing: Vec<SubnetRow>,
    },
}

impl Survey {
    /// What it takes to make the records say what `plan` says.
    pub(crate) fn steps_to(&self, plan: &Plan) -> Vec<Step<'_>> {
        let (mut steps, mut kept) = (Vec::new(), BTreeMap::new());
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
                None => steps.push(Step::RemoveLeg(attachment.port.id)),
            }
        }
        for (id, interface) in &self.interfaces {
            let home = plan.homes.get(id).copied();
            steps.extend((interface.port.pod_id != home).then_some(Step::Move(interface, home)));
        }
        let mut legs = Vec::new();
        for &leg in &plan.legs {
            match (kept.get(&leg), leg.interface.and_then(|id| self.interfaces.get(&id))) {
                (Some(own), Some(interface)) if leg.purpose != LegPurpose::StandIn => {
                    let mut missing = subnets_of(interface);
                    missing.retain(|it| own.addresses.iter().all(|(had, _)| had.id != it.id));
                    if !missing.is_empty() || !self.legs.contains_key(&leg) {
                        steps.push(Step::ReviseLeg { leg, own, missing });
                    }
                }
                (Some(_), _) => {}
                (None, Some(interface)) => steps.push(Step::AddLeg(leg, interface)),
                (None, None) => legs.push(leg),
            }
        }
        if !legs.is_empty() {
            let beside = kept.into_iter().find(|(leg, _)| leg.purpose == LegPurpose::Bridge);
            steps.push(Step::Bridge { legs, beside: beside.map(|(_, own)| own) });
        }
        steps
    }

    /// Hidden networks are made in the `service` project.
    pub(crate) async fn apply(
        &self,
        op: &Operation,
        steps: Vec<Step<'_>>,
        service: &str,
    ) -> Result<()> {
        for step in steps {
            match step {
                Step::RemoveLeg(port) => router::remove_leg(op, port).await?,
                Step::Move(interface, home) => move_to(op, interface, home).await?,
                Step::AddLeg(leg, interface) => self.add_for(op, leg, interface, service).await?,
                Step::Bridge { legs, beside } => self.bridge(op, legs, beside, service).await?,
                Step::ReviseLeg { leg, own, missing } => {
                    self.revise(op, leg, own, &missing).await?
                }
            }
        }
        Ok(())
    }

    async fn bridge(
        &self,
        op: &Operation,
        legs: Vec<Leg>,
        beside: Option<&Attachment>,
        service: &str,
    ) -> Result<()> {
        let (network, subnets) = match beside {
            Some(other) => (other.network.clone(), subnets_of(other)),
            None => hidden::bridge(op, service, self.router.id, &self.prefixes()).await?,
        };
        for leg in legs {
            self.add(op, leg, &network, &subnets, None).await?;
        }
        Ok(())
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

    async fn revise(
        &self,
        op: &Operation,
        leg: Leg,
        own: &Attachment,
        missing: &[SubnetRow],
    ) -> Result<()> {
        for subnet in missing {
            take_any(op, &own.port, subnet).await?;
        }
        op.tx.save(self.row(own.port.id, leg)).await?;
        ledger::refresh(&op.tx, ResourceType::Port, own.port.id).await?;
        ledger::refresh(&op.tx, ResourceType::Network, own.network.id).await?;
        refresh::gateways(&op.tx, own.network.id, &own.network.project_id).await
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

async fn move_to(op: &Operation, interface: &Attachment, home: Option<PodId>) -> Result<()> {
    let mut port = interface.port.clone();
    port::unplace(op, &mut port, op.settings.copy_grace).await?;
    match home {
        Some(home) => port::place(op, &interface.network, &mut port, home).await,
        None => Ok(()),
    }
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
    Err(Error::no_address(message))
}

fn subnets_of(attachment: &Attachment) -> Vec<SubnetRow> {
    attachment.addresses.iter().map(|(subnet, _)| subnet.clone()).collect()
}
