use std::collections::BTreeSet;
use std::net::IpAddr;

use serde::Serialize;
use serde_json::{Value, json};
use trefoil_plugin::Caller;
use trefoil_plugin::compute::server;
use trefoil_plugin::listing::Listing;
use trefoil_plugin::network::port::{
    BindingChange, Host, IpRequest, NewPort, OptionChange, PairRequest, PortChange,
};
use trefoil_plugin::network::view::Port;
use trefoil_plugin::{Error, alias};
use trefoil_store::value::{IpAllocation, JobKind, PortId};

use super::port_view::View;
use super::{dns, network};
use crate::error::neutron::Result;
use crate::network::wire::convert::*;
use crate::network::wire::{Attributes, Call, Created, Shown, Updated};

const VNIC_TYPES: &[&str] = &[
    "normal",
    "accelerator-direct",
    "accelerator-direct-physical",
    "baremetal",
    "direct",
    "direct-physical",
    "macvtap",
    "remote-managed",
    "smart-nic",
    "vdpa",
    "virtio-forwarder",
];

/// DHCP options for which an empty value means something: to send none.
const BLANKABLE_OPTIONS: &[&str] = &["router", "classless-static-route"];

impl Shown for Port {
    const PATH: &str = "ports";
    const ENVELOPE: &str = "port";
    const FIXED: &[&str] = &[
        "binding:vif_details",
        "binding:vif_type",
        "dns_assignment",
        "ip_allocation",
        "network_id",
        "segment_id",
        "status",
        "trunk_details",
    ];
    const UNSERVED: &[&str] = &[
        "data_plane_status",
        "device_profile",
        "dns_domain",
        "hardware_offload_type",
        "hints",
        "numa_affinity_policy",
        "propagate_uplink_status",
        "pvlan_community",
        "pvlan_type",
        "trusted",
    ];

    /// A guest that has moved asks for its ports by the id that it reads from metadata.
    async fn prepare_list(call: &Call, listing: &mut Listing) -> Result<()> {
        for (_, devices) in listing.filters.iter_mut().filter(|(name, _)| name == "device_id") {
            let ids = Vec::from_iter(devices.iter().filter_map(|id| id.parse().ok()));
            let aliases = alias::among(call.app.plugin.db(), ids).await.map_err(Error::from)?;
            devices.extend(aliases.iter().map(|alias| alias.top_id.to_string()));
        }
        Ok(())
    }

    fn view(&self, caller: &Caller) -> Value {
        json!(self.wire(caller))
    }

    fn wire(&self, caller: &Caller) -> impl Serialize {
        View::of(self, caller.sees_details())
    }

    fn spell_filter(name: &str, value: &Value) -> Read<String> {
        match plain(value) {
            term if name == "fixed_ips" && !term.contains('=') => {
                Err(Refusal::is_not(value, "of the form <key>=<value>").of_type("InvalidInput"))
            }
            term => Ok(term),
        }
    }
}

impl Created for Port {
    fn read_new(body: &mut Attributes) -> Result<NewPort> {
        Ok(NewPort {
            project_id: body.project()?,
            network_id: body.require("network_id", id)?,
            attributes: Self::read_change(body)?,
        })
    }

    async fn complete_new(call: &Call, new: &mut NewPort) -> Result<()> {
        Self::complete_change(call, &mut new.attributes).await
    }

    /// An address on a segment or an adopted network is the port's only once the pod has the port.
    async fn create(call: &Call, new: &[NewPort]) -> Result<Vec<Self>> {
        let plugin = &call.app.plugin;
        let mut created = plugin.create::<Self>(&call.caller, new).await?;
        if created.value.iter().all(|port| port.row.pod_id.is_none()) {
            // Its only jobs have groups admit its addresses, and no packet comes from those yet.
            return Ok(created.value);
        }
        let mut needs_pod = Vec::new();
        for Self { row, segment_id, .. } in &created.value {
            let may_be_adopted = row.pod_id.is_some() && row.ip_allocation != IpAllocation::None;
            needs_pod.push(
                segment_id.is_some()
                    || may_be_adopted && network::any_adopted(call, vec![row.network_id]).await?,
            );
        }
        if !needs_pod.contains(&true) {
            return Ok(call.deliver(created).await);
        }
        let others: Vec<_> = created.jobs.extract_if(.., |job| job.kind != JobKind::Port).collect();
        let ports = call.deliver_or_delete(created, |port| port.row.id).await?;
        let mut checked = ports.iter().zip(new).zip(needs_pod).filter(|(_, is)| *is);
        let checked = checked.try_for_each(|((port, new), _)| {
            port.check_got(named(&new.attributes))?;
            port.check_has_address()
        });
        if let Err(error) = checked {
            let ids: Vec<_> = ports.iter().map(|port| port.row.id).collect();
            return Err(call.withdraw::<Self>(&ids, error.into()).await);
        }
        call.app.jobs.run_now(&others).await;
        Ok(ports)
    }
}

