//! The operations that take a switch from its rows to a network's wanted state.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;

use serde_json::{Value, json};
use trefoil_l2gw_protocol::Wanted;
use uuid::Uuid;

use super::Switch;
use super::rows::{FLOOD, GENERATION, MARK, Port, Reference, Rows, equal, name_of};

/// The tables whose rows refer to a logical switch, and so must go with it.
const MAC_TABLES: [&str; 4] =
    ["Ucast_Macs_Remote", "Mcast_Macs_Remote", "Ucast_Macs_Local", "Mcast_Macs_Local"];

/// One transaction.
pub(super) struct Plan {
    pub(super) operations: Vec<Value>,
    /// What they change, in words. Recording the generation does not count.
    pub(super) steps: Vec<String>,
    logical: Reference,
    locators: BTreeMap<IpAddr, Reference>,
}

impl Plan {
    /// The error says why this switch cannot carry the network.
    pub(super) fn carrying(
        switch: &Switch,
        network: Uuid,
        wanted: &Wanted,
        rows: &Rows,
    ) -> Result<Self, String> {
        let device = rows.device.as_ref().ok_or("the database has no such physical switch")?;
        if !device.tunnel_ips.contains(&wanted.tunnel_ip) {
            return Err(format!("{} is not one of its tunnel_ips", wanted.tunnel_ip));
        }
        if rows.logical.is_some() && rows.own().is_none() {
            return Err(format!("logical switch {} is not trefoil's", name_of(network)));
        }
        let mut plan = Self::new(network, rows);
        plan.keep_logical_switch(network, wanted, rows);
        plan.keep_bindings(switch, rows)?;
        plan.keep_flooding(wanted, rows);
        plan.keep_unicast(wanted, rows);
        Ok(plan)
    }

    /// A logical switch that has the network's name must be ours.
    pub(super) fn removing(network: Uuid, generation: u64, rows: &Rows) -> Self {
        let mut plan = Self::new(network, rows);
        // Even if there is nothing to remove: the call that would write it may be on its way.
        plan.operations.push(rows.withdrawals.record(network, generation));
        if rows.own().is_none() {
            return plan;
        }
        rows.bindings().for_each(|(port, vlan)| plan.unbind(port, vlan));
        for table in MAC_TABLES {
            let of_network = equal("logical_switch", plan.logical.clone());
            plan.operations.push(json!({"op": "delete", "table": table, "where": of_network}));
        }
        plan.operations.push(delete("Logical_Switch", &plan.logical));
        plan
    }

    /// Every transaction changes the generation, so this one fails if another has come between.
    /// The MAC tables have no unique index that would keep out a second copy of a row.
    fn new(network: Uuid, rows: &Rows) -> Self {
        let as_read = rows.own().map(|own| json!({"other_config": own.other_config}));
        let guard = json!({
            "op": "wait", "timeout": 0, "table": "Logical_Switch",
            "where": equal("name", name_of(network)),
            "columns": ["other_config"], "until": "==", "rows": Vec::from_iter(as_read),
        });
        Self {
            operations: vec![guard],
            steps: Vec::new(),
            logical: rows.own().map_or(json!(["named-uuid", "logical"]), |own| own.id.clone()),
            locators: rows.locators.clone(),
        }
    }

    fn keep_logical_switch(&mut self, network: Uuid, wanted: &Wanted, rows: &Rows) {
        // The switch copies flooded frames itself, since no peer would do it for it.
        let mut row = json!({"tunnel_key": wanted.vni, "replication_mode": "source_node"});
        let generation = json!([GENERATION, wanted.generation.to_string()]);
        let Some(own) = rows.own() else {
            // The network may have come and gone since it was found missing.
            self.operations.push(rows.withdrawals.guard());
            row["name"] = name_of(network).into();
            row["other_config"] = json!(["map", [[MARK, network], generation]]);
            let insert = insert_as("logical", "Logical_Switch", row);
            return self.step("make the logical switch".into(), insert);
        };
        let mutations = json!([
            ["other_config", "delete", ["set", [GENERATION]]],
            ["other_config", "insert", ["map", [generation]]],
        ]);
        self.operations.push(mutate("Logical_Switch", &own.id, mutations));
        if own.vni != Some(wanted.vni) || !own.replicates_at_source {
            let own = equal("_uuid", own.id.clone());
            let update =
                json!({"op": "update", "table": "Logical_Switch", "where": own, "row": row});
            self.step("set the VNI and the replication mode".into(), update);
        }
    }

