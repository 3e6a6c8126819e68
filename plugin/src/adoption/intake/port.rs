//! Tenants' ports and routers' interfaces. New ones are written in bulk, and ask for no job.

use std::collections::{BTreeSet, HashMap};

use sea_orm::{ColumnTrait, EntityTrait, QueryFilter};
use trefoil_store::journal::Items;
use trefoil_store::table::compute::server;
use trefoil_store::table::{Membership, PodCopy, PortRow, Tag, copy, security_group as groups};
use trefoil_store::value::{
    GroupId, IpAllocation, Json, NetworkId, PodId, PortId, PortRole, ResourceType, Text,
};

use super::{Intake, addresses, follow, follow_set, locked, qos};
use crate::adoption::estate::{Part, Port, Purpose};
use crate::ledger::{self, Key};
use crate::network::port::{self, addresses::announce};
use crate::network::port_row::UNBOUND;
use crate::network::{ipam, lookup, presence, refresh, router, security_group, trunk, view};
use crate::{Operation, Result, adoption};

/// `ports` are in the order of their networks.
pub(super) async fn take_all(intake: &Intake<'_>, ports: &[Port]) -> Result<()> {
    for ports in ports.chunk_by(|one, next| one.network_id == next.network_id) {
        let network = intake.top(ports[0].network_id);
        if locked::<view::Network>(intake.op, network).await?.is_none() {
            continue;
        }
        let (known, new): (Vec<_>, Vec<_>) =
            ports.iter().partition(|it| intake.review.known.has(it.id()));
        // All give up their old addresses first, since two may have swapped.
        let mut changed = Vec::new();
        for port in known {
            if let Some((old, _)) = intake.rebase(port).await?
                && let Some(row) = locked::<view::Port>(intake.op, port.id().into()).await?
            {
                port.release_addresses(&old, intake).await?;
                changed.push((port, old, row));
            }
        }
        for (port, old, row) in changed {
            port.merge(&old, row, intake).await?;
        }
        if !new.is_empty() {
            insert(intake, network, &new).await?;
        }
    }
    Ok(())
}

async fn insert(intake: &Intake<'_>, network: NetworkId, ports: &[&Port]) -> Result<()> {
    let op = intake.op;
    let servers =
        server::Column::ServerId.is_in(ports.iter().filter_map(|it| it.server()).map(Text));
    let servers = server::Entity::find().filter(servers).all(op.db()).await?;
    let boots: HashMap<_, _> =
        servers.iter().map(|it| (it.server_id.map(|id| *id), it.id)).collect();
    let named = ports.iter().flat_map(|it| &it.security_groups).map(|&id| intake.top(id));
    let mut groups = BTreeSet::new();
    for id in BTreeSet::<GroupId>::from_iter(named) {
        op.tx.lock(id).await?;
        groups.extend(groups::Entity::find_by_id(id).one(op.db()).await?.map(|it| it.id));
    }

    let (mut rows, mut entries, mut members, mut tags) = (vec![], vec![], vec![], vec![]);
    for port in ports {
        let row = PortRow { boot_id: boots.get(&port.server()).copied(), ..port.row(intake) };
        entries.push(PodCopy {
            network_id: Some(network),
            parent_id: (row.role == PortRole::Interface).then(|| row.device_id.clone()),
            baseline: Some(port.baseline()),
            ..intake.entry(Key::new(Port::KIND, row.id, intake.pod()))
        });
        let own =
            port.security_groups.iter().map(|&id| intake.top(id)).filter(|id| groups.contains(id));
        members
            .extend(own.map(|security_group_id| Membership { port_id: row.id, security_group_id }));
        let own = port.standard.tags.iter().cloned();
        tags.extend(own.map(|tag| Tag { resource_id: Text(port.id()), tag }));
        rows.push(row);
    }
    op.tx.insert_all(rows).await?;
    op.tx.insert_all(members).await?;
    op.tx.insert_all(tags).await?;
    ledger::insert_all(&op.tx, entries).await?;
    claim_all(intake, network, ports).await?;

    let network = lookup::network(op.db(), network).await?;
    if network.project_id != super::hidden_owner(intake.adoption) {
        presence::want_network(op, &network, intake.pod()).await?;
        refresh::gateways(&op.tx, network.id, &network.project_id).await?;
        refresh::replan_routers_on(op, network.id, None).await?;
        // Its owner may have been waiting for this project.
        if let Some(owner) = adoption::find(op.db(), intake.pod(), &network.project_id).await? {
            op.tx.schedule(owner.job(), &owner.project_id, op.tx.now());
        }
        for group in groups {
            op.tx.note(group, Items::All).await?;
            security_group::refresh_dependants(op, group).await?;
        }
    }
    Ok(())
}

