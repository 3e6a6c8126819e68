//! The networks that routers need. They belong to the service project, which keeps them out of
//! tenants' sight, quotas and reach, at the top and in the pods.

use std::net::Ipv6Addr;
use std::sync::Arc;

use ipnet::IpNet;
use trefoil_store::table::{NetworkRow, SubnetRow};
use trefoil_store::value::{NetworkType, PortId, RouterId};

use crate::network::driver::{Provider, driver};
use crate::network::ipam;
use crate::network::networks::{NetworkChange, NewNetwork};
use crate::network::subnet::{NewSubnet, SubnetChange};
use crate::network::view::{Network, Subnet};
use crate::{Caller, Error, Managed, Operation, Result, Settings};

/// Shared address space (RFC 6598) and, should a tenant use all of that, the benchmarking range.
const BRIDGE_POOLS: [&str; 2] = ["100.64.0.0/10", "198.18.0.0/15"];
const BRIDGE_LENGTH: u8 = 24;

/// The network that joins a router's parts. Each router has its own, so their prefixes may repeat.
pub(super) async fn bridge(
    op: &Operation,
    project_id: &str,
    router: RouterId,
    in_use: &[IpNet],
) -> Result<(NetworkRow, Vec<SubnetRow>)> {
    let ipv4 = free_prefix(in_use).ok_or_else(|| {
        let pools = BRIDGE_POOLS.join(" and ");
        Error::conflict("BridgeNetworkOverlap", format!("the router's subnets cover {pools}"))
    })?;
    let unique_local = 0xfd << 120 | u128::from(rand::random::<u64>() >> 8) << 64;
    let ipv6 = IpNet::new_assert(Ipv6Addr::from_bits(unique_local).into(), 64);
    let kind = Some(op.settings.tenant_network_type).filter(|&kind| driver(kind).spans_pods());
    let kind = kind.unwrap_or(NetworkType::MixedVlanVxlan);
    let name = format!("trefoil-bridge-{router}");
    create(op, project_id, name, kind, &[ipv4, ipv6]).await
}

/// An empty network with the prefix of a subnet that is routed in another pod than the hub.
pub(super) async fn stand_in(
    op: &Operation,
    project_id: &str,
    interface: PortId,
    prefix: IpNet,
) -> Result<(NetworkRow, Vec<SubnetRow>)> {
    let name = format!("trefoil-stand-in-{interface}");
    create(op, project_id, name, NetworkType::Local, &[prefix]).await
}

async fn create(
    op: &Operation,
    project_id: &str,
    name: String,
    kind: NetworkType,
    prefixes: &[IpNet],
) -> Result<(NetworkRow, Vec<SubnetRow>)> {
    let unlimited = Settings { quotas: Default::default(), ..Settings::clone(&op.settings) };
    let op =
        Operation { tx: op.tx.clone(), caller: Caller::system(), settings: Arc::new(unlimited) };
    // It carries the packets of any network.
    let mtu = driver(kind).max_mtu(&op.settings);
    let new = NewNetwork {
        project_id: Some(project_id.into()),
        provider: Provider { network_type: Some(kind.to_string()), ..Provider::default() },
        attributes: NetworkChange { name: Some(name), mtu, ..NetworkChange::default() },
        ..NewNetwork::default()
    };
    let network = Network::insert(&op, &new).await?;
    let mut rows = Vec::new();
    for &cidr in prefixes {
        let new = NewSubnet {
            project_id: Some(project_id.into()),
            cidr: Some(cidr),
            attributes: SubnetChange {
                gateway_ip: Some(None),
                enable_dhcp: Some(false),
                ..SubnetChange::default()
            },
            ..NewSubnet::on(network.id, ipam::version(cidr.addr()))
        };
        rows.push(Subnet::insert(&op, &new).await?);
    }
    Ok((network, rows))
}

fn free_prefix(in_use: &[IpNet]) -> Option<IpNet> {
    let pools = BRIDGE_POOLS.iter().filter_map(|pool| pool.parse::<IpNet>().ok());
    let mut prefixes = pools.flat_map(|pool| pool.subnets(BRIDGE_LENGTH)).flatten();
    prefixes.find(|&prefix| !in_use.iter().any(|&other| ipam::overlap(prefix, other)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_bridge_keeps_clear_of_the_routers_subnets() {
        let free = |in_use: &[&str]| {
            let in_use: Vec<_> = in_use.iter().map(|prefix| prefix.parse().unwrap()).collect();
            free_prefix(&in_use).map(|prefix| prefix.to_string())
        };
        assert_eq!(free(&["10.0.0.0/8", "100.64.0.128/25"]).unwrap(), "100.64.1.0/24");
        assert_eq!(free(&["100.0.0.0/8"]).unwrap(), "198.18.0.0/24");
        assert_eq!(free(&["100.0.0.0/8", "198.0.0.0/8"]), None);
    }
}
