use serde_json::{Value, json};
use trefoil_plugin::Caller;
use trefoil_plugin::network::driver::Provider;
use trefoil_plugin::network::segment::{NewSegment, SegmentChange, qualify};
use trefoil_plugin::network::view::Segment;
use trefoil_store::Written;
use trefoil_xjob::flows::hosts;

use crate::error::neutron::Result;
use crate::network::wire::convert::*;
use crate::network::wire::view::{merged, standard};
use crate::network::wire::{Attributes, Call, Created, Shown, Updated};

impl Shown for Segment {
    const PATH: &str = "segments";
    const ENVELOPE: &str = "segment";
    const HAS_OWNER: bool = false;
    const FIXED: &[&str] =
        &["hosts", "network_id", "network_type", "physical_network", "segmentation_id", "warnings"];

    fn view(&self, _: &Caller) -> Value {
        let row = &self.row;
        let own = json!({
            "name": row.name,
            "network_id": row.network_id,
            "network_type": row.network_type,
            "physical_network": row.physical_network,
            "segmentation_id": row.segmentation_id,
        });
        let hosts: Value = self.hosts.iter().map(|it| &*it.host).collect();
        let reach = row.declared.then(|| json!({ "hosts": hosts, "warnings": self.warnings }));
        merged([own, standard!(row), reach.into()])
    }
}

impl Created for Segment {
    fn read_new(body: &mut Attributes) -> Result<NewSegment> {
        // Neutron takes a project, and shows none.
        body.project()?;
        Ok(NewSegment {
            network_id: body.require("network_id", id)?,
            provider: Provider {
                network_type: Some(body.require("network_type", text_up_to(32))?),
                physical_network: body
                    .or_default("physical_network", nullable(physical_network))?,
                segmentation_id: body.or_default("segmentation_id", nullable(natural))?,
            },
            attributes: Self::read_change(body)?,
        })
    }

    async fn complete_new(call: &Call, new: &mut NewSegment) -> Result<()> {
        name_pod(call, &mut new.provider).await
    }

    /// The segment's pod checks it, and chooses its VLAN id if it has none.
    async fn realise(call: &Call, new: Written<Vec<Self>>) -> Result<Vec<Self>> {
        call.deliver_or_delete(new, |it| it.row.id).await
    }
}

impl Updated for Segment {
    fn read_change(body: &mut Attributes) -> Result<SegmentChange> {
        Ok(SegmentChange {
            name: body.get("name", nullable(text))?,
            description: body.get("description", clearable(text))?,
        })
    }
}

/// With or without `#<pod>`.
pub(super) fn physical_network(value: &Value) -> Read<String> {
    if plain(value).contains('#') { text(value) } else { text_up_to(64)(value) }
}

/// Completes a physical network that only one pod has.
pub(super) async fn name_pod(call: &Call, segment: &mut Provider) -> Result<()> {
    call.caller.require_admin("set provider attributes or create segments")?;
    if let Some(physnet) = segment.physical_network.as_mut().filter(|it| !it.contains('#')) {
        *physnet = qualify(
            physnet,
            &hosts::pods_with_physnet(call.app.plugin.db(), call.app.jobs.clients(), physnet)
                .await?,
        )?;
    }
    Ok(())
}
