use serde_json::{Value, json};
use trefoil_plugin::Caller;
use trefoil_plugin::network::driver::Provider;
use trefoil_plugin::network::lookup;
use trefoil_plugin::network::networks::{NetworkChange, NewNetwork};
use trefoil_plugin::network::view::Network;
use trefoil_store::Written;
use trefoil_store::value::{NetworkId, NetworkType};

use super::dns;
use crate::error::neutron::{NeutronError, Result};
use crate::network::wire::convert::*;
use crate::network::wire::view::{merged, project, standard};
use crate::network::wire::{Attributes, Call, Created, Shown, Updated};

impl Shown for Network {
    const PATH: &str = "networks";
    const ENVELOPE: &str = "network";
    const FIXED: &[&str] = &[
        "availability_zone_hints",
        "availability_zones",
        "ipv4_address_scope",
        "ipv6_address_scope",
        "l2_adjacency",
        "provider:network_type",
        "provider:physical_network",
        "provider:segmentation_id",
        "segments",
        "status",
        "subnets",
    ];
    const UNSERVED: &[&str] = &[
        "evpn_rt",
        "evpn_vni",
        "ha",
        "metadata_enabled",
        "project_default",
        "pvlan",
        "qinq",
        "vlan_transparent",
    ];

    fn view(&self, caller: &Caller) -> Value {
        let row = &self.row;
        let own = json!({
            "name": row.name,
            "status": "ACTIVE",
            "admin_state_up": row.admin_state_up,
            "mtu": row.mtu,
            "port_security_enabled": row.port_security_enabled,
            "shared": self.shared,
            "router:external": row.external,
            "l2_adjacency": self.l2_adjacency,
            "subnets": self.subnets,
            "availability_zone_hints": *row.availability_zone_hints,
            "availability_zones": self.availability_zones,
            "qos_policy_id": row.qos_policy_id,
            "dns_domain": row.dns_domain,
            "ipv4_address_scope": self.ipv4_address_scope,
            "ipv6_address_scope": self.ipv6_address_scope,
            "tags": self.tags,
        });
        let for_admins = if caller.sees_details() { provider_view(self) } else { Value::Null };
        let external = row.external.then(|| json!({ "is_default": row.is_default })).into();
        merged([own, standard!(row), project(&row.project_id), for_admins, external])
    }
}

fn provider_view(Network { row, segments, .. }: &Network) -> Value {
    let attributes = |kind: &str, physical_network: Option<&String>, id: Option<i64>| {
        json!({
            "provider:network_type": kind,
            "provider:physical_network": physical_network,
            "provider:segmentation_id": id,
        })
    };
    let mut listed: Vec<_> = (segments.iter())
        .map(|it| attributes(&it.network_type, Some(&it.physical_network), it.segmentation_id))
        .collect();
    let own = match (row.driver, listed.len()) {
        (NetworkType::Routed, 1) => listed.remove(0),
        (NetworkType::Routed, _) => return json!({ "segments": listed }),
        _ => attributes(&row.network_type, row.physical_network.as_ref(), row.segmentation_id),
    };
    merged([own, (!listed.is_empty()).then(|| json!({ "segments": listed })).into()])
}

impl Created for Network {
    fn read_new(body: &mut Attributes) -> Result<NewNetwork> {
        let (provider, segments) = read_provider_or_segments(body)?;
        Ok(NewNetwork {
            project_id: body.project()?,
            availability_zone_hints: body.or_default("availability_zone_hints", hints)?,
            provider,
            segments,
            attributes: Self::read_change(body)?,
        })
    }

    async fn complete_new(call: &Call, new: &mut NewNetwork) -> Result<()> {
        call.app.jobs.look_for_zones(&new.availability_zone_hints).await?;
        let names_pod = new.provider.physical_network.as_ref().is_some_and(|it| it.contains('#'));
        if names_pod
            || new.attributes.external != Some(true)
                && new.provider.is_segment(call.app.plugin.settings())
        {
            new.segments.push(std::mem::take(&mut new.provider));
        }
        for segment in &mut new.segments {
            super::segment::name_pod(call, segment).await?;
        }
        Self::complete_change(call, &mut new.attributes).await
    }

    /// Only an external or a routed network has jobs this early. Its pods check and complete its
    /// provider attributes, so it exists there or not at all.
    async fn realise(call: &Call, new: Written<Vec<Self>>) -> Result<Vec<Self>> {
        if new.jobs.is_empty() {
            Ok(new.value)
        } else {
            call.deliver_or_delete(new, |it| it.row.id).await
        }
    }
}

impl Updated for Network {
    fn read_change(body: &mut Attributes) -> Result<NetworkChange> {
        Ok(NetworkChange {
            name: body.get("name", text)?,
            description: body.get("description", text)?,
            admin_state_up: body.get("admin_state_up", boolean)?,
            port_security_enabled: body.get("port_security_enabled", boolean)?,
            mtu: body.get("mtu", natural)?,
            shared: body.get("shared", boolean)?,
            external: body.get("router:external", boolean)?,
            is_default: body.get("is_default", boolean)?,
            qos_policy_id: body.get("qos_policy_id", nullable(id))?,
            dns_domain: body.get("dns_domain", dns::domain)?,
        })
    }

    async fn complete_change(call: &Call, change: &mut NetworkChange) -> Result<()> {
        dns::prepare(call, change.dns_domain.as_deref()).await
    }
}

/// Whether a pod, and not the top, chooses the addresses on any of `networks`. For new resources
/// that have been committed.
pub(super) async fn any_adopted(call: &Call, networks: Vec<NetworkId>) -> Result<bool> {
    let found = lookup::any_adopted(call.app.plugin.db(), networks).await;
    found.map_err(|error| NeutronError::from(error).after_committing())
}

pub(super) fn hints(value: &Value) -> Read<Vec<String>> {
    let hints = set(text_up_to(usize::MAX))(value)?;
    // Neutron keeps them as JSON in one column.
    if hints.iter().map(|hint| hint.len() + r#""", "#.len()).sum::<usize>() > TEXT_LIMIT {
        return Err(Refusal::new("Too many availability_zone_hints").of_type("InvalidInput"));
    }
    Ok(hints)
}

/// A list of one segment, as Terraform sends, is the same as the provider attributes.
fn read_provider_or_segments(body: &mut Attributes) -> Result<(Provider, Vec<Provider>)> {
    let provider = read_provider(body)?;
    let read = |segment: &Value| {
        let mut segment = Attributes::of(segment, "segments")?;
        let provider = read_provider(&mut segment)?;
        segment.finish(|_| None).map(|()| provider)
    };
    let segments = body.or_default("segments", list(|segment| Ok(segment.clone())))?;
    let mut segments = segments.iter().map(read).collect::<Result<Vec<_>>>()?;
    match segments.len() {
        0 => Ok((provider, segments)),
        _ if provider != Provider::default() => {
            let message = "Give either provider attributes or segments.";
            Err(NeutronError::bad_request(message).of_type("SegmentsSetInConjunctionWithProviders"))
        }
        1 => Ok((segments.remove(0), segments)),
        _ => Ok((provider, segments)),
    }
}

fn read_provider(body: &mut Attributes) -> Result<Provider> {
    Ok(Provider {
        network_type: body.get("provider:network_type", text_up_to(32))?,
        physical_network: body
            .get("provider:physical_network", super::segment::physical_network)?,
        segmentation_id: body.get("provider:segmentation_id", natural)?,
    })
}
