use serde_json::{Value, json};
use trefoil_plugin::Caller;
use trefoil_plugin::network::address_scope::{AddressScope, AddressScopeChange, NewAddressScope};

use crate::error::neutron::Result;
use crate::network::wire::convert::*;
use crate::network::wire::view::{merged, project};
use crate::network::wire::{Attributes, Created, Shown, Updated};

impl Shown for AddressScope {
    const PATH: &str = "address-scopes";
    const ENVELOPE: &str = "address_scope";
    const FIXED: &[&str] = &["ip_version"];

    fn view(&self, _: &Caller) -> Value {
        let row = &self.row;
        let own = json!({
            "id": row.id,
            "name": row.name,
            "ip_version": row.ip_version,
            "shared": self.shared,
        });
        merged([own, project(&row.project_id)])
    }
}

impl Created for AddressScope {
    fn read_new(body: &mut Attributes) -> Result<NewAddressScope> {
        Ok(NewAddressScope {
            project_id: body.project()?,
            ip_version: body.require("ip_version", ip_version)?.into(),
            attributes: Self::read_change(body)?,
        })
    }
}

impl Updated for AddressScope {
    fn read_change(body: &mut Attributes) -> Result<AddressScopeChange> {
        Ok(AddressScopeChange {
            name: body.get("name", text)?,
            shared: body.get("shared", boolean)?,
        })
    }
}