/// Records the MACs and the addresses of new ports on one network.
pub(super) async fn claim_all(
    intake: &Intake<'_>,
    network: NetworkId,
    ports: &[&Port],
) -> Result<()> {
    let macs = Vec::from_iter(ports.iter().map(|it| (it.id().into(), it.mac_address)));
    addresses::claim_macs(intake, network, &macs).await?;
    let ips = ports.iter().flat_map(|port| port.fixed_ips.iter().map(|&ip| (port.id().into(), ip)));
    addresses::claim(intake, network, &Vec::from_iter(ips)).await
}

impl Port {
    pub(super) fn row(&self, intake: &Intake) -> PortRow {
        let (standard, attachment) = (&self.standard, &self.attachment);
        let domain = self.dns_assignment.first().and_then(|it| it.domain());
        PortRow {
            id: standard.id.into(),
            project_id: standard.project_id.clone(),
            name: standard.name.clone(),
            network_id: intake.top(self.network_id),
            // Only Nova knows which it has made for a server, and it deletes those itself.
            role: if self.purpose == Purpose::Interface {
                PortRole::Interface
            } else {
                PortRole::Tenant
            },
            mac_address: self.mac_address,
            admin_state_up: self.admin_state_up,
            status: self.status.clone(),
            device_id: attachment.device_id.clone(),
            device_owner: attachment.device_owner.clone(),
            ip_allocation: self.ip_allocation.unwrap_or(IpAllocation::Immediate),
            address_claim: None,
            port_security_enabled: self.port_security_enabled,
            allowed_address_pairs: Json(self.allowed_address_pairs.iter().cloned().collect()),
            extra_dhcp_opts: Json(self.extra_dhcp_opts.iter().cloned().collect()),
            host: attachment.host.clone(),
            vnic_type: self.vnic_type.clone(),
            vif_type: if self.vif_type.is_empty() { UNBOUND.into() } else { self.vif_type.clone() },
            vif_details: Json(self.vif_details.clone()),
            profile: Json(attachment.profile.clone()),
            pod_id: Some(intake.pod()),
            placed_at: Some(standard.updated_at.into()),
            boot_id: None,
            qos_policy_id: self.qos_policy_id.map(|id| intake.top(id)),
            trunk_id: None,
            trunk_vlan: None,
            dns_name: self.dns_name.clone(),
            has_own_dns_name: !self.own_dns_name().is_empty(),
            dns_suffix: domain.unwrap_or(&intake.op.settings.dns_domain).into(),
            description: standard.description.clone(),
            revision: standard.revision_number,
            created_at: standard.created_at.into(),
            updated_at: standard.updated_at.into(),
        }
    }

    async fn release_addresses(&self, old: &Self, intake: &Intake<'_>) -> Result<()> {
        let lost = Vec::from_iter(old.fixed_ips.difference(&self.fixed_ips));
        for held in ipam::of_port(intake.op.db(), self.id().into()).await? {
            if lost.iter().any(|ip| ip.ip_address == *held.address) {
                ipam::release(&intake.op.tx, held).await?;
            }
        }
        Ok(())
    }

