use serde_json::{Value, json};
use trefoil_plugin::Caller;
use trefoil_plugin::network::{Network, NetworkChange, NewNetwork, Provider};
use trefoil_store::Written;
use trefoil_store::value::{NetworkId, NetworkType};

use crate::network::error::{NeutronError, Result};
use crate::network::wire::convert::*;
use crate::network::wire::view::{merged, project, standard};
use crate::network::wire::{Attributes, Call, Created, Shown, Updated};

impl Shown for Network {
    const PATH: &str = "networks";
    const ENVELOPE: &str = "network";
    const FIXED: &[&str] = &[
        "availability_zone_hints",
        "availability_zones",
        "l2_adjacency",
        "provider:network_type",
        "provider:physical_network",
        "provider:segmentation_id",
        "segments",
        "status",
        "subnets",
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
            "l2_adjacency": true,
            "subnets": self.subnets,
            "availability_zone_hints": *row.availability_zone_hints,
            "availability_zones": self.availability_zones,
            "tags": self.tags,
        });
        let for_admins = if caller.is_admin() { provider_view(self) } else { Value::Null };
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
    let mut view =
        attributes(&row.network_type, row.physical_network.as_ref(), row.segmentation_id);
    if !segments.is_empty() {
        view["segments"] = (segments.iter())
            .map(|it| attributes(&it.network_type, Some(&it.physical_network), it.segmentation_id))
            .collect();
    }
    view
}

impl Created for Network {
    fn read_new(body: &mut Attributes) -> Result<NewNetwork> {
        Ok(NewNetwork {
            project_id: body.project()?,
            availability_zone_hints: body.or_default("availability_zone_hints", hints)?,
            provider: read_provider_or_segment(body)?,
            attributes: Self::read_change(body)?,
        })
    }

    /// Only an external network has a job this early. Its pod checks and completes its provider
    /// attributes, so it exists there or not at all.
    async fn realise(call: &Call, new: Written<Vec<Self>>) -> Result<Vec<Self>> {
        if new.jobs.is_empty() { Ok(new.value) } else { call.insist(new, |it| it.row.id).await }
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
        })
    }
}

/// Whether a pod, and not the top, chooses the addresses on any of `networks`.
pub(super) async fn any_adopted(call: &Call, networks: Vec<NetworkId>) -> Result<bool> {
    for id in networks {
        if call.app.plugin.show::<Network>(&call.caller, id).await?.row.driver
            == NetworkType::Adopted
        {
            return Ok(true);
        }
    }
    Ok(false)
}

pub(super) fn hints(value: &Value) -> Read<Vec<String>> {
    let hints = set(text_up_to(usize::MAX))(value)?;
    // Neutron keeps them as JSON in one column.
    if hints.iter().map(|hint| hint.len() + r#""", "#.len()).sum::<usize>() > TEXT_LIMIT {
        return Err(Refusal::new("Too many availability_zone_hints").of_type("InvalidInput"));
    }
    Ok(hints)
}

/// Terraform sends the provider attributes as a list of one segment.
fn read_provider_or_segment(body: &mut Attributes) -> Result<Provider> {
    let provider = read_provider(body)?;
    match &body.or_default("segments", list(|segment| Ok(segment.clone())))?[..] {
        [] => Ok(provider),
        [segment] if provider == Provider::default() => {
            let mut segment = Attributes::of(segment, "segments")?;
            let provider = read_provider(&mut segment)?;
            segment.finish(|_| None).map(|()| provider)
        }
        _ => Err(NeutronError::bad_request(
            "Give either provider attributes or one segment. Other segments are added as the \
             network reaches pods.",
        )
        .of_type("InvalidInput")),
    }
}

fn read_provider(body: &mut Attributes) -> Result<Provider> {
    Ok(Provider {
        network_type: body.get("provider:network_type", text_up_to(32))?,
        physical_network: body.get("provider:physical_network", text_up_to(64))?,
        segmentation_id: body.get("provider:segmentation_id", natural)?,
    })
}
