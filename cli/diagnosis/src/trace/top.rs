//! What the top has recorded of two ends, and of the routers that their packets could meet.

use std::collections::BTreeSet;
use std::fmt::Display;
use std::net::IpAddr;

use sea_orm::{ColumnTrait, EntityTrait, QueryFilter};
use trefoil_plugin::compute::server;
use trefoil_plugin::network::view::{FixedIp, Port, SecurityGroup};
use trefoil_plugin::pod::zone;
use trefoil_plugin::{Caller, Resource, Result};
use trefoil_store::Db;
use trefoil_store::job::Job;
use trefoil_store::table::compute::Server;
use trefoil_store::table::{
    AddressGroupRow, JobRecord, NetworkRow, Pod, PodCopy, PortRow, RouterRow, SubnetRow,
    address_group, copy, ip_allocation, job, leg, network, port, router, security_group, subnet,
};
use trefoil_store::value::{
    GroupId, LegPurpose, NetworkId, PodId, PortRole, ResourceType, RouterId, Text,
};

use super::names::{Named, label};

pub(super) struct Top {
    pub(super) from: Party,
    pub(super) to: Party,
    pub(super) routers: Vec<Router>,
    /// Next hops that some port has which is no router's interface.
    pub(super) other_hops: BTreeSet<Hop>,
    pub(super) groups: Vec<SecurityGroup>,
    pub(super) address_groups: Vec<AddressGroupRow>,
    pub(super) copies: Vec<PodCopy>,
    failing: Vec<JobRecord>,
}

pub(super) type Hop = (NetworkId, IpAddr);

/// A port, or a server with any number of them.
pub(super) struct Party {
    pub(super) label: String,
    pub(super) nics: Vec<Nic>,
}

/// A port with its surroundings.
pub(super) struct Nic {
    pub(super) port: PortRow,
    pub(super) network: NetworkRow,
    pub(super) addresses: Vec<(IpAddr, SubnetRow)>,
    pub(super) groups: Vec<GroupId>,
    pub(super) pod: Option<Pod>,
    pub(super) server: Option<Server>,
    /// Set if it is one of a router's legs.
    pub(super) purpose: Option<LegPurpose>,
}

#[derive(derive_more::Display)]
#[display("{}", label("router", &row.name, row.id))]
pub(super) struct Router {
    pub(super) row: RouterRow,
    /// Its interfaces and its legs.
    pub(super) nics: Vec<Nic>,
}

/// The address of a party that is traced.
#[derive(Clone, Copy, derive_more::Display)]
#[display("{label} ({ip})")]
pub(super) struct End<'a> {
    pub(super) label: &'a str,
    pub(super) nic: &'a Nic,
    pub(super) ip: IpAddr,
    pub(super) subnet: &'a SubnetRow,
}

impl Top {
    pub(super) async fn read(db: &Db, from: Named, to: Named) -> Result<Self> {
        let pods = zone::pods(db).await?;
        let mut top = Self {
            from: Party { label: from.label, nics: nics(db, &pods, from.ports).await? },
            to: Party { label: to.label, nics: nics(db, &pods, to.ports).await? },
            routers: Vec::new(),
            other_hops: BTreeSet::new(),
            groups: Vec::new(),
            address_groups: Vec::new(),
            copies: Vec::new(),
            failing: Vec::new(),
        };
        top.read_routers(db, &pods).await?;

        let ids: Vec<_> = top.parties_nics().flat_map(|nic| nic.groups.clone()).collect();
        let groups = security_group::Entity::find().filter(security_group::Column::Id.is_in(ids));
        top.groups = SecurityGroup::load(db, &Caller::system(), groups.all(db).await?).await?;

        let rules = top.groups.iter().flat_map(|group| &group.rules);
        let named =
            address_group::Column::Id.is_in(rules.filter_map(|it| it.remote_address_group_id));
        top.address_groups = address_group::Entity::find().filter(named).all(db).await?;

        let ids = top.ids();
        let ids = Vec::from_iter(
            ids.into_iter().chain(top.address_groups.iter().map(|it| it.id.to_string())),
        );
        let copies = copy::Entity::find().filter(copy::Column::TopId.is_in(ids.clone()));
        top.copies = copies.all(db).await?;
        let jobs = job::Entity::find().filter(job::Column::ResourceId.is_in(ids));
        top.failing = jobs.filter(job::Column::Failures.gt(0)).all(db).await?;
        Ok(top)
    }

    /// The pod's id for its copy.
    pub(super) fn copy_of(&self, kind: ResourceType, id: impl Display, pod: PodId) -> Option<&str> {
        let id = id.to_string();
        let is_it =
            |it: &&PodCopy| (it.resource_type, it.pod_id, it.top_id.as_str()) == (kind, pod, &id);
        self.copies.iter().find(is_it)?.bottom_id.as_deref()
    }

    /// The pod's ids for the address groups that the parties' rules may name there.
    pub(super) fn address_groups_in(&self, pod: PodId) -> impl Iterator<Item = &str> {
        let kinds = [ResourceType::AddressGroup, ResourceType::GroupMembers];
        let own = self
            .copies
            .iter()
            .filter(move |it| it.pod_id == pod && kinds.contains(&it.resource_type));
        own.filter_map(|it| it.bottom_id.as_deref())
    }

    pub(super) fn failure_of(&self, job: Job) -> Option<&JobRecord> {
        self.failing.iter().find(|record| record.job() == job)
    }

    /// The interface or leg that has this address.
    pub(super) fn router_at(&self, (network, ip): Hop) -> Option<(&Router, &Nic)> {
        let has_it = |nic: &&Nic| {
            nic.network.id == network && nic.addresses.iter().any(|(own, _)| *own == ip)
        };
        self.routers.iter().find_map(|router| Some((router, router.nics.iter().find(has_it)?)))
    }

