//! Ports, their security and their binding to hosts.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::interfaces::is_interface;
use super::{Kind, Neutron, authorize};
use crate::http::{Error, Result};
use crate::keystone::Caller;
use crate::pod::hosts;
use crate::table::{Row, fields};

const MAX_ADDRESS_PAIRS: usize = 10;

impl Neutron {
    pub(super) fn create_port(
        &mut self,
        mut row: Value,
        body: &Value,
        caller: &Caller,
    ) -> Result<()> {
        let network = self.visible(Kind::Network, row.text("network_id"), caller)?;
        let is_trusted = row.text("device_owner").starts_with("network:");
        let secured = !is_trusted && network["port_security_enabled"] == true;
        self.authorize_port(&row, body, caller)?;
        if body.get("port_security_enabled").is_none() {
            row["port_security_enabled"] = secured.into();
        }
        if body.get("mac_address").is_none() {
            row["mac_address"] = random_mac().into();
        }
        let default_group = self.default_group(row.text("project_id"));
        if body.get("security_groups").is_none() && row["port_security_enabled"] == true {
            row["security_groups"] = json!([default_group]);
        }
        let wanted = body["fixed_ips"].as_array().map(Vec::as_slice);
        let is_deferred =
            self.is_routed(row.text("network_id")) && row.text("binding:host_id").is_empty();
        row["ip_allocation"] = match wanted {
            Some([]) => "none",
            None if is_deferred => "deferred",
            _ => "immediate",
        }
        .into();
        row["fixed_ips"] = self.allocate(&row, wanted)?;
        self.save_port(row, body, caller)
    }

    pub(super) fn update_port(
        &mut self,
        mut row: Value,
        changes: &Value,
        caller: &Caller,
    ) -> Result<()> {
        self.authorize_port(&row, changes, caller)?;
        authorize(caller.is_admin() || changes.get("mac_address").is_none(), "mac_address")?;
        let old = self.find(Kind::Port, row.id())?;
        if row["mac_address"] != old["mac_address"] && old["binding:vif_type"] == "ovs" {
            let message = format!("Port {} is bound, so its MAC cannot change.", row.id());
            return Err(Error::typed(409, "PortBound", message));
        }
        if row["port_security_enabled"] == false
            && changes.get("security_groups").is_none()
            && !row.items("security_groups").is_empty()
        {
            let message = "Port has security group associated. Cannot disable port security.";
            return Err(Error::typed(409, "PortSecurityPortHasSecurityGroup", message));
        }
        if changes.get("fixed_ips").or(changes.get("mac_address")).is_some() {
            row["fixed_ips"] = self.allocate(&row, Some(row.items("fixed_ips")))?;
        } else {
            row["fixed_ips"] = self.addresses_on(old, row.text("binding:host_id"))?;
        }
        row["extra_dhcp_opts"] =
            merge_options(old.items("extra_dhcp_opts"), changes.items("extra_dhcp_opts"));
        self.save_port(row, changes, caller)
    }

    fn save_port(&mut self, mut port: Value, body: &Value, caller: &Caller) -> Result<()> {
        let mac = port.text("mac_address").to_lowercase();
        let is_rival =
            |other: &Value| other["network_id"] == port["network_id"] && other.id() != port.id();
        if self[Kind::Port].with("mac_address", &mac).any(is_rival) {
            let message = format!("The mac address {mac} is in use.");
            return Err(Error::typed(409, "MacAddressInUse", message));
        }
        let mut kinds = BTreeSet::new();
        for group in body.items("security_groups").iter().filter_map(Value::as_str) {
            kinds.insert(self.visible(Kind::Group, group, caller)?["stateful"] == true);
        }
        if kinds.len() > 1 {
            let message = "A port cannot have both stateful and stateless security groups.";
            return Err(Error::typed(409, "SecurityGroupConflict", message));
        }
        check_security(&port)?;
        self.check_router_port(&port)?;
        let with_mac = |pair: &Value| {
            let mac = pair["mac_address"].as_str().unwrap_or(&mac);
            json!({"ip_address": pair["ip_address"], "mac_address": mac})
        };
        let host = port.text("binding:host_id");
        let vif_type = match host {
            "" => "unbound",
            _ if hosts(self.number).contains(&host.into()) => "ovs",
            _ => "binding_failed",
        };
        port.merge(&json!({
            "mac_address": mac,
            "security_groups": port.items("security_groups"),
            "allowed_address_pairs": port.items("allowed_address_pairs").iter().map(with_mac).collect::<Value>(),
            "extra_dhcp_opts": merge_options(&[], port.items("extra_dhcp_opts")),
            "binding:host_id": host,
            "binding:vif_type": vif_type,
        }));
        self.ports_to_plug.push(port.id().into());
        self[Kind::Port].put(port);
        Ok(())
    }

