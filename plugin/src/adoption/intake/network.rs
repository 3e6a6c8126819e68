//! Networks with their segments, subnets and policies, and subnet pools.

use std::collections::BTreeSet;

use sea_orm::{ColumnTrait, EntityTrait, QueryFilter};
use trefoil_store::table::{
    NetworkRow, PodCopy, Segment as SegmentRow, SubnetPoolRow, SubnetRow, segment as segments,
    subnet_pool,
};
use trefoil_store::value::{Json, NetworkType, Origin, Presence, ResourceType, SharedObject, Text};

use super::{Intake, Taken, beyond, follow, follow_set, locked, qos, sharing};
use crate::adoption::estate::{Network, Part, Pool, Segment, Standard, Subnet};
use crate::ledger::{self, Key};
use crate::network::driver::{Provider, driver};
use crate::network::port::addresses;
use crate::network::{ipam, lookup, qos_use, refresh, segment, segmentation, view};
use crate::{Error, Result, intent};

impl Taken for Network {
    async fn insert(&self, intake: &Intake<'_>) -> Result<Self> {
        let op = intake.op;
        let kind = match self.segments[..] {
            [] => NetworkType::MixedVlanVxlan,
            _ => NetworkType::Routed,
        };
        let mut row = self.row(kind, intake.owner(&self.standard));
        row.qos_policy_id = self.qos_policy_id.map(|id| intake.top(id));
        for (physnet, tag) in self.vlans() {
            segmentation::hold_vlan(op, row.id, physnet, tag).await?;
        }
        if let Some(vni) = self.segmentation_id.filter(|_| self.network_type == "vxlan") {
            segmentation::hold_vni(op, row.id, vni).await?;
        }
        if let Some(claim) = driver(kind).claim(&Provider::default(), &op.settings)? {
            let vni = segmentation::allocate(op, row.id, &claim, &[]).await?.segmentation_id;
            (row.segmentation_id, row.home_pod_id) = (vni.map(i64::from), Some(intake.pod()));
        }
        op.tx.insert(row.clone()).await?;
        if kind != NetworkType::Routed {
            segment::register_segment(op, &row, intake.pod(), &self.provider()).await?;
        }
        let (segments, subnets, policies) = Default::default();
        Ok(Self { segments, subnets, policies, ..self.clone() })
    }

    async fn merge(&self, old: &Self, intake: &Intake<'_>) -> Result<()> {
        let op = intake.op;
        let Some(before) = locked::<view::Network>(op, self.id().into()).await? else {
            return Ok(());
        };
        if self.segments.is_empty() == (before.driver == NetworkType::Routed) {
            let message = format!(
                "Network {} has been given segments in its pod, or has lost them.",
                before.id
            );
            return Err(Error::conflict("NetworkChanged", message));
        }
        let mut row = before.clone();
        follow(&mut row.name, &old.standard.name, &self.standard.name);
        follow(&mut row.admin_state_up, &old.admin_state_up, &self.admin_state_up);
        follow(&mut row.mtu, &old.mtu, &self.mtu);
        follow(&mut row.dns_domain, &old.dns_domain, &self.dns_domain);
        follow(&mut row.external, &old.is_external, &self.is_external);
        follow(
            &mut row.port_security_enabled,
            &old.port_security_enabled,
            &self.port_security_enabled,
        );
        intake.label(&mut row.description, &old.standard, &self.standard).await?;
        if qos::follow_policy(intake, &mut row.qos_policy_id, old.qos_policy_id, self.qos_policy_id)
            .await?
        {
            qos_use::network_changed(op, &row).await?;
        }
        intake.save(&mut row, &before).await?;

        for new in beyond(&self.segments, &old.segments, |it| it.standard.id) {
            op.tx.insert(new.row(intake)).await?;
        }
        self.merge_subnets(old, intake, &row).await?;
        let gone = beyond(&old.segments, &self.segments, |it| it.standard.id);
        for gone in gone.into_iter().map(|it| it.standard.id) {
            segments::Entity::delete_by_id(gone).exec(op.db()).await?;
        }
        sharing::merge(op, (SharedObject::Network, self.id()), &old.policies, &self.policies)
            .await?;
        for copy in ledger::all(op.db(), Self::KIND, row.id).await? {
            if copy.pod_id != intake.pod() {
                ledger::enqueue(&op.tx, &copy);
            }
        }
        if row.mtu != before.mtu {
            refresh::gateways(&op.tx, row.id, &row.project_id).await?;
        }
        Ok(())
    }
}

