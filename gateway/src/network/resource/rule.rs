use ipnet::IpNet;
use serde_json::{Value, json};
use trefoil_plugin::listing::Listing;
use trefoil_plugin::network::address_group::AddressGroup;
use trefoil_plugin::network::security_group::{NewRule, SecurityGroupRule};
use trefoil_plugin::network::view::SecurityGroup;
use trefoil_plugin::{Caller, Resource};
use trefoil_store::Written;
use trefoil_store::table::Rule;
use trefoil_store::value::{Ethertype, GroupId};

use crate::error::neutron::Result;
use crate::network::wire::convert::*;
use crate::network::wire::view::{merged, project, standard};
use crate::network::wire::{Attributes, Call, Created, Shown};

impl Shown for SecurityGroupRule {
    const PATH: &str = "security-group-rules";
    const ENVELOPE: &str = "security_group_rule";
    const FIXED: &[&str] = &["normalized_cidr"];

    fn view(&self, _: &Caller) -> Value {
        view(&self.row)
    }

    fn spell_filter(name: &str, value: &Value) -> Read<String> {
        Ok(match name {
            "ethertype" => ethertype(value)?.to_string(),
            "protocol" => plain(value).to_lowercase(),
            "remote_ip_prefix" => prefix(value)?.map(|net| net.to_string()).unwrap_or_default(),
            _ => plain(value),
        })
    }

    async fn prepare_list(call: &Call, listing: &mut Listing) -> Result<()> {
        SecurityGroup::prepare_list(call, listing).await
    }
}

pub(super) fn view(row: &Rule) -> Value {
    let own = json!({
        "security_group_id": row.security_group_id,
        "direction": row.direction,
        "ethertype": row.ethertype,
        "protocol": row.protocol,
        "port_range_min": row.port_range_min,
        "port_range_max": row.port_range_max,
        "remote_ip_prefix": row.remote_ip_prefix.as_deref(),
        "normalized_cidr": row.remote_ip_prefix.map(|prefix| prefix.trunc()),
        "remote_group_id": row.remote_group_id,
        "remote_address_group_id": row.remote_address_group_id,
    });
    merged([own, standard!(row), project(&row.project_id)])
}

impl Created for SecurityGroupRule {
    fn read_new(body: &mut Attributes) -> Result<NewRule> {
        let remote_group = body.or_default("remote_group_id", clearable(text))?;
        let addresses = body.or_default("remote_address_group_id", clearable(text))?;
        let group = body.require("security_group_id", text_up_to(36))?;
        Ok(NewRule {
            project_id: body.project()?,
            direction: body.require("direction", word)?,
            ethertype: body.get("ethertype", ethertype)?.unwrap_or(Ethertype::Ipv4),
            protocol: body.or_default("protocol", nullable(|name| Ok(plain(name))))?,
            port_range_min: body.or_default("port_range_min", nullable(port))?,
            port_range_max: body.or_default("port_range_max", nullable(port))?,
            remote_ip_prefix: body.or_default("remote_ip_prefix", prefix)?,
            description: body.or_default("description", text)?,
            remote_group_id: (!remote_group.is_empty())
                .then(|| group_id(&remote_group))
                .transpose()?,
            remote_address_group_id: (!addresses.is_empty())
                .then(|| addresses.parse().map_err(|_| AddressGroup::missing(&addresses)))
                .transpose()?,
            security_group_id: group_id(&group)?,
        })
    }

    async fn realise(call: &Call, new: Written<Vec<Self>>) -> Result<Vec<Self>> {
        call.deliver_within_quota(new, |it| it.row.id).await
    }
}

/// Neutron looks these up without checking that they are ids.
fn group_id(text: &str) -> Result<GroupId> {
    Ok(text.parse().map_err(|_| SecurityGroup::missing(text))?)
}

fn ethertype(value: &Value) -> Read<Ethertype> {
    let is_named = |kind: &Ethertype| kind.as_str().eq_ignore_ascii_case(&plain(value));
    Ethertype::ALL.iter().copied().find(is_named).ok_or_else(|| {
        Refusal::is_not(value, "IPv4 or IPv6").of_type("SecurityGroupRuleInvalidEtherType")
    })
}

fn port(value: &Value) -> Read<u16> {
    integer(value).ok().and_then(|port| port.try_into().ok()).ok_or_else(|| {
        Refusal::new(format_args!("Invalid value for port {}", plain(value)))
            .of_type("SecurityGroupInvalidPortValue")
    })
}

fn prefix(value: &Value) -> Read<Option<IpNet>> {
    if value.is_null() || value == "" {
        return Ok(None);
    }
    loose_cidr(value).map(Some).map_err(|refusal| refusal.of_type("InvalidCIDR"))
}