    /// Follows next hops, since a shared network may have any number of other routers.
    async fn read_routers(&mut self, db: &Db, pods: &[Pod]) -> Result<()> {
        let mut hops = Vec::new();
        for (_, subnet) in self.parties_nics().flat_map(|nic| &nic.addresses) {
            hops.extend(subnet.gateway_ip.map(|ip| (subnet.network_id, *ip)));
            hops.extend(subnet.host_routes.iter().map(|route| (subnet.network_id, route.nexthop)));
        }
        while let Some(hop) = hops.pop() {
            let Some(holder) = holder_of(db, hop).await? else { continue };
            let id = holder.device_id.parse::<RouterId>().ok();
            let Some(id) = id.filter(|_| holder.role == PortRole::Interface) else {
                self.other_hops.insert(hop);
                continue;
            };
            if self.routers.iter().all(|known| known.row.id != id)
                && let Some(router) = Router::read(db, pods, id).await?
            {
                for route in router.row.routes.iter() {
                    let exit = router.interfaces().find(|nic| nic.reach(route.nexthop).is_some());
                    hops.extend(exit.map(|nic| (nic.network.id, route.nexthop)));
                }
                self.routers.push(router);
            }
        }
        Ok(())
    }

    fn parties_nics(&self) -> impl Iterator<Item = &Nic> {
        self.from.nics.iter().chain(&self.to.nics)
    }

    fn ids(&self) -> BTreeSet<String> {
        let mut ids: BTreeSet<_> = self.routers.iter().map(|it| it.row.id.to_string()).collect();
        for nic in self.parties_nics().chain(self.routers.iter().flat_map(|it| &it.nics)) {
            ids.extend([nic.port.id.to_string(), nic.network.id.to_string()]);
            ids.extend(nic.addresses.iter().map(|(_, subnet)| subnet.id.to_string()));
            ids.extend(nic.groups.iter().map(ToString::to_string));
            ids.extend(nic.port.trunk_id.map(|trunk| trunk.to_string()));
            ids.extend(nic.server.as_ref().map(|server| server.id.to_string()));
        }
        ids
    }
}

impl Router {
    async fn read(db: &Db, pods: &[Pod], id: RouterId) -> Result<Option<Self>> {
        let Some(row) = router::Entity::find_by_id(id).one(db).await? else { return Ok(None) };
        let legs = leg::Entity::find().filter(leg::Column::RouterId.eq(id)).all(db).await?;
        let interfaces = port::Entity::find().filter(port::Column::DeviceId.eq(id));
        let mut ports =
            interfaces.filter(port::Column::Role.eq(PortRole::Interface)).all(db).await?;
        let ids: Vec<_> = legs.iter().map(|leg| leg.port_id).collect();
        ports.extend(port::Entity::find().filter(port::Column::Id.is_in(ids)).all(db).await?);
        let mut nics = nics(db, pods, ports).await?;
        for nic in &mut nics {
            nic.purpose = legs.iter().find(|leg| leg.port_id == nic.port.id).map(|leg| leg.purpose);
        }
        Ok(Some(Self { row, nics }))
    }

    pub(super) fn interfaces(&self) -> impl Iterator<Item = &Nic> {
        self.nics.iter().filter(|nic| nic.purpose.is_none())
    }

    /// The top id of the router in a pod that has this port. A relay goes by its one port's.
    pub(super) fn part_with(&self, nic: &Nic) -> String {
        match nic.purpose {
            Some(LegPurpose::Relay) => nic.port.id.to_string(),
            _ => self.row.id.to_string(),
        }
    }
}

impl Nic {
    /// The length of the prefix by which `ip` is on its link, if it is.
    pub(super) fn reach(&self, ip: IpAddr) -> Option<u8> {
        let prefixes = self.addresses.iter().map(|(_, subnet)| *subnet.cidr);
        prefixes.filter(|prefix| prefix.contains(&ip)).map(|prefix| prefix.prefix_len()).max()
    }

    pub(super) fn network_label(&self) -> String {
        label("network", &self.network.name, self.network.id)
    }
}

async fn holder_of(db: &Db, (network, ip): Hop) -> Result<Option<PortRow>> {
    let held = ip_allocation::Entity::find()
        .filter(ip_allocation::Column::NetworkId.eq(network))
        .filter(ip_allocation::Column::Address.eq(Text(ip)))
        .filter(ip_allocation::Column::Released.eq(false));
    let Some(held) = held.one(db).await? else { return Ok(None) };
    Ok(port::Entity::find_by_id(held.port_id).one(db).await?)
}

/// Leaves out what is deleted between the reads.
async fn nics(db: &Db, pods: &[Pod], ports: Vec<PortRow>) -> Result<Vec<Nic>> {
    let mut nics = Vec::new();
    let ports = Port::load(db, &Caller::system(), ports).await?;
    for Port { row: port, fixed_ips, security_groups: groups, .. } in ports {
        let network = network::Entity::find_by_id(port.network_id).one(db).await?;
        let Some(network) = network else { continue };
        let mut addresses = Vec::new();
        for FixedIp { subnet_id, ip_address } in fixed_ips {
            let subnet = subnet::Entity::find_by_id(subnet_id).one(db).await?;
            addresses.extend(subnet.map(|subnet| (ip_address, subnet)));
        }
        let server = match port.boot_id {
            Some(id) => server::get(db, id).await?,
            None => None,
        };
        let pod = pods.iter().find(|pod| Some(pod.id) == port.pod_id).cloned();
        nics.push(Nic { port, network, addresses, groups, pod, server, purpose: None });
    }
    Ok(nics)
}
