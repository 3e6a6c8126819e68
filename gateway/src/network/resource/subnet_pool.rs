use serde_json::{Value, json};
use trefoil_plugin::Caller;
use trefoil_plugin::network::subnet_pool::{NewSubnetPool, SubnetPoolChange};
use trefoil_plugin::network::view::SubnetPool;

use crate::error::neutron::Result;
use crate::network::wire::convert::*;
use crate::network::wire::view::{merged, project, standard};
use crate::network::wire::{Attributes, Created, Shown, Updated};

impl Shown for SubnetPool {
    const PATH: &str = "subnetpools";
    const ENVELOPE: &str = "subnetpool";
    const FIXED: &[&str] = &["ip_version", "shared"];

    fn view(&self, _: &Caller) -> Value {
        let row = &self.row;
        let own = json!({
            "name": row.name,
            "ip_version": row.ip_version,
            "prefixes": *row.prefixes,
            // Neutron shows these as text.
            "min_prefixlen": row.min_prefixlen.to_string(),
            "max_prefixlen": row.max_prefixlen.to_string(),
            "default_prefixlen": row.default_prefixlen.to_string(),
            "default_quota": row.default_quota,
            "shared": self.shared,
            "is_default": row.is_default,
            "address_scope_id": row.address_scope_id,
            "tags": self.tags,
        });
        merged([own, standard!(row), project(&row.project_id)])
    }
}

impl Created for SubnetPool {
    fn read_new(body: &mut Attributes) -> Result<NewSubnetPool> {
        body.expect("name")?;
        body.expect("prefixes")?;
        Ok(NewSubnetPool {
            project_id: body.project()?,
            shared: body.or_default("shared", boolean)?,
            attributes: Self::read_change(body)?,
        })
    }
}

impl Updated for SubnetPool {
    fn read_change(body: &mut Attributes) -> Result<SubnetPoolChange> {
        Ok(SubnetPoolChange {
            name: body.get("name", |name| not_blank(text(name)?))?,
            description: body.get("description", text)?,
            prefixes: body.get("prefixes", set(cidr))?,
            min_prefixlen: body.get("min_prefixlen", at_least(0))?,
            max_prefixlen: body.get("max_prefixlen", at_least(0))?,
            default_prefixlen: body.get("default_prefixlen", at_least(0))?,
            default_quota: body.get("default_quota", at_least(0))?,
            is_default: body.get("is_default", boolean)?,
            address_scope_id: body.get("address_scope_id", nullable(id))?,
        })
    }
}
