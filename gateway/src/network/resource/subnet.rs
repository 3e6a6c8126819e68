use serde_json::{Value, json};
use trefoil_plugin::Caller;
use trefoil_plugin::network::subnet::{NewSubnet, SubnetChange};
use trefoil_plugin::network::view::Subnet;
use trefoil_store::Written;
use trefoil_store::value::{HostRoute, IpRange};

use crate::error::neutron::Result;
use crate::network::wire::convert::*;
use crate::network::wire::view::{merged, project, standard};
use crate::network::wire::{Attributes, Call, Created, Shown, Updated};

impl Shown for Subnet {
    const PATH: &str = "subnets";
    const ENVELOPE: &str = "subnet";
    const FIXED: &[&str] = &[
        "cidr",
        "ip_version",
        "ipv6_address_mode",
        "ipv6_ra_mode",
        "network_id",
        "prefixlen",
        "router:external",
        "subnetpool_id",
        "use_default_subnetpool",
    ];
    const UNSERVED: &[&str] = &["dns_publish_fixed_ip", "leak_routes", "service_types"];

    fn view(&self, caller: &Caller) -> Value {
        let row = &self.row;
        let own = json!({
            "name": row.name,
            "network_id": row.network_id,
            "ip_version": row.ip_version,
            "cidr": *row.cidr,
            "gateway_ip": row.gateway_ip.as_deref(),
            "enable_dhcp": row.enable_dhcp,
            "allocation_pools": *row.allocation_pools,
            "dns_nameservers": *row.dns_nameservers,
            "host_routes": *row.host_routes,
            "ipv6_ra_mode": row.ipv6_ra_mode,
            "ipv6_address_mode": row.ipv6_address_mode,
            "subnetpool_id": row.subnetpool_id,
            "router:external": self.is_external,
            "tags": self.tags,
        });
        let for_admins =
            caller.sees_details().then(|| json!({ "segment_id": row.segment_id })).into();
        merged([own, standard!(row), project(&row.project_id), for_admins])
    }

    fn spell_filter(name: &str, value: &Value) -> Read<String> {
        Ok(match name {
            "cidr" => loose_cidr(value)?.to_string(),
            "gateway_ip" => ip(value).map_or_else(|_| plain(value), |ip| ip.to_string()),
            _ => plain(value),
        })
    }
}

impl Created for Subnet {
    fn read_new(body: &mut Attributes) -> Result<NewSubnet> {
        Ok(NewSubnet {
            project_id: body.project()?,
            network_id: body.require("network_id", id)?,
            ip_version: body.require("ip_version", ip_version)?.into(),
            cidr: body.or_default("cidr", nullable(loose_cidr))?,
            prefixlen: body
                .get("prefixlen", natural)?
                .map(|bits| bits.try_into().unwrap_or(u8::MAX)),
            subnetpool_id: body.or_default("subnetpool_id", nullable(id))?,
            use_default_subnetpool: body.or_default("use_default_subnetpool", boolean)?,
            ipv6_ra_mode: body.get("ipv6_ra_mode", word)?,
            ipv6_address_mode: body.get("ipv6_address_mode", word)?,
            attributes: Self::read_change(body)?,
        })
    }

    async fn realise(call: &Call, new: Written<Vec<Self>>) -> Result<Vec<Self>> {
        call.deliver_within_quota(new, |it| it.row.id).await
    }
}

impl Updated for Subnet {
    fn read_change(body: &mut Attributes) -> Result<SubnetChange> {
        Ok(SubnetChange {
            name: body.get("name", text)?,
            description: body.get("description", text)?,
            gateway_ip: body.get("gateway_ip", nullable(ip))?,
            enable_dhcp: body.get("enable_dhcp", boolean)?,
            allocation_pools: body.get("allocation_pools", list(pool))?,
            dns_nameservers: body.get("dns_nameservers", clearable(set(ip)))?,
            host_routes: body.get("host_routes", clearable(set(route)))?,
            segment_id: body.get("segment_id", nullable(id))?,
        })
    }
}

fn pool(value: &Value) -> Read<IpRange> {
    let [start, end] = record(value, ["start", "end"])?;
    Ok(IpRange { start: ip(start)?, end: ip(end)? })
}

pub(super) fn route(value: &Value) -> Read<HostRoute> {
    let [prefix, nexthop] = record(value, ["destination", "nexthop"])?;
    let destination = cidr(prefix)?;
    if destination != destination.trunc() || destination.addr().is_loopback() {
        return Err(Refusal::is_not(prefix, "a routable CIDR without host bits"));
    }
    Ok(HostRoute { destination, nexthop: ip(nexthop)? })
}
