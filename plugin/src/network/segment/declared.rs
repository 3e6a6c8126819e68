//! Declaring and withdrawing segments. A pod holds a copy of the network for as long as it has one.

use sea_orm::{ColumnTrait, EntityTrait, QueryFilter};
use trefoil_store::Db;
use trefoil_store::table::segment::{Column, Entity};
use trefoil_store::table::{NetworkRow, Pod, Segment as SegmentRow, port, segment_host};
use trefoil_store::value::{NetworkType, ResourceType, SegmentId, VlanRange};

use super::SegmentChange;
use crate::network::driver::Provider;
use crate::network::{lookup, presence, segmentation, subnet};
use crate::pod::zone;
use crate::{Error, Operation, Result, ledger};

const MAX_PHYSNET_LENGTH: usize = 64;

/// Adds the pod to a physical network that names none, given the pods that have it.
pub fn qualify(physnet: &str, candidates: &[Pod]) -> Result<String> {
    let qualified = |pod: &Pod| format!("{physnet}#{}", pod.id);
    match candidates {
        [pod] => Ok(qualified(pod)),
        [] => Err(Error::invalid_input(format!("no pod has physical network '{physnet}'"))),
        _ => {
            let choice = |pod| format!("{} ({})", qualified(pod), pod.region_name);
            let choices: Vec<_> = candidates.iter().map(choice).collect();
            Err(Error::invalid_input(format!(
                "several pods have physical network '{physnet}', so name one of {}",
                choices.join(", ")
            )))
        }
    }
}

/// A network of a tenant type can still become a routed one while nothing is on it.
pub(super) async fn make_routed(op: &Operation, network: &mut NetworkRow) -> Result<()> {
    let (db, id) = (op.db(), network.id);
    let cause = match network.driver {
        NetworkType::Routed => return Ok(()),
        _ if network.external || network.home_pod_id.is_some() => "it is external",
        NetworkType::Vlan => {
            "it is one VLAN in all pods; create it on <physical network>#<pod id> instead"
        }
        _ if !lookup::subnets_of(db, id).await?.is_empty()
            || lookup::ports_on(id).one(db).await?.is_some()
            || !ledger::all(db, ResourceType::Network, id).await?.is_empty() =>
        {
            "it is in use as a stretched or local network"
        }
        _ => {
            // It keeps its type's name and its number, in case the pod refuses the segment.
            network.driver = NetworkType::Routed;
            return Ok(());
        }
    };
    Err(Error::invalid_input(format!("network {id} cannot be given segments: {cause}")))
}

/// Adds a segment to a network, which must be locked. Its pod has the last word on it.
pub(crate) async fn declare(
    op: &Operation,
    network: &NetworkRow,
    provider: &Provider,
    attributes: &SegmentChange,
) -> Result<SegmentRow> {
    let (physnet, pod) = locate(op, network, provider).await?;
    let network_type = check_type(provider)?;
    let others = lookup::declared_segments(op.db(), network.id).await?;
    // Segments that one request declares keep their order.
    let after_others =
        others.last().map(|last| last.created_at + std::time::Duration::from_millis(1));
    let row = SegmentRow {
        id: SegmentId::random(),
        network_id: network.id,
        pod_id: pod.id,
        declared: true,
        name: attributes.name.clone().flatten(),
        network_type: network_type.into(),
        physical_network: format!("{physnet}#{}", pod.id),
        segmentation_id: provider.segmentation_id.map(i64::from),
        description: attributes.description.clone().unwrap_or_default(),
        revision: 0,
        created_at: after_others.map_or(op.tx.now(), |after| after.max(op.tx.now())),
        updated_at: op.tx.now(),
    };
    check_beside_others(op.db(), &row, &pod).await?;
    if let Some(tag) = provider.segmentation_id {
        segmentation::hold_vlan(op, network.id, physnet, tag).await?;
    }
    op.tx.insert(row.clone()).await?;
    presence::want_network(op, network, pod.id).await?;
    ledger::refresh_in(&op.tx, ResourceType::Network, network.id, pod.id).await?;
    Ok(row)
}

