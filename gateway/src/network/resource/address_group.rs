use axum::routing::put;
use axum::{Json, Router};
use serde_json::{Map, Value, json};
use trefoil_plugin::Caller;
use trefoil_plugin::network::address_group::{AddressGroup, AddressGroupChange, NewAddressGroup};

use crate::App;
use crate::error::neutron::Result;
use crate::network::wire::collection::{Updated, creatable, member, readable, updatable};
use crate::network::wire::convert::{list, *};
use crate::network::wire::view::{merged, project, standard};
use crate::network::wire::{Attributes, Call, Created, Shown};

impl Shown for AddressGroup {
    const PATH: &str = "address-groups";
    const ENVELOPE: &str = "address_group";
    const FIXED: &[&str] = &["addresses", "shared"];

    fn view(&self, _: &Caller) -> Value {
        let row = &self.row;
        let own = json!({"name": row.name, "addresses": *row.addresses, "shared": self.shared});
        merged([own, standard!(row), project(&row.project_id)])
    }
}

impl Created for AddressGroup {
    fn read_new(body: &mut Attributes) -> Result<NewAddressGroup> {
        let add = body.or_default("addresses", clearable(list(prefix)))?;
        let attributes = AddressGroupChange { add, ..Self::read_change(body)? };
        Ok(NewAddressGroup { project_id: body.project()?, attributes })
    }
}

impl Updated for AddressGroup {
    fn read_change(body: &mut Attributes) -> Result<AddressGroupChange> {
        let (name, description) = (body.get("name", text)?, body.get("description", text)?);
        Ok(AddressGroupChange { name, description, ..AddressGroupChange::default() })
    }
}

pub(super) fn routes() -> Router<App> {
    let action = |name| format!("{}/{name}", member::<AddressGroup>());
    (readable::<AddressGroup>().merge(creatable::<AddressGroup>()))
        .merge(updatable::<AddressGroup>())
        .route(&action("add_addresses"), put(|call| change_addresses(call, true)))
        .route(&action("remove_addresses"), put(|call| change_addresses(call, false)))
}

async fn change_addresses(mut call: Call, is_addition: bool) -> Result<Json<Value>> {
    let rule = if is_addition { "add_addresses" } else { "remove_addresses" };
    call.authorize::<AddressGroup>(&[rule], Map::new()).await?;
    let mut body = Attributes::of(&call.json()?, "body")?;
    let addresses = body.require("addresses", list(prefix))?;
    body.finish(|_| None)?;
    let (add, remove) = if is_addition { (addresses, Vec::new()) } else { (Vec::new(), addresses) };
    let change = AddressGroupChange { add, remove, ..AddressGroupChange::default() };
    let group =
        AddressGroup::apply(&call, call.id::<AddressGroup>()?, &change, call.revision()?).await?;
    Ok(Json(json!({ AddressGroup::ENVELOPE: group.view(&call.caller) })))
}

/// Unlike a rule's prefix, it must have its length.
fn prefix(value: &Value) -> Read<ipnet::IpNet> {
    plain(value).parse().map_err(|_| Refusal::is_not(value, "a valid IP subnet"))
}
