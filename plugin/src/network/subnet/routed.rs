//! Subnets on segments: Neutron's rules for them, and the host routes between them.

use ipnet::IpNet;
use trefoil_store::table::{NetworkRow, SubnetRow};
use trefoil_store::value::{HostRoute, SegmentId};

use super::rules;
use crate::network::view::Segment;
use crate::network::{ipam, lookup, port, supply};
use crate::pod::zone;
use crate::resource::{complete, find};
use crate::{Caller, Error, Operation, Record, Result};

/// Checks that a subnet may be on its segment, or on none, beside the network's `others`.
pub(super) async fn check_segment(
    op: &Operation,
    network: &NetworkRow,
    row: &SubnetRow,
    others: &[SubnetRow],
) -> Result<()> {
    if let Some(id) = row.segment_id {
        op.caller.require_admin("put a subnet on a segment")?;
        let segment = find::<Segment>(op.db(), &op.caller, id).await?;
        if segment.network_id != network.id {
            let message = format!("Segment {id} is not on the subnet's network, {}.", network.id);
            return Err(Error::invalid("NetworkIdsDontMatch", message));
        }
        if !segment.declared {
            let message = format!(
                "Segment {id} is one pod's part of a stretched network, and cannot have subnets."
            );
            return Err(Error::invalid("SubnetCantAssociateToDynamicSegment", message));
        }
        check_hosts(op, network, complete(op.db(), &op.caller, segment).await?).await?;
    }
    if others.iter().any(|other| other.segment_id.is_some() != row.segment_id.is_some()) {
        return Err(not_all_on_segments(network));
    }
    Ok(())
}

/// Puts an existing subnet on a segment, which makes its network a routed one.
pub(super) async fn associate(
    op: &Operation,
    network: &NetworkRow,
    row: &mut SubnetRow,
    segment: Option<SegmentId>,
) -> Result<()> {
    op.caller.require_admin("put a subnet on a segment")?;
    if segment == row.segment_id {
        return Ok(());
    }
    if lookup::subnets_of(op.db(), network.id).await?.len() > 1 {
        return Err(not_all_on_segments(network));
    }
    if row.segment_id.is_some() {
        let message = "A subnet that is on a segment stays on it.";
        return Err(Error::invalid("SubnetSegmentAssociationChangeNotAllowed", message));
    }
    if lookup::declared_segments(op.db(), network.id).await?.len() > 1 {
        let message = format!(
            "Network {} has several segments, so an existing subnet cannot be put on one.",
            network.id
        );
        return Err(Error::invalid("NoUpdateSubnetWhenMultipleSegmentsOnNetwork", message));
    }
    row.segment_id = segment;
    check_segment(op, network, row, &[]).await?;
    op.tx.save(row.clone()).await?;
    for mut port in lookup::ports_on(network.id).all(op.db()).await? {
        port::keep_with_addresses(op, network, &mut port).await?;
    }
    Ok(())
}

/// A port's address is what keeps it on its segment, and a boot under way may need this subnet.
pub(super) async fn check_removal(op: &Operation, row: &SubnetRow) -> Result<()> {
    let Some(id) = row.segment_id else { return Ok(()) };
    let in_use = |cause: String| {
        Err(Error::conflict("SubnetInUse", format!("Subnet {} is in use: {cause}.", row.id)))
    };
    let pod = find::<Segment>(op.db(), &Caller::system(), id).await?.pod_id;
    if supply::open_claims(op.db(), row.network_id, pod).await? > 0 {
        return in_use("a server that is starting may get an address on it".into());
    }
    for held in ipam::of_subnet(op.db(), row.id).await?.into_iter().filter(|_| row.is_automatic()) {
        if ipam::of_port(op.db(), held.port_id).await?.len() == 1
            && lookup::port(op.db(), held.port_id).await?.is_tenants()
        {
            return in_use(format!("port {} has no other address", held.port_id));
        }
    }
    Ok(())
}

/// Routes through the subnet's own gateway to the other segments, unless a route covers them.
pub(super) fn add_routes(row: &mut SubnetRow, subnets: &[SubnetRow]) {
    let Some(gateway) = row.gateway_ip.filter(|_| row.segment_id.is_some()) else { return };
    for destination in peers(row, subnets) {
        if !row.host_routes.iter().any(|route| route.destination.contains(&destination)) {
            row.host_routes.0.push(HostRoute { destination, nexthop: *gateway });
        }
    }
}

/// Drops what [`add_routes`] would have added for `subnets` while the subnet was `old`.
pub(super) fn drop_routes(row: &mut SubnetRow, old: &SubnetRow, subnets: &[SubnetRow]) {
    let (peers, gateway) = (peers(old, subnets), old.gateway_ip.map(|ip| *ip));
    let is_added = |it: &HostRoute| Some(it.nexthop) == gateway && peers.contains(&it.destination);
    row.host_routes.0.retain(|route| !is_added(route));
}

/// Brings the other subnets' routes up to date, now that `changed` has come or gone.
pub(super) async fn reroute_others(op: &Operation, changed: &SubnetRow) -> Result<()> {
    if changed.segment_id.is_none() {
        return Ok(());
    }
    let subnets = lookup::subnets_of(op.db(), changed.network_id).await?;
    let has_gone = subnets.iter().all(|subnet| subnet.id != changed.id);
    for old in &subnets {
        let mut row = old.clone();
        if has_gone {
            drop_routes(&mut row, old, std::slice::from_ref(changed));
        }
        add_routes(&mut row, &subnets);
        if row != *old {
            rules::check(&op.settings, &row, Some(old))?;
            row.touch(op.tx.now());
            op.tx.save(row).await?;
        }
    }
    Ok(())
}

fn peers(row: &SubnetRow, subnets: &[SubnetRow]) -> Vec<IpNet> {
    let is_peer =
        |it: &&SubnetRow| it.segment_id != row.segment_id && it.ip_version == row.ip_version;
    subnets.iter().filter(is_peer).map(|peer| *peer.cidr).collect()
}

/// A pod binds no port on a host that has the network on two physical networks.
async fn check_hosts(op: &Operation, network: &NetworkRow, own: Segment) -> Result<()> {
    let siblings = lookup::segments_in_pod(op.db(), network, own.row.pod_id).await?;
    let is_elsewhere = |id| {
        siblings.iter().any(|it| it.id == id && it.physical_network != own.row.physical_network)
    };
    for other in supply::supplies(op.db(), network).await? {
        if is_elsewhere(other.segment)
            && let Some(shared) = own.hosts.iter().find(|it| other.hosts.contains(&it.host))
        {
            let pod = zone::pod(op.db(), own.row.pod_id).await?.region_name;
            let message = format!(
                "Host {} in pod {pod} also reaches segment {}, on another physical network. A \
                 host's segments of one network must share their physical network.",
                shared.host, other.segment
            );
            return Err(Error::conflict("HostConnectedToMultipleSegments", message));
        }
    }
    Ok(())
}

fn not_all_on_segments(network: &NetworkRow) -> Error {
    let message =
        format!("Either all subnets of network {} are on segments, or none is.", network.id);
    Error::invalid("SubnetsNotAllAssociatedWithSegments", message)
}