pub(super) async fn withdraw(op: &Operation, row: SegmentRow) -> Result<()> {
    let (db, mut network) = (op.db(), lookup::network(op.db(), row.network_id).await?);
    let in_use = |cause: String| {
        let message = format!("Segment {} cannot be deleted: {cause}.", row.id);
        Err(Error::conflict("SegmentInUse", message))
    };
    let subnets = lookup::subnets_of(db, network.id).await?;
    if let Some(subnet) = subnets.iter().find(|subnet| subnet.segment_id == Some(row.id)) {
        return in_use(format!("subnet {} is on it", subnet.id));
    }
    let is_last = lookup::segments_in_pod(db, &network, row.pod_id).await?.len() == 1;
    let is_routed = subnets.iter().any(|subnet| subnet.segment_id.is_some());
    let mut bound = lookup::ports_on(network.id).filter(port::Column::PodId.eq(row.pod_id));
    if !is_last {
        let hosts = segment_host::Entity::find().filter(segment_host::Column::SegmentId.eq(row.id));
        let hosts = hosts.all(db).await?.into_iter().map(|reached| reached.host);
        // On a routed network a port is bound to the segment of its subnets, which is another.
        bound = bound.filter(port::Column::Host.is_in(hosts.filter(|_| !is_routed)));
    }
    if let Some(port) = bound.one(db).await? {
        return in_use(format!("port {} is bound to it", port.id));
    }

    let pod = row.pod_id;
    op.tx.delete(row).await?;
    ledger::refresh_in(&op.tx, ResourceType::Network, network.id, pod).await?;
    presence::release_network(op, &network, pod, std::time::Duration::ZERO).await?;
    let copies = ledger::all(db, ResourceType::Network, network.id).await?;
    if lookup::declared_segments(db, network.id).await?.is_empty()
        && copies.iter().all(|it| it.bottom_id.is_none())
    {
        // No pod has ever had it as a routed network, so it is again what it was created as.
        network.driver = network.network_type.parse().unwrap_or(network.driver);
    }
    subnet::revise_network(op, network).await
}

async fn locate<'a>(
    op: &Operation,
    network: &NetworkRow,
    provider: &'a Provider,
) -> Result<(&'a str, Pod)> {
    let named = provider.physical_network.as_deref().and_then(|text| text.split_once('#'));
    let Some((physnet, pod)) =
        named.filter(|(physnet, _)| (1..=MAX_PHYSNET_LENGTH).contains(&physnet.chars().count()))
    else {
        return Err(Error::invalid_input(format!(
            "a segment needs a physical network of 1 to {MAX_PHYSNET_LENGTH} characters, as in \
             rack1#<pod id>"
        )));
    };
    let mut pods = zone::pods(op.db()).await?.into_iter();
    let found = pods.find(|it| pod.parse() == Ok(it.id) || it.region_name == pod);
    let pod = found.ok_or_else(|| Error::invalid_input(format!("there is no pod '{pod}'")))?;
    if !zone::covers(&network.availability_zone_hints, &pod) {
        let cause = format!("the network's availability zone hints lack pod {}", pod.region_name);
        return Err(Error::invalid_input(cause));
    }
    Ok((physnet, pod))
}

/// Hosts are mapped to physical networks, so a tunnel cannot be a segment.
fn check_type(provider: &Provider) -> Result<&'static str> {
    match (provider.network_type.as_deref(), provider.segmentation_id) {
        (Some("flat"), None) => Ok("flat"),
        (Some("flat"), Some(_)) => {
            Err(Error::invalid_input("a flat segment has no segmentation_id"))
        }
        (Some("vlan"), Some(tag)) if !VlanRange::VALID.contains(&tag) => {
            let (least, most) = VlanRange::VALID.into_inner();
            Err(Error::invalid_input(format!("segmentation_id must be {least} to {most}")))
        }
        (Some("vlan"), _) => Ok("vlan"),
        _ => Err(Error::invalid_input("the network_type of a segment is vlan or flat")),
    }
}

/// Checks a new segment against the others on its physical network, in any network.
async fn check_beside_others(db: &Db, new: &SegmentRow, pod: &Pod) -> Result<()> {
    let others = Entity::find()
        .filter(Column::Declared.eq(true))
        .filter(Column::PhysicalNetwork.eq(&new.physical_network));
    let place = format!("physical network {} in pod {}", lookup::physnet(new), pod.region_name);
    for other in others.all(db).await? {
        if other.network_type != new.network_type {
            if other.network_id == new.network_id {
                let cause = format!("a network's segments on {place} must all be VLANs");
                return Err(Error::invalid_input(cause));
            }
        } else if new.network_type == "flat" {
            return Err(Error::conflict("FlatNetworkInUse", format!("The {place} is in use.")));
        } else if let Some(tag) =
            new.segmentation_id.filter(|&it| other.segmentation_id == Some(it))
        {
            return Err(Error::conflict(
                "VlanIdInUse",
                format!("VLAN {tag} on {place} is in use."),
            ));
        }
    }
    Ok(())
}
