//! Address groups.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::{Kind, Neutron};
use crate::http::{Error, Request, Response, Result};
use crate::table::Row;

impl Neutron {
    pub(super) fn change_addresses(&mut self, id: &str, adds: bool, request: &Request) -> Result {
        let (kind, caller) = (Kind::AddressGroup, &request.caller);
        kind.check_create(&request.body)?;
        let (old, named) = (addresses(self.owned(kind, id, caller)?), addresses(&request.body));
        let new = match adds {
            true if old.is_disjoint(&named) => &old | &named,
            true => {
                return Err(Error::typed(
                    400,
                    "AddressesAlreadyExist",
                    "The group has some already.",
                ));
            }
            false if old.is_superset(&named) => &old - &named,
            false => return Err(Error::typed(404, "AddressesNotFound", "The group lacks some.")),
        };
        self.amend(kind, id, &json!({ "addresses": new }));
        Ok(Response::ok(json!({"address_group": self.find(kind, id)?})))
    }

    pub(super) fn release_address_group(&self, id: &str) -> Result<()> {
        if self[Kind::Rule].with("remote_address_group_id", id).next().is_some() {
            return Err(Error::typed(
                409,
                "AddressGroupInUse",
                format!("Address group {id} is in use."),
            ));
        }
        Ok(())
    }
}

fn addresses(group: &Value) -> BTreeSet<String> {
    group.items("addresses").iter().filter_map(Value::as_str).map(String::from).collect()
}