impl Updated for Port {
    fn read_change(body: &mut Attributes) -> Result<PortChange> {
        let host = body.get("binding:host_id", clearable(text))?;
        Ok(PortChange {
            name: body.get("name", text)?,
            description: body.get("description", text)?,
            admin_state_up: body.get("admin_state_up", boolean)?,
            mac_address: body.get("mac_address", mac)?,
            fixed_ips: body.get("fixed_ips", fixed_ips)?,
            device_id: body.get("device_id", text)?,
            device_owner: body.get("device_owner", text)?,
            port_security_enabled: body.get("port_security_enabled", boolean)?,
            security_groups: body.get("security_groups", clearable(set(id)))?,
            allowed_address_pairs: body.get("allowed_address_pairs", clearable(list(pair)))?,
            extra_dhcp_opts: body.or_default("extra_dhcp_opts", clearable(options))?,
            qos_policy_id: body.get("qos_policy_id", nullable(id))?,
            dns_name: body.get("dns_name", dns::name)?,
            binding: BindingChange {
                host: host.map(|name| Host { name, pod: None }),
                vnic_type: body.get("binding:vnic_type", one_of(VNIC_TYPES))?,
                profile: body.get("binding:profile", clearable(object))?,
            },
        })
    }

    async fn complete_change(call: &Call, change: &mut PortChange) -> Result<()> {
        if let Some(host) = change.binding.host.as_mut().filter(|host| !host.name.is_empty()) {
            call.caller.require_admin("set binding:host_id")?;
            host.pod = call.app.jobs.pod_of_host(&host.name).await?;
        }
        dns::prepare(call, change.dns_name.as_deref()).await
    }

    /// New addresses on a segment are the port's only once the pod has them. Otherwise the whole
    /// update is taken back.
    async fn apply(
        call: &Call,
        id: PortId,
        change: &PortChange,
        revision: Option<i64>,
    ) -> Result<Self> {
        let (plugin, caller) = (&call.app.plugin, &call.caller);
        if change.fixed_ips.is_none() {
            return Ok(call.deliver(plugin.update(caller, id, change, revision).await?).await);
        }
        let term = call.provisional_term();
        let changed =
            plugin.update_provisionally::<Self>(caller, id, change, revision, term).await?;
        let Some(pending) = &changed.value.1 else { return Ok(call.deliver(changed).await.0) };
        let grant = async {
            call.finish(&[server::port_job(id, pending.pod_id)]).await?;
            let port = plugin.show::<Self>(caller, id).await?;
            port.check_got(named(change))?;
            port.check_has_address()?;
            Ok(port)
        };
        let port = call.settle(pending, grant).await?;
        call.deliver(changed).await;
        Ok(port)
    }
}

fn named(change: &PortChange) -> impl Iterator<Item = IpAddr> {
    change.fixed_ips.iter().flatten().filter_map(|request| request.ip_address)
}

pub(super) fn fixed_ips(value: &Value) -> Read<Vec<IpRequest>> {
    let request = |value: &Value| {
        let [subnet_id, ip_address] = partial_record(value, ["subnet_id", "ip_address"])?;
        Ok(IpRequest {
            subnet_id: subnet_id.map(id).transpose()?,
            ip_address: ip_address.map(ip).transpose()?,
        })
    };
    let (requests, mut seen) = (list(request)(value)?, BTreeSet::new());
    match requests.iter().filter_map(|request| request.ip_address).find(|&ip| !seen.insert(ip)) {
        Some(ip) => Err(Refusal::new(format_args!("Duplicate IP address '{ip}'"))),
        None => Ok(requests),
    }
}

fn pair(value: &Value) -> Read<PairRequest> {
    let [address, mac_address] = partial_record(value, ["ip_address", "mac_address"])?;
    let address = address.ok_or_else(|| {
        Refusal::new("An address pair needs an ip_address").of_type("AllowedAddressPairsMissingIP")
    })?;
    let ip_address = match plain(address).contains('/') {
        true => cidr(address)?.to_string(),
        false => ip(address)?.to_string(),
    };
    Ok(PairRequest { ip_address, mac_address: mac_address.map(mac).transpose()? })
}

fn options(value: &Value) -> Read<Vec<OptionChange>> {
    list(option)(value).map_err(|refusal| refusal.of_type("InvalidInput"))
}

fn option(value: &Value) -> Read<OptionChange> {
    let keys = ["opt_name", "opt_value", "ip_version"];
    let [Some(name), Some(setting), version] = partial_record(value, keys)? else {
        return Err(Refusal::is_not(value, "an option with opt_name and opt_value"));
    };
    let opt_name = one_line(text_up_to(64)(name)?)?;
    let opt_value = match nullable(text)(setting)? {
        Some(text) if !BLANKABLE_OPTIONS.contains(&opt_name.as_str()) => Some(one_line(text)?),
        setting => setting,
    };
    Ok(OptionChange { opt_name, opt_value, ip_version: version.map_or(Ok(4), ip_version)? })
}

fn one_line(text: String) -> Read<String> {
    if text.contains(['\n', '\r']) {
        return Err(Refusal::new("Multi-line strings are not permitted"));
    }
    not_blank(text)
}