impl Network {
    fn row(&self, driver: NetworkType, project_id: String) -> NetworkRow {
        NetworkRow {
            id: self.id().into(),
            project_id,
            name: self.standard.name.clone(),
            admin_state_up: self.admin_state_up,
            mtu: self.mtu,
            port_security_enabled: self.port_security_enabled,
            external: self.is_external,
            is_default: false,
            availability_zone_hints: Json(self.availability_zone_hints.clone()),
            driver,
            network_type: driver.to_string(),
            physical_network: None,
            segmentation_id: None,
            home_pod_id: None,
            qos_policy_id: None,
            dns_domain: self.dns_domain.clone(),
            description: self.standard.description.clone(),
            revision: self.standard.revision_number,
            created_at: self.standard.created_at.into(),
            updated_at: self.standard.updated_at.into(),
        }
    }

    fn provider(&self) -> Provider {
        Provider {
            network_type: Some(self.network_type.clone()),
            physical_network: self.physical_network.clone(),
            segmentation_id: self.segmentation_id,
        }
    }

    async fn merge_subnets(&self, old: &Self, intake: &Intake<'_>, row: &NetworkRow) -> Result<()> {
        let op = intake.op;
        for gone in beyond(&old.subnets, &self.subnets, |it| it.standard.id) {
            let key = Key::new(ResourceType::Subnet, gone.standard.id, intake.pod());
            if let Some(entry) = key.find(op.db()).await? {
                super::remove::<view::Subnet>(op, gone.standard.id.into()).await?;
                intent::record_removal(op, &entry, false).await?;
            }
        }
        for new in &self.subnets {
            let id = new.standard.id;
            match old.subnets.iter().find(|old| old.standard.id == id) {
                Some(old) => new.merge(old, intake).await?,
                // It is a copy that a release has taken the marker from.
                None if intake.review.ids.contains_key(&id) => {}
                None => new.insert(intake, row, Origin::Adopted).await?,
            }
        }
        Ok(())
    }
}

/// Shows an external network under the pod's id. Projects that are not adopted go on using it, so
/// the pod stays in charge.
pub(super) async fn mirror(intake: &Intake<'_>, network: &Network) -> Result<()> {
    let (op, key) = (intake.op, network.key(intake.pod()));
    op.tx.lock(network.id()).await?;
    if key.find(op.db()).await?.is_some() {
        return Ok(());
    }
    let project_id = network.standard.project_id.clone();
    let row = NetworkRow {
        is_default: network.is_default && lookup::default_external(op.db()).await?.is_none(),
        network_type: network.network_type.clone(),
        physical_network: network.physical_network.clone(),
        segmentation_id: network.segmentation_id.map(i64::from),
        home_pod_id: Some(intake.pod()),
        ..network.row(NetworkType::Adopted, project_id.clone())
    };
    op.tx.insert(row.clone()).await?;
    intake.tag(&Standard::default(), &network.standard).await?;
    let (network_id, origin) = (Some(row.id), Origin::Mirrored);
    ledger::insert(&op.tx, PodCopy { network_id, origin, project_id, ..intake.entry(key) }).await?;
    for subnet in &network.subnets {
        let subnet = Subnet { segment_id: None, subnetpool_id: None, ..subnet.clone() };
        subnet.insert(&Intake { is_hidden: false, ..*intake }, &row, origin).await?;
    }
    sharing::merge(op, (SharedObject::Network, network.id()), &[], &network.policies)
        .await
        .map(drop)
}

impl Subnet {
    async fn insert(
        &self,
        intake: &Intake<'_>,
        network: &NetworkRow,
        origin: Origin,
    ) -> Result<()> {
        let (op, standard) = (intake.op, &self.standard);
        let row = SubnetRow {
            id: standard.id.into(),
            project_id: intake.owner(standard),
            name: standard.name.clone(),
            network_id: network.id,
            segment_id: self.segment_id.map(Into::into),
            ip_version: ipam::version(self.cidr.addr()),
            cidr: Text(self.cidr),
            gateway_ip: self.gateway_ip.map(Text),
            enable_dhcp: self.enable_dhcp,
            allocation_pools: Json(self.allocation_pools.iter().copied().collect()),
            dns_nameservers: Json(self.dns_nameservers.clone()),
            host_routes: Json(self.host_routes.iter().copied().collect()),
            ipv6_ra_mode: self.ipv6_ra_mode,
            ipv6_address_mode: self.ipv6_address_mode,
            subnetpool_id: self.subnetpool_id.map(Into::into),
            last_allocated: None,
            description: standard.description.clone(),
            revision: standard.revision_number,
            created_at: standard.created_at.into(),
            updated_at: standard.updated_at.into(),
        };
        op.tx.insert(row.clone()).await?;
        intake.tag(&Standard::default(), standard).await?;
        let mut entry = intake.entry(Key::new(ResourceType::Subnet, row.id, intake.pod()));
        if origin == Origin::Mirrored {
            entry.project_id.clone_from(&network.project_id);
        }
        let (network_id, presence) = (Some(network.id), Presence::Present);
        ledger::insert(&op.tx, PodCopy { network_id, origin, presence, ..entry }).await?;
        if row.is_automatic() {
            addresses::give_automatic_addresses(op, &row).await?;
        }
        Ok(())
    }