    fn keep_bindings(&mut self, switch: &Switch, rows: &Rows) -> Result<(), String> {
        let vlan = switch.vlan.ok_or("the network has no VLAN there")?.into();
        for (port, bound) in rows.bindings() {
            if !(bound == vlan && port.is_of_device && switch.ports.contains(&port.name)) {
                self.unbind(port, bound);
            }
        }
        for name in &switch.ports {
            let port = rows.ports.iter().find(|port| port.is_of_device && port.name == *name);
            let port = port.ok_or_else(|| format!("it has no port {name}"))?;
            match port.bindings.get(&vlan) {
                Some(bound) if *bound == self.logical => {}
                Some(_) => {
                    return Err(format!("VLAN {vlan} of {name} belongs to another logical switch"));
                }
                None => {
                    // An insertion never replaces a binding that has appeared meanwhile.
                    let binding =
                        json!([["vlan_bindings", "insert", ["map", [[vlan, self.logical]]]]]);
                    let bind = mutate("Physical_Port", &port.id, binding);
                    self.step(format!("bind VLAN {vlan} of {name}"), bind);
                }
            }
        }
        Ok(())
    }

    fn unbind(&mut self, port: &Port, vlan: u64) {
        let binding = json!([["vlan_bindings", "delete", ["map", [[vlan, self.logical]]]]]);
        let unbind = mutate("Physical_Port", &port.id, binding);
        self.step(format!("unbind VLAN {vlan} of {}", port.name), unbind);
    }

    /// A set of locators can be neither changed nor empty, so the row is replaced.
    fn keep_flooding(&mut self, wanted: &Wanted, rows: &Rows) {
        let peers = &wanted.peers;
        let mut is_missing = !peers.is_empty();
        for flood in &rows.floods {
            if is_missing && flood.peers == *peers {
                is_missing = false;
            } else {
                self.step("remove a flood list".into(), delete("Mcast_Macs_Remote", &flood.id));
            }
        }
        if is_missing {
            let locators: Vec<_> = peers.iter().map(|&peer| self.locator(peer)).collect();
            let set = json!({"locators": ["set", locators]});
            self.operations.push(insert_as("flood", "Physical_Locator_Set", set));
            let set = ["named-uuid", "flood"];
            let row = json!({"MAC": FLOOD, "logical_switch": self.logical, "locator_set": set});
            self.step("add the flood list".into(), insert("Mcast_Macs_Remote", row));
        }
    }

    fn keep_unicast(&mut self, wanted: &Wanted, rows: &Rows) {
        let entries = wanted.remote_macs.iter().filter(|_| wanted.population).map(|entry| {
            let ip = entry.ips.iter().find(|ip| ip.is_ipv4()).map(ToString::to_string);
            (entry.mac.to_string(), ip.unwrap_or_default(), entry.peer)
        });
        let mut missing: BTreeSet<_> = entries.collect();
        for row in &rows.unicast {
            let entry = row.peer.map(|peer| (row.mac.clone(), row.ip.clone(), peer));
            if !entry.is_some_and(|entry| missing.remove(&entry)) {
                self.step(format!("remove {}", row.mac), delete("Ucast_Macs_Remote", &row.id));
            }
        }
        for (mac, ip, peer) in missing {
            let locator = self.locator(peer);
            let row = json!({"MAC": mac, "ipaddr": ip, "logical_switch": self.logical, "locator": locator});
            self.step(format!("add {mac} at {peer}"), insert("Ucast_Macs_Remote", row));
        }
    }

    /// Locators are shared, and the database drops those that nothing refers to.
    fn locator(&mut self, peer: IpAddr) -> Reference {
        let name = format!("locator{}", self.locators.len());
        let add = || {
            let row = json!({"encapsulation_type": "vxlan_over_ipv4", "dst_ip": peer});
            self.operations.push(insert_as(&name, "Physical_Locator", row));
            json!(["named-uuid", name])
        };
        self.locators.entry(peer).or_insert_with(add).clone()
    }

    fn step(&mut self, words: String, operation: Value) {
        self.steps.push(words);
        self.operations.push(operation);
    }
}

fn insert(table: &str, row: Value) -> Value {
    json!({"op": "insert", "table": table, "row": row})
}

fn insert_as(name: &str, table: &str, row: Value) -> Value {
    json!({"op": "insert", "table": table, "row": row, "uuid-name": name})
}

fn mutate(table: &str, id: &Reference, mutations: Value) -> Value {
    let row = equal("_uuid", id.clone());
    json!({"op": "mutate", "table": table, "where": row, "mutations": mutations})
}

fn delete(table: &str, id: &Reference) -> Value {
    json!({"op": "delete", "table": table, "where": equal("_uuid", id.clone())})
}
