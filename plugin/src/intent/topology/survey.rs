//! What the records say about a router, as input for its plan.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;

use ipnet::IpNet;
use sea_orm::{ColumnTrait, EntityTrait, QueryFilter};
use trefoil_store::Db;
use trefoil_store::table::{NetworkRow, Pod, PortRow, RouterRow, SubnetRow, leg};
use trefoil_store::value::{
    LegPurpose, NetworkId, NetworkType, Origin, PodId, PortId, ResourceType, RouterId,
};

use super::plan::{Interface, Leg, Plan, Situation};
use crate::network::reservation::can_reserve;
use crate::network::{ipam, lookup, reach, scoping};
use crate::pod::zone;
use crate::{Result, ledger};

pub(crate) struct Survey {
    pub(crate) router: RouterRow,
    pub(crate) situation: Situation,
    pub(crate) interfaces: BTreeMap<PortId, Attachment>,
    pub(crate) legs: BTreeMap<Leg, Attachment>,
    pub(crate) gateway: Option<Attachment>,
    /// Whether its hub does SNAT.
    pub(crate) translates: bool,
    /// The pod that it was adopted from, which keeps it even while it is idle.
    pub(crate) anchor: Option<PodId>,
}

/// One of a router's ports, with what it is on.
#[derive(Clone)]
pub(crate) struct Attachment {
    pub(crate) port: PortRow,
    pub(crate) network: NetworkRow,
    pub(crate) addresses: Vec<(SubnetRow, IpAddr)>,
}

impl Survey {
    pub(crate) async fn take(db: &Db, router: RouterRow) -> Result<Self> {
        let pods = zone::pods(db).await?;
        let mut situation = Situation {
            hub: lookup::hub(db, &router).await?,
            asymmetric: pods
                .iter()
                .filter(|pod| pod.asymmetric_routing)
                .map(|pod| pod.id)
                .collect(),
            avoided: router.avoided_pods.iter().copied().collect(),
            extra_routes: router.routes.0.clone(),
            ..Situation::default()
        };
        let parts = ledger::all(db, ResourceType::Router, router.id).await?;
        let anchor = parts.iter().find(|it| it.origin == Origin::Adopted).map(|it| it.pod_id);
        let (mut attached, mut homes) = (BTreeMap::new(), BTreeMap::new());
        for port in lookup::interfaces_of(db, router.id).await? {
            let attachment = Attachment::read(db, port.id).await?;
            let mut interface = attachment.describe(db, &router, &pods).await?;
            interface.used.extend(anchor.filter(|pod| interface.reach.contains(pod)));
            situation.interfaces.push(interface);
            homes.extend(attachment.port.pod_id.map(|home| (port.id, home)));
            attached.insert(port.id, attachment);
        }
        let mut legs = BTreeMap::new();
        for row in leg::Entity::find().filter(leg::Column::RouterId.eq(router.id)).all(db).await? {
            let attachment = Attachment::read(db, row.port_id).await?;
            if let Some(pod) = attachment.port.pod_id {
                legs.insert(
                    Leg { purpose: row.purpose, interface: row.interface_id, pod },
                    attachment,
                );
            }
        }
        situation.current = Plan { homes, legs: legs.keys().copied().collect() };
        let gateway = match router.gateway_port_id {
            Some(port) => Some(Attachment::read(db, port).await?),
            None => None,
        };
        // With nothing to translate for, a gateway needs its pod only to choose its address.
        let is_adopted =
            gateway.as_ref().is_some_and(|own| own.network.driver == NetworkType::Adopted);
        if situation.active().next().is_none() && !is_adopted && anchor.is_none() {
            situation.hub = None;
        }
        let subnets = attached.values().chain(&gateway).flat_map(|own| &own.addresses);
        let subnets = subnets.map(|(subnet, _)| subnet).collect();
        let translates = router.enable_snat && !scoping::is_one_for_ipv4(db, subnets).await?;
        Ok(Self { router, situation, interfaces: attached, legs, gateway, translates, anchor })
    }

    /// The prefixes of its interfaces and its gateway.
    pub(crate) fn prefixes(&self) -> Vec<IpNet> {
        let attached = self.interfaces.values().chain(&self.gateway);
        attached.flat_map(|own| &own.addresses).map(|(subnet, _)| *subnet.cidr).collect()
    }

