//! Checks on how a hardware switch is said to be cabled.

use std::collections::BTreeSet;

use sea_orm::{ColumnTrait, EntityTrait, QueryFilter};
use trefoil_admin::Name;
use trefoil_store::table::gateway::{self, Wiring};
use trefoil_store::table::{Gateway, Pod};
use trefoil_store::value::VlanRange;

use super::invalid;
use crate::pod::zone;
use crate::{Error, Operation, Result, intent};

pub(super) async fn check(op: &Operation, switch: &Gateway, wiring: &Wiring) -> Result<()> {
    if !switch.tunnel_ip.is_ipv4() {
        return Err(invalid("a switch's tunnel_ip must be an IPv4 address"));
    }
    check_names("switch.physical_network", std::slice::from_ref(&wiring.physical_network))?;
    check_names("switch.ports", &wiring.ports)?;
    let Some(handover) = &wiring.l2gw else { return Ok(()) };
    check_names("switch.l2gw.device", std::slice::from_ref(&handover.device))?;
    check_names("switch.l2gw.interfaces", &handover.interfaces)?;
    let ends = [handover.first_vlan, handover.last_vlan].map(u32::from);
    if !ends.is_sorted() || !ends.iter().all(|end| VlanRange::VALID.contains(end)) {
        return Err(invalid("switch.l2gw needs 1 <= first_vlan <= last_vlan <= 4094"));
    }
    // A VLAN with two uses would join two tenants' networks.
    let (own, pod) = (wiring.vlans(), zone::pod(op.db(), switch.pod_id).await?);
    match pod.vlan_ranges.iter().chain(&op.settings.vlan_ranges).find(|it| it.overlaps(&own)) {
        Some(other) => Err(invalid(format!("switch.l2gw: the VLANs {own} overlap {other}"))),
        None => Ok(()),
    }
}

/// The same from the other side, for a pod whose ranges change.
pub(super) async fn check_pod(op: &Operation, pod: &Pod) -> Result<()> {
    let gateways = gateway::Entity::find().filter(gateway::Column::PodId.eq(pod.id));
    for wiring in gateways.all(op.db()).await?.into_iter().filter_map(|gateway| gateway.switch) {
        let set_aside = wiring.vlans();
        if let Some(own) = pod.vlan_ranges.iter().find(|own| own.overlaps(&set_aside)) {
            return Err(invalid(format!("vlan_ranges: {own} overlaps its switch's {set_aside}")));
        }
    }
    Ok(())
}

/// The VLANs that networks have been given must stay the switch's own, on the same trunk.
pub(super) async fn check_change(op: &Operation, old: &Gateway, new: &Gateway) -> Result<()> {
    let (Some(before), Some(after)) = (&old.switch, &new.switch) else { return Ok(()) };
    let range = after.vlans().ids.filter(|_| before.physical_network == after.physical_network);
    let is_kept = |vlan: &i64| range.iter().any(|range| range.contains(&(*vlan as u32)));
    let connections = intent::carried_by(op.db(), old.id).await?;
    let lost = connections.iter().filter_map(|it| it.vlan).find(|vlan| !is_kept(vlan));
    let is_moved = before.physical_network != after.physical_network && !connections.is_empty();
    let cause = match lost {
        Some(vlan) => format!("has a network on VLAN {vlan} of {}", before.physical_network),
        None if is_moved => format!("has networks on {}", before.physical_network),
        None => return Ok(()),
    };
    Err(Error::conflict("L2GatewayInUse", format!("Switch {} {cause}.", old.host)))
}

fn check_names(attribute: &str, names: &[String]) -> Result<()> {
    let is_name = |text: &String| {
        !text.is_empty() && Name::try_from(text.clone()).is_ok_and(|name| *name == **text)
    };
    if names.is_empty() || !names.iter().all(is_name) {
        return Err(invalid(format!("{attribute} needs a name: one line, without spaces around")));
    }
    if BTreeSet::from_iter(names).len() < names.len() {
        return Err(invalid(format!("{attribute} has a name twice")));
    }
    Ok(())
}