    async fn merge(&self, old: &Self, before: PortRow, intake: &Intake<'_>) -> Result<()> {
        let (op, mut row) = (intake.op, before.clone());
        follow(&mut row.name, &old.standard.name, &self.standard.name);
        follow(&mut row.admin_state_up, &old.admin_state_up, &self.admin_state_up);
        follow(
            &mut row.port_security_enabled,
            &old.port_security_enabled,
            &self.port_security_enabled,
        );
        follow(&mut row.vnic_type, &old.vnic_type, &self.vnic_type);
        follow(&mut row.mac_address, &old.mac_address, &self.mac_address);
        let pairs = &mut row.allowed_address_pairs.0;
        follow_set(pairs, &old.allowed_address_pairs, &self.allowed_address_pairs);
        follow_set(&mut row.extra_dhcp_opts.0, &old.extra_dhcp_opts, &self.extra_dhcp_opts);
        intake.label(&mut row.description, &old.standard, &self.standard).await?;
        qos::follow_policy(intake, &mut row.qos_policy_id, old.qos_policy_id, self.qos_policy_id)
            .await?;
        if row.boot_id.is_none() && !row.is_subport() && row.role != PortRole::Interface {
            self.merge_attachment(old, &mut row, intake).await?;
        }
        if old.dns_name != self.own_dns_name() && row.dns_name == old.dns_name {
            row.dns_name.clone_from(&self.dns_name);
            row.has_own_dns_name = !self.own_dns_name().is_empty();
        }
        if row.mac_address != before.mac_address {
            ipam::release_mac(&op.tx, &row).await?;
            addresses::claim_macs(intake, row.network_id, &[(row.id, row.mac_address)]).await?;
        }
        let new = Vec::from_iter(self.fixed_ips.difference(&old.fixed_ips).map(|&ip| (row.id, ip)));
        addresses::claim(intake, row.network_id, &new).await?;

        let mut groups = Vec::from_iter(lookup::groups_of(op.db(), row.id).await?);
        let at_top = |port: &Self| port.security_groups.iter().map(|&id| intake.top(id)).collect();
        follow_set(&mut groups, &at_top(old), &at_top(self));
        security_group::set_memberships(op, &row, &groups).await?;

        row.revision += 1;
        row.updated_at = op.tx.now();
        port::save_port(op, &row).await?;
        announce(op, &row).await?;
        if row.role == PortRole::Interface {
            refresh::replan_routers_on(op, row.network_id, None).await?;
        }
        Ok(())
    }

    async fn merge_attachment(
        &self,
        old: &Self,
        row: &mut PortRow,
        intake: &Intake<'_>,
    ) -> Result<()> {
        let (old, new) = (old.own_attachment(), self.own_attachment());
        follow(&mut row.device_id, &old.device_id, &new.device_id);
        follow(&mut row.device_owner, &old.device_owner, &new.device_owner);
        follow(&mut row.host, &old.host, &new.host);
        follow(&mut row.profile.0, &old.profile, &new.profile);
        if self.purpose == Purpose::Interface && row.device_id == new.device_id {
            row.role = PortRole::Interface;
            let key = Key::new(ResourceType::Port, row.id, intake.pod());
            if let Some(entry) = key.find(intake.op.db()).await? {
                let attached = PodCopy { parent_id: Some(new.device_id), ..entry };
                intake.op.tx.save_column(attached, copy::Column::ParentId).await?;
            }
        }
        Ok(())
    }
}

/// One that the top has sent to another pod has only left this one.
pub(super) async fn remove(op: &Operation, id: PortId, pod: PodId) -> Result<()> {
    let row = locked::<view::Port>(op, id).await?;
    let Some(row) = row.filter(|row| row.pod_id == Some(pod)) else { return Ok(()) };
    if row.role == PortRole::Interface {
        router::remove_legs(op, id).await?;
    }
    // The pod has taken it out of its trunk before.
    match row.own_trunk() {
        Some(own) => super::remove::<view::Trunk>(op, own).await?,
        None if row.is_subport() => trunk::detach(op, &row).await?,
        None => {}
    }
    super::remove::<view::Port>(op, id).await
}
