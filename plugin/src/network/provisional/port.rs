//! Taking back a change to a port, for when the pod of a routed network refuses its addresses.

use std::net::IpAddr;

use trefoil_store::value::{PodId, PortId};

use super::{Inverse, Reversible};
use crate::network::port::addresses::IpRequest;
use crate::network::port::{BindingChange, Host, OptionChange, PairRequest, PortChange};
use crate::network::view::{FixedIp, Port};
use crate::{Editable, Operation, Result};

impl Reversible for Port {
    async fn inverse(
        _: &Operation,
        change: &PortChange,
        before: Self,
        after: &Self,
    ) -> Result<Option<(PodId, Inverse)>> {
        let has_new_address = after.fixed_ips.iter().any(|ip| !before.fixed_ips.contains(ip));
        let pod = after.segment_id.and(after.row.pod_id).filter(|_| has_new_address);
        Ok(pod.map(|pod| (pod, Inverse::Port(after.row.id, inverse(change, before).into()))))
    }
}

/// Without `names_addresses`, the port gets any on its former subnets.
pub(super) async fn restore(
    op: &Operation,
    id: PortId,
    mut inverse: PortChange,
    names_addresses: bool,
) -> Result<()> {
    if !names_addresses {
        inverse.fixed_ips.iter_mut().flatten().for_each(|ip| ip.ip_address = None);
    }
    let mut row = op.revise::<Port>(id, None).await?;
    if inverse.mac_address.is_some() {
        // Only an unbound port can get another MAC, and the same change may have bound it.
        let unbind = PortChange { binding: inverse.binding.clone(), ..PortChange::default() };
        row = Port::edit(op, row, &unbind).await?;
    }
    Port::edit(op, row, &inverse).await.map(drop)
}

fn inverse(change: &PortChange, Port { row, fixed_ips, security_groups, .. }: Port) -> PortChange {
    let pairs = row.allowed_address_pairs.0.into_iter().map(|pair| PairRequest {
        ip_address: pair.ip_address,
        mac_address: Some(pair.mac_address),
    });
    let former_option = |new: &OptionChange| {
        let mut options = row.extra_dhcp_opts.iter();
        let old = options.find(|it| it.opt_name == new.opt_name && it.ip_version == new.ip_version);
        OptionChange { opt_value: old.map(|old| old.opt_value.clone()), ..new.clone() }
    };
    let BindingChange { host, vnic_type, profile } = &change.binding;
    PortChange {
        name: change.name.as_ref().and(Some(row.name)),
        description: change.description.as_ref().and(Some(row.description)),
        admin_state_up: change.admin_state_up.and(Some(row.admin_state_up)),
        mac_address: change
            .mac_address
            .filter(|&new| new != row.mac_address)
            .and(Some(row.mac_address)),
        fixed_ips: Some(fixed_ips.iter().map(again).collect()),
        device_id: change.device_id.as_ref().and(Some(row.device_id)),
        device_owner: change.device_owner.as_ref().and(Some(row.device_owner)),
        port_security_enabled: change.port_security_enabled.and(Some(row.port_security_enabled)),
        security_groups: change.security_groups.as_ref().and(Some(security_groups)),
        allowed_address_pairs: change.allowed_address_pairs.as_ref().and(Some(pairs.collect())),
        extra_dhcp_opts: change.extra_dhcp_opts.iter().map(former_option).collect(),
        qos_policy_id: change.qos_policy_id.and(Some(row.qos_policy_id)),
        dns_name: change.dns_name.as_ref().and(Some(row.dns_name)),
        binding: BindingChange {
            host: host
                .as_ref()
                .map(|_| Host { pod: row.pod_id.filter(|_| !row.host.is_empty()), name: row.host }),
            vnic_type: vnic_type.as_ref().and(Some(row.vnic_type)),
            profile: profile.as_ref().and(Some(row.profile.0)),
        },
    }
}

/// The request for an address that a port has had. One that follows from the MAC cannot be named.
fn again(&FixedIp { subnet_id, ip_address }: &FixedIp) -> IpRequest {
    let is_derived = matches!(ip_address, IpAddr::V6(ip) if ip.octets()[11..13] == [0xff, 0xfe]);
    IpRequest { subnet_id: Some(subnet_id), ip_address: (!is_derived).then_some(ip_address) }
}
