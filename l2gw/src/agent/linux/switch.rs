//! Our ports on Open vSwitch. Each carries this agent's mark, and no other port is touched.
//!
//! Under ML2/OVS a port's VLAN tag is all that keeps networks apart, and Neutron's agent sets it
//! some time after the port appears. So a port starts on the dead VLAN, and its tag is Neutron's
//! from then on. OVN pays no heed to tags, so the agent need not know which of the two a host has.

use std::collections::BTreeSet;
use std::path::PathBuf;

use serde_json::{Value, json};
use trefoil_l2gw_drivers::ovsdb::{Ovsdb, Servers, entry, mark, members, select};
use trefoil_l2gw_protocol::Mac;
use uuid::Uuid;

use crate::agent::data_plane::{Part, Port};
use crate::agent::{Context, Fault};

/// Where Neutron keeps the ports that belong to no network.
pub(super) const DEAD_VLAN: u16 = 4095;
/// Its longest pause between attempts to reach the database is 8 seconds.
const VSWITCHD_PATIENCE_MS: u32 = 9000;
const PORT_COLUMNS: &[&str] = &["name", "tag", "vlan_mode", "trunks"];

/// What a port's row lets through a bridge that switches by VLAN.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Vlan {
    Untagged,
    Dead,
    /// That of one network.
    Access,
    /// It has a tag and yet passes other networks' frames, which Neutron never arranges.
    Leaky,
}

pub(super) struct Switch {
    ovsdb: Ovsdb,
    /// The `external_ids` of our ports.
    mark: Value,
}

impl Switch {
    pub(super) fn new(socket: PathBuf, owner: &str) -> Self {
        let ovsdb = Ovsdb { servers: Servers::at_socket(socket), database: "Open_vSwitch" };
        Self { ovsdb, mark: mark(owner) }
    }

    pub(super) async fn ports(&self) -> Result<Vec<String>, Fault> {
        let query = select("Port", json!([["external_ids", "includes", self.mark]]), &["name"]);
        let [ports] = self.ovsdb.transact([query]).await.context("list our ports")?;
        Ok(ports.rows.iter().filter_map(|row| row["name"].as_str()).map(String::from).collect())
    }

    /// The host's name in OVN. `None` on a host without OVN, or if the database does not say.
    pub(super) async fn chassis_name(&self) -> Option<String> {
        let query = select("Open_vSwitch", json!([]), &["external_ids"]);
        let [root] = self.ovsdb.transact([query]).await.ok()?;
        let settings = &root.rows.first()?["external_ids"];
        entry(settings, "ovn-remote").and(entry(settings, "hostname")).map(String::from)
    }

    /// The port, and whether the pod has wired it.
    pub(super) async fn observe(
        &self,
        bridge: &str,
        name: &str,
    ) -> Result<(Part<Port>, bool), Fault> {
        let Some(port) = self.find(name).await? else { return Ok((Part::Absent, false)) };
        let on_bridge = json!([["name", "==", bridge], ["ports", "includes", port]]);
        let queries = [
            select("Bridge", on_bridge, &["name"]),
            select("Port", json!([["_uuid", "==", port]]), PORT_COLUMNS),
            select("Interface", json!([["name", "==", name]]), &["external_ids", "ofport"]),
        ];
        let found = self.ovsdb.transact(queries).await.context(format!("read port {name}"))?;
        let [Some(_), Some(port), Some(interface)] = found.each_ref().map(|it| it.rows.first())
        else {
            return Ok((Part::Damaged, false));
        };
        let (vlan, label) = (Vlan::of(port), |key| entry(&interface["external_ids"], key));
        let id = label("iface-id").and_then(|id| id.parse().ok());
        let Some(id) = id.filter(|_| vlan != Vlan::Leaky) else {
            return Ok((Part::Damaged, false));
        };
        let mac = label("attached-mac").and_then(|mac| mac.parse().ok());
        let is_claimed = vlan == Vlan::Access || label("ovn-installed") == Some("true");
        let port = Port { id, mac, has_tag: vlan != Vlan::Untagged };
        Ok((Part::Intact(port), is_claimed && interface["ofport"] != -1))
    }

    /// The names of the ports that the pod has wired.
    pub(super) async fn wired(&self) -> Result<Vec<String>, Fault> {
        let installed = json!(["map", [["ovn-installed", "true"]]]);
        let queries = [
            select("Port", json!([["external_ids", "includes", self.mark]]), PORT_COLUMNS),
            select("Interface", json!([["external_ids", "includes", installed]]), &["name"]),
            select("Interface", json!([["ofport", "==", -1]]), &["name"]),
        ];
        let [ports, installed, failed] =
            self.ovsdb.transact(queries).await.context("list our ports")?;
        let [installed, failed] = [&installed, &failed]
            .map(|it| BTreeSet::from_iter(it.rows.iter().filter_map(|row| row["name"].as_str())));
        let wired = ports.rows.iter().filter_map(|port| {
            let name = port["name"].as_str()?;
            let is_claimed = Vlan::of(port) == Vlan::Access || installed.contains(name);
            (is_claimed && !failed.contains(name)).then(|| name.to_owned())
        });
        Ok(wired.collect())
    }

