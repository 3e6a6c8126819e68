use serde_json::{Value, json};
use trefoil_plugin::Caller;
use trefoil_plugin::network::floating_ip::{FloatingIpChange, NewFloatingIp};
use trefoil_plugin::network::port::IpRequest;
use trefoil_plugin::network::view::FloatingIp;
use trefoil_store::Written;
use trefoil_store::value::JobKind;

use super::{dns, forwarding, network};
use crate::error::neutron::Result;
use crate::network::wire::convert::*;
use crate::network::wire::view::{merged, project, standard};
use crate::network::wire::{Attributes, Call, Created, Shown, Updated};

impl Shown for FloatingIp {
    const PATH: &str = "floatingips";
    const ENVELOPE: &str = "floatingip";
    const FIXED: &[&str] = &[
        "floating_ip_address",
        "floating_network_id",
        "port_forwardings",
        "router_id",
        "status",
        "subnet_id",
    ];
    const UNSERVED: &[&str] = &["distributed", "dns_domain", "dns_name"];

    fn view(&self, _: &Caller) -> Value {
        let row = &self.row;
        let own = json!({
            "floating_network_id": row.floating_network_id,
            "floating_ip_address": row.floating_ip_address.as_deref(),
            "status": row.status,
            "port_id": row.port_id,
            "fixed_ip_address": row.fixed_ip_address.as_deref(),
            "router_id": row.router_id,
            "qos_policy_id": row.qos_policy_id,
            "dns_domain": "",
            "dns_name": "",
            "port_forwardings": self.forwardings.iter().map(forwarding::view).collect::<Value>(),
            "tags": self.tags,
        });
        merged([own, standard!(row), project(&row.project_id)])
    }
}

impl Created for FloatingIp {
    fn read_new(body: &mut Attributes) -> Result<NewFloatingIp> {
        body.get("dns_domain", dns::unpublished)?;
        body.get("dns_name", dns::unpublished)?;
        Ok(NewFloatingIp {
            project_id: body.project()?,
            floating_network_id: body.require("floating_network_id", id)?,
            address: IpRequest {
                subnet_id: body.or_default("subnet_id", nullable(id))?,
                ip_address: body.or_default("floating_ip_address", nullable(ip))?,
            },
            attributes: Self::read_change(body)?,
        })
    }

    async fn realise(call: &Call, mut new: Written<Vec<Self>>) -> Result<Vec<Self>> {
        let networks = new.value.iter().map(|floating_ip| floating_ip.row.floating_network_id);
        match network::any_adopted(call, networks.collect()).await? {
            true => call.deliver_or_delete(new, |floating_ip| floating_ip.row.id).await,
            false => {
                new.jobs.retain(|job| job.kind == JobKind::FloatingIp);
                call.deliver_within_quota(new, |floating_ip| floating_ip.row.id).await
            }
        }
    }
}

impl Updated for FloatingIp {
    fn read_change(body: &mut Attributes) -> Result<FloatingIpChange> {
        // As in Neutron, an empty update disassociates.
        if body.is_empty() {
            return Ok(FloatingIpChange { port_id: Some(None), ..FloatingIpChange::default() });
        }
        Ok(FloatingIpChange {
            description: body.get("description", text)?,
            port_id: body.get("port_id", nullable(id))?,
            fixed_ip_address: body.or_default("fixed_ip_address", nullable(ip))?,
            qos_policy_id: body.get("qos_policy_id", nullable(id))?,
        })
    }
}