    /// Guests on a shared network may not choose what could impersonate its other users.
    fn authorize_port(&self, port: &Value, body: &Value, caller: &Caller) -> Result<()> {
        fields(body).try_for_each(|(field, value)| {
            let allowed = match field {
                "binding:profile" if !self.backend.is_zed() => caller.has_role("service"),
                "binding:host_id" | "binding:profile" => caller.is_admin(),
                "device_owner" if !body.text(field).starts_with("network:") => true,
                "fixed_ips" if body.items(field).iter().all(|it| it["ip_address"].is_null()) => {
                    true
                }
                "allowed_address_pairs" if *value == json!([]) => true,
                "mac_address"
                | "fixed_ips"
                | "device_owner"
                | "port_security_enabled"
                | "allowed_address_pairs" => self.owns_network(port, caller),
                _ => true,
            };
            authorize(allowed, field)
        })
    }

    /// A port is `DOWN` in the reply that binds it, and `ACTIVE` from then on.
    pub(super) fn plug_bound_ports(&mut self) {
        self.bind_subports();
        for id in std::mem::take(&mut self.ports_to_plug) {
            let Some(port) = self[Kind::Port].get_mut(&id) else { continue };
            let is_routers = is_interface(port) && port["device_id"] != "";
            let is_plugged = is_routers || port["binding:vif_type"] == "ovs";
            let is_up = is_plugged && port["admin_state_up"] == true;
            port["status"] = if is_up { "ACTIVE" } else { "DOWN" }.into();
        }
    }

    /// Gives a port to a server on a host, or with empty strings takes it back.
    pub(crate) fn bind(&mut self, port: &str, server: &str, owner: &str, host: &str) {
        let binding = json!({
            "device_id": server,
            "device_owner": owner,
            "binding:host_id": host,
            "binding:vif_type": if host.is_empty() { "unbound" } else { "ovs" },
        });
        self.amend(Kind::Port, port, &binding);
        if self.backend.is_ovn() {
            let details =
                if host.is_empty() { json!({}) } else { json!({"bound_drivers": {"0": "ovn"}}) };
            self.amend(Kind::Port, port, &json!({"binding:vif_details": details}));
        }
        self.ports_to_plug.push(port.into());
        self.plug_bound_ports();
    }
}

fn check_security(port: &Value) -> Result<()> {
    let (groups, pairs) = (port.items("security_groups"), port.items("allowed_address_pairs"));
    let secured = port["port_security_enabled"] == true;
    if !secured && !groups.is_empty() {
        let message = "Port security must be enabled in order to use security groups.";
        Err(Error::typed(400, "PortSecurityAndIPRequiredForSecurityGroups", message))
    } else if !secured && !pairs.is_empty() {
        let message = "Port security must be enabled in order to have allowed address pairs.";
        Err(Error::typed(409, "AddressPairAndPortSecurityRequired", message))
    } else if pairs.len() > MAX_ADDRESS_PAIRS {
        let message = format!("A port has at most {MAX_ADDRESS_PAIRS} allowed address pairs.");
        Err(Error::typed(400, "AllowedAddressPairExhausted", message))
    } else {
        Ok(())
    }
}

/// Unlike other lists, DHCP options are changed one by one: a null value removes one.
fn merge_options(old: &[Value], changes: &[Value]) -> Value {
    let mut options = old.to_vec();
    for change in changes {
        let mut option = json!({"ip_version": 4});
        option.merge(change);
        options.retain(|old| ["opt_name", "ip_version"].iter().any(|key| old[key] != option[key]));
        if !option["opt_value"].is_null() {
            options.push(option);
        }
    }
    options.into()
}

pub(super) fn random_mac() -> String {
    let [a, b, c]: [u8; 3] = rand::random();
    format!("fa:16:3e:{a:02x}:{b:02x}:{c:02x}")
}