    /// The port by which a pod's part is attached to an interface's network or its stand-in.
    pub(crate) fn port_in(&self, pod: PodId, interface: PortId) -> Option<PortId> {
        let leg = |purpose| self.legs.get(&Leg { purpose, interface: Some(interface), pod });
        let at_home = self.interfaces.get(&interface).filter(|own| own.port.pod_id == Some(pod));
        at_home.or(leg(LegPurpose::Local)).or(leg(LegPurpose::StandIn)).map(|own| own.port.id)
    }
}

impl Attachment {
    pub(crate) async fn read(db: &Db, id: PortId) -> Result<Self> {
        let port = lookup::port(db, id).await?;
        let subnets = lookup::subnets_of(db, port.network_id).await?;
        let addresses = ipam::of_port(db, id).await?.into_iter().filter_map(|ip| {
            Some((subnets.iter().find(|subnet| subnet.id == ip.subnet_id)?.clone(), *ip.address))
        });
        let addresses = addresses.collect();
        Ok(Self { network: lookup::network(db, port.network_id).await?, port, addresses })
    }

    /// Its first address in the family of `like`.
    pub(crate) fn address_like(&self, like: IpAddr) -> Option<IpAddr> {
        self.addresses.iter().map(|(_, own)| *own).find(|own| own.is_ipv4() == like.is_ipv4())
    }

    async fn describe(&self, db: &Db, router: &RouterRow, pods: &[Pod]) -> Result<Interface> {
        let subnets = || self.addresses.iter().map(|(subnet, _)| subnet);
        let allowed =
            reach::of_subnet(db, &self.network, subnets().next(), pods).await?.into_iter();
        let allowed = allowed.filter(|pod| zone::covers(&router.availability_zone_hints, pod));
        let mut reach: BTreeSet<_> = allowed.map(|pod| pod.id).collect();
        // A full network cannot be expanded, since each pod needs addresses on it.
        if !can_reserve(db, self.network.id).await? {
            let copies = ledger::all(db, ResourceType::Network, self.network.id).await?;
            reach.retain(|&pod| copies.iter().any(|copy| copy.pod_id == pod));
        }
        let mut used = lookup::pods_using(db, self.network.id).await?;
        used.retain(|pod| self.network.driver != NetworkType::Routed || reach.contains(pod));
        Ok(Interface {
            id: self.port.id,
            prefixes: subnets().map(|subnet| *subnet.cidr).collect(),
            reach,
            used,
            expands: !matches!(self.network.driver, NetworkType::Vlan | NetworkType::Routed),
            is_transit: lookup::routers_on(db, self.network.id).await?.len() > 1,
            advertises: subnets().any(|subnet| subnet.ipv6_address_mode.is_some()),
        })
    }
}

/// The port and the subnet through which a router's part in `pod` serves an address on `network`:
/// the address's own, or its stand-in.
pub(crate) async fn subnet_serving(
    db: &Db,
    router: RouterId,
    pod: PodId,
    (network, address): (NetworkId, IpAddr),
) -> Result<Option<(PortId, SubnetRow)>> {
    let mut interfaces = lookup::interfaces_on(db, network).await?;
    interfaces.retain(|interface| interface.device_id == router.to_string());
    let mut ports: Vec<_> = interfaces.iter().map(|interface| interface.id).collect();
    let legs = leg::Entity::find()
        .filter(leg::Column::InterfaceId.is_in(ports.clone()))
        .filter(leg::Column::Purpose.is_in([LegPurpose::Local, LegPurpose::StandIn]));
    ports.extend(legs.all(db).await?.iter().map(|leg| leg.port_id));
    for id in ports {
        let Attachment { port, addresses, .. } = Attachment::read(db, id).await?;
        let mut subnets = addresses.into_iter().map(|(subnet, _)| subnet);
        if port.pod_id == Some(pod)
            && let Some(subnet) = subnets.find(|subnet| subnet.cidr.contains(&address))
        {
            return Ok(Some((id, subnet)));
        }
    }
    Ok(None)
}