    pub(super) async fn plug(
        &self,
        bridge: &str,
        name: &str,
        port_id: Uuid,
        mac: Option<Mac>,
    ) -> Result<(), Fault> {
        let doing = format!("add port {name} to {bridge}");
        let mut labels = vec![json!(["iface-id", port_id]), json!(["iface-status", "active"])];
        labels.extend(mac.map(|mac| json!(["attached-mac", mac])));
        let interface = json!({"name": name, "external_ids": ["map", labels]});
        let mut port = dead();
        port["name"] = json!(name);
        port["interfaces"] = json!(["named-uuid", "device"]);
        port["external_ids"] = self.mark.clone();
        let changes = [
            json!({"op": "insert", "table": "Interface", "uuid-name": "device", "row": interface}),
            json!({"op": "insert", "table": "Port", "uuid-name": "port", "row": port}),
            change_ports(json!(["name", "==", bridge]), "insert", &json!(["named-uuid", "port"])),
        ];
        let [_, _, bridges] = self.ovsdb.transact(changes).await.context(&doing)?;
        if bridges.count == 0 {
            return Err("Open vSwitch has no such bridge").context(doing);
        }
        Ok(())
    }

    /// The database checks that there is still no tag, so one that Neutron has just set stays.
    pub(super) async fn isolate(&self, name: &str) -> Result<(), Fault> {
        let untagged = json!([
            ["name", "==", name],
            ["external_ids", "includes", self.mark],
            ["tag", "==", ["set", []]],
        ]);
        let change = json!({"op": "update", "table": "Port", "where": untagged, "row": dead()});
        self.ovsdb.transact([change]).await.map(drop).context(format!("isolate port {name}"))
    }

    /// The database drops the port and its interface once no bridge refers to them.
    pub(super) async fn unplug(&self, name: &str) -> Result<(), Fault> {
        let Some(port) = self.find(name).await? else { return Ok(()) };
        let next = json!([["next_cfg", "+=", 1]]);
        let changes = [
            select("Interface", json!([["name", "==", name], ["ofport", "!=", -1]]), &["ofport"]),
            change_ports(json!(["ports", "includes", port]), "delete", &port),
            json!({"op": "mutate", "table": "Open_vSwitch", "where": [], "mutations": next}),
            select("Open_vSwitch", json!([]), &["next_cfg"]),
        ];
        let [attached, _, _, host] =
            self.ovsdb.transact(changes).await.context(format!("remove port {name}"))?;
        let was_attached = attached.rows.iter().any(|row| row["ofport"].is_number());
        if let Some(host) = host.rows.first().filter(|_| was_attached) {
            self.await_vswitchd(&host["next_cfg"]).await;
        }
        Ok(())
    }

    /// If ovs-vswitchd saw a port's removal only together with its successor of the same name, it
    /// would keep its hold on the old device. One that does not answer is taken to be stopped.
    async fn await_vswitchd(&self, change: &Value) {
        let caught_up = json!({
            "op": "wait", "table": "Open_vSwitch", "timeout": VSWITCHD_PATIENCE_MS,
            "where": [["cur_cfg", "<", change]], "columns": ["cur_cfg"], "until": "==", "rows": [],
        });
        if let Err(error) = self.ovsdb.transact([caught_up]).await {
            tracing::warn!(%error, "ovs-vswitchd has not confirmed a port's removal");
        }
    }

    pub(super) async fn unplug_all(&self) -> Result<(), Fault> {
        for name in self.ports().await? {
            self.unplug(&name).await?;
        }
        Ok(())
    }

    /// A reference to the row of our port of that name.
    async fn find(&self, name: &str) -> Result<Option<Value>, Fault> {
        let ours = json!([["name", "==", name], ["external_ids", "includes", self.mark]]);
        let found = self.ovsdb.transact([select("Port", ours, &["_uuid"])]).await;
        let [ports] = found.context(format!("look for port {name}"))?;
        Ok(ports.rows.first().map(|row| row["_uuid"].clone()))
    }
}

impl Vlan {
    fn of(port: &Value) -> Self {
        let is_trunk = |mode: &str| mode == "trunk" || mode.starts_with("native");
        let is_trunk = port["vlan_mode"].as_str().is_some_and(is_trunk);
        match port["tag"].as_u64() {
            None => Self::Untagged,
            Some(_) if port["vlan_mode"] == "trunk" && *members(&port["trunks"]) == [DEAD_VLAN] => {
                Self::Dead
            }
            Some(tag) if is_trunk || tag == 0 => Self::Leaky,
            Some(tag) if tag == u64::from(DEAD_VLAN) => Self::Dead,
            Some(_) => Self::Access,
        }
    }
}

/// The tag alone would join all dead ports in one VLAN. As a trunk of only that VLAN, the port
/// takes no untagged frame either. Neutron clears the other two as it sets the tag.
fn dead() -> Value {
    json!({"tag": DEAD_VLAN, "vlan_mode": "trunk", "trunks": DEAD_VLAN})
}

fn change_ports(bridge: Value, verb: &str, port: &Value) -> Value {
    json!({"op": "mutate", "table": "Bridge", "where": [bridge], "mutations": [["ports", verb, port]]})
}
