//! Our ports on Open vSwitch. Each carries this agent's mark, and no other port is touched.

use std::path::PathBuf;

use serde_json::{Value, json};
use uuid::Uuid;

use crate::agent::{Context, Fault, data_plane::Part};
use crate::ovsdb::{Ovsdb, Servers, entry, mark, select};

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

    /// The Neutron port that the device is plugged in as, and whether the pod has bound it. Only
    /// OVN says so; without it, a port is taken to be bound.
    pub(super) async fn observe(
        &self,
        bridge: &str,
        name: &str,
    ) -> Result<(Part<Uuid>, bool), Fault> {
        let Some(port) = self.find(name).await? else { return Ok((Part::Absent, false)) };
        let queries = [
            select(
                "Bridge",
                json!([["name", "==", bridge], ["ports", "includes", port]]),
                &["name"],
            ),
            select("Interface", json!([["name", "==", name]]), &["external_ids"]),
            select("Open_vSwitch", json!([]), &["external_ids"]),
        ];
        let [bridges, interfaces, host] =
            self.ovsdb.transact(queries).await.context(format!("read port {name}"))?;
        let port_id = external_id(&interfaces.rows, "iface-id").and_then(|id| id.parse().ok());
        let port = port_id.filter(|_| !bridges.rows.is_empty()).map_or(Part::Damaged, Part::Intact);
        let has_ovn = external_id(&host.rows, "ovn-remote").is_some();
        Ok((port, !has_ovn || external_id(&interfaces.rows, "ovn-installed") == Some("true")))
    }

    pub(super) async fn plug(&self, bridge: &str, name: &str, port_id: Uuid) -> Result<(), Fault> {
        let doing = format!("add port {name} to {bridge}");
        let interface = json!({"name": name, "external_ids": ["map", [["iface-id", port_id]]]});
        let port = json!({"name": name, "interfaces": ["named-uuid", "device"], "external_ids": self.mark});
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

    /// The database drops the port and its interface once no bridge refers to them.
    pub(super) async fn unplug(&self, name: &str) -> Result<(), Fault> {
        let Some(port) = self.find(name).await? else { return Ok(()) };
        let change = change_ports(json!(["ports", "includes", port]), "delete", &port);
        self.ovsdb.transact([change]).await.map(drop).context(format!("remove port {name}"))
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

fn external_id<'a>(rows: &'a [Value], key: &str) -> Option<&'a str> {
    entry(&rows.first()?["external_ids"], key)
}

fn change_ports(bridge: Value, verb: &str, port: &Value) -> Value {
    json!({"op": "mutate", "table": "Bridge", "where": [bridge], "mutations": [["ports", verb, port]]})
}