    async fn merge(&self, old: &Self, intake: &Intake<'_>) -> Result<()> {
        let Some(before) = locked::<view::Subnet>(intake.op, self.standard.id.into()).await? else {
            return Ok(());
        };
        let mut row = before.clone();
        follow(&mut row.name, &old.standard.name, &self.standard.name);
        follow(&mut row.gateway_ip, &old.gateway_ip.map(Text), &self.gateway_ip.map(Text));
        follow(&mut row.enable_dhcp, &old.enable_dhcp, &self.enable_dhcp);
        follow(&mut row.dns_nameservers.0, &old.dns_nameservers, &self.dns_nameservers);
        follow_set(&mut row.host_routes.0, &old.host_routes, &self.host_routes);
        // Otherwise the pod has had only the addresses that were set aside for it.
        if BTreeSet::from_iter(row.allocation_pools.iter().copied()) == old.allocation_pools {
            follow_set(&mut row.allocation_pools.0, &old.allocation_pools, &self.allocation_pools);
        }
        intake.label(&mut row.description, &old.standard, &self.standard).await?;
        intake.save(&mut row, &before).await.map(drop)
    }
}

impl Segment {
    fn row(&self, intake: &Intake) -> SegmentRow {
        let (standard, physnet) = (&self.standard, self.physical_network.as_deref());
        SegmentRow {
            id: standard.id.into(),
            network_id: self.network_id.into(),
            pod_id: intake.pod(),
            declared: true,
            name: Some(standard.name.clone()).filter(|name| !name.is_empty()),
            network_type: self.network_type.clone(),
            physical_network: format!("{}#{}", physnet.unwrap_or_default(), intake.pod()),
            segmentation_id: self.segmentation_id.map(i64::from),
            description: standard.description.clone(),
            revision: standard.revision_number,
            created_at: standard.created_at.into(),
            updated_at: standard.updated_at.into(),
        }
    }
}

impl Taken for Pool {
    async fn insert(&self, intake: &Intake<'_>) -> Result<Self> {
        let (op, standard) = (intake.op, &self.standard);
        let rival = subnet_pool::Entity::find().filter(subnet_pool::Column::IsDefault.eq(true));
        let rival = rival.filter(subnet_pool::Column::IpVersion.eq(self.ip_version));
        let row = SubnetPoolRow {
            id: standard.id.into(),
            project_id: standard.project_id.clone(),
            name: standard.name.clone(),
            ip_version: self.ip_version,
            prefixes: Json(self.prefixes.iter().copied().collect()),
            min_prefixlen: self.min_prefixlen,
            max_prefixlen: self.max_prefixlen,
            default_prefixlen: self.default_prefixlen,
            default_quota: self.default_quota,
            is_default: self.is_default && rival.one(op.db()).await?.is_none(),
            address_scope_id: None,
            description: standard.description.clone(),
            revision: standard.revision_number,
            created_at: standard.created_at.into(),
            updated_at: standard.updated_at.into(),
        };
        op.tx.insert(row).await?;
        Ok(Self { policies: Vec::new(), ..self.clone() })
    }

    async fn merge(&self, old: &Self, intake: &Intake<'_>) -> Result<()> {
        let Some(before) = locked::<view::SubnetPool>(intake.op, self.id().into()).await? else {
            return Ok(());
        };
        let mut row = before.clone();
        follow(&mut row.name, &old.standard.name, &self.standard.name);
        follow_set(&mut row.prefixes.0, &old.prefixes, &self.prefixes);
        follow(&mut row.min_prefixlen, &old.min_prefixlen, &self.min_prefixlen);
        follow(&mut row.max_prefixlen, &old.max_prefixlen, &self.max_prefixlen);
        follow(&mut row.default_prefixlen, &old.default_prefixlen, &self.default_prefixlen);
        follow(&mut row.default_quota, &old.default_quota, &self.default_quota);
        let object = (SharedObject::SubnetPool, self.id());
        sharing::merge(intake.op, object, &old.policies, &self.policies).await?;
        intake.label(&mut row.description, &old.standard, &self.standard).await?;
        intake.save(&mut row, &before).await.map(drop)
    }
}
