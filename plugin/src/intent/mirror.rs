//! External networks that a pod had before the top did. The pod stays in charge of them: the top
//! mirrors their subnets, changes nothing, and leaves them in place when it lets go.

use std::net::IpAddr;

use ipnet::IpNet;
use sea_orm::EntityTrait;
use trefoil_store::table::{NetworkRow, PodCopy, SubnetRow, network};
use trefoil_store::value::{
    Grant, HostRoute, IpRange, Ipv6Mode, Json, NetworkId, NetworkType, Origin, PodId, Presence,
    ResourceType, SubnetId, Text,
};

use crate::ledger::{self, Key};
use crate::network::port::addresses;
use crate::network::{grants, ipam, lookup};
use crate::{Error, Operation, Record, Result, resource};

/// A subnet of the pod's own.
#[derive(Clone, Debug)]
pub struct PodSubnet {
    pub id: String,
    pub name: String,
    pub cidr: IpNet,
    pub gateway_ip: Option<IpAddr>,
    pub enable_dhcp: bool,
    pub allocation_pools: Vec<IpRange>,
    pub dns_nameservers: Vec<IpAddr>,
    pub host_routes: Vec<HostRoute>,
    pub ipv6_ra_mode: Option<Ipv6Mode>,
    pub ipv6_address_mode: Option<Ipv6Mode>,
}

/// Makes the pod's network `bottom_id` stand for a new external network.
pub async fn adopt(
    op: &Operation,
    id: NetworkId,
    copy: &PodCopy,
    bottom_id: &str,
    is_shared: bool,
) -> Result<()> {
    op.tx.lock(id).await?;
    op.tx.lock(bottom_id).await?;
    let network = lookup::network(op.db(), id).await?;
    if !ledger::by_bottom_ids(op.db(), copy.pod_id, &[bottom_id.into()]).await?.is_empty() {
        return Err(Error::conflict("NetworkInUse", "another network has adopted the pod's"));
    }
    if !lookup::subnets_of(op.db(), id).await?.is_empty()
        || lookup::ports_on(id).one(op.db()).await?.is_some()
    {
        return Err(Error::conflict("NetworkInUse", "only an empty network can adopt a pod's"));
    }
    let grants = grants::of(op.db(), id).await?;
    if !is_shared && grants.iter().any(|(action, _)| *action == Grant::Shared) {
        return Err(Error::invalid_input("the pod does not share the network to be adopted"));
    }
    op.tx.save(NetworkRow { driver: NetworkType::Adopted, ..network.clone() }).await?;
    enter(op, Key::from(copy), &network.project_id, id, bottom_id).await
}

async fn enter(
    op: &Operation,
    key: Key,
    owner: &str,
    id: NetworkId,
    bottom_id: &str,
) -> Result<()> {
    let copy = ledger::ensure(&op.tx, key, owner, Some(id)).await?;
    let (bottom_id, presence) = (Some(bottom_id.into()), Presence::Present);
    Ok(op.tx.save(PodCopy { bottom_id, presence, origin: Origin::Mirrored, ..copy }).await?)
}

/// Makes the top's view of an adopted network equal to the pod's.
pub async fn mirror_adopted(
    op: &Operation,
    id: NetworkId,
    pod: PodId,
    mtu: i64,
    subnets: &[PodSubnet],
) -> Result<()> {
    op.tx.lock(id).await?;
    let Some(mut network) = network::Entity::find_by_id(id).one(op.db()).await? else {
        return Ok(());
    };
    let mut known = lookup::subnets_of(op.db(), id).await?;
    let copies = ledger::within(id, pod, &[ResourceType::Subnet]).all(op.db()).await?;
    let copy_of = |row: &SubnetRow| copies.iter().find(|c| c.top_id == row.id.into());
    for seen in subnets {
        let is_it =
            |row: &SubnetRow| copy_of(row).is_some_and(|c| c.bottom_id.as_ref() == Some(&seen.id));
        let old = known.iter().position(is_it).map(|index| known.remove(index));
        mirror_subnet(op, &network, pod, seen, old).await?;
    }
    for gone in known {
        // A pod takes automatic addresses from its ports as their subnet goes.
        for held in ipam::of_subnet(op.db(), gone.id).await? {
            let holder = lookup::port(op.db(), held.port_id).await?;
            if holder.is_tenants() {
                addresses::withdraw_address(op, holder, held).await?;
            }
        }
        if ipam::of_subnet(op.db(), gone.id).await?.is_empty() {
            if let Some(copy) = copy_of(&gone) {
                super::record_removal(op, copy, false).await?;
            }
            resource::clear_tags(&op.tx, gone.uuid()).await?;
            op.tx.delete(gone).await?;
        }
    }
    if network.mtu != mtu {
        network.mtu = mtu;
        network.touch(op.tx.now());
        op.tx.save(network).await?;
    }
    Ok(())
}

async fn mirror_subnet(
    op: &Operation,
    network: &NetworkRow,
    pod: PodId,
    seen: &PodSubnet,
    old: Option<SubnetRow>,
) -> Result<()> {
    let now = op.tx.now();
    // A network that has the pod's id has subnets with the pod's too.
    let own = Key::new(ResourceType::Network, network.id, pod).bottom_id(op.db()).await?;
    let new_id = seen.id.parse().ok().filter(|_| own == Some(network.id.to_string()));
    let new_id = new_id.unwrap_or_else(SubnetId::random);
    let mut row = SubnetRow {
        id: old.as_ref().map_or(new_id, |old| old.id),
        project_id: old.as_ref().map_or(&network.project_id, |old| &old.project_id).clone(),
        name: seen.name.clone(),
        network_id: network.id,
        segment_id: None,
        ip_version: ipam::version(seen.cidr.addr()),
        cidr: Text(seen.cidr),
        gateway_ip: seen.gateway_ip.map(Text),
        enable_dhcp: seen.enable_dhcp,
        allocation_pools: Json(seen.allocation_pools.clone()),
        dns_nameservers: Json(seen.dns_nameservers.clone()),
        host_routes: Json(seen.host_routes.clone()),
        ipv6_ra_mode: seen.ipv6_ra_mode,
        ipv6_address_mode: seen.ipv6_address_mode,
        subnetpool_id: None,
        last_allocated: None,
        description: old.as_ref().map(|old| old.description.clone()).unwrap_or_default(),
        revision: old.as_ref().map_or(0, |old| old.revision),
        created_at: old.as_ref().map_or(now, |old| old.created_at),
        updated_at: old.as_ref().map_or(now, |old| old.updated_at),
    };
    match old {
        Some(old) if old == row => Ok(()),
        Some(_) => {
            row.touch(now);
            Ok(op.tx.save(row).await?)
        }
        None => {
            let key = Key::new(ResourceType::Subnet, row.id, pod);
            enter(op, key, &row.project_id, network.id, &seen.id).await?;
            op.tx.insert(row.clone()).await?;
            if row.is_automatic() {
                addresses::give_automatic_addresses(op, &row).await?;
            }
            Ok(())
        }
    }
}
