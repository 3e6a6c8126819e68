//! Exempting our ports from OVN's connection tracking, in the pod's northbound database.
//!
//! When each pod routes for itself, a flow's two directions cross on different networks, and OVN
//! drops the half that a gateway's port sees as invalid. Servers' ports still see both halves, and
//! their security groups apply as before.
//!
//! Each network gets a port group with two ACLs, so no row of Neutron's is changed.

use serde_json::{Value, json};
use trefoil_l2gw_drivers::ovsdb::{Ovsdb, Servers, mark, members, select};
use uuid::Uuid;

use crate::agent::data_plane::Part;
use crate::agent::{Context, Fault};

/// That of Neutron's own rules that allow traffic.
const PRIORITY: u32 = 1002;
const RULE_COLUMNS: [&str; 4] = ["action", "direction", "match", "priority"];

pub(super) struct Exemptions {
    ovsdb: Ovsdb,
    /// The `external_ids` of our groups.
    mark: Value,
    /// How their names begin.
    prefix: String,
}

impl Exemptions {
    /// All of a pod's agents share the database, so `owner` must be this one's alone.
    pub(super) fn new(servers: Servers, owner: Uuid) -> Self {
        let ovsdb = Ovsdb { servers, database: "OVN_Northbound" };
        let prefix = format!("trefoil_{}_", owner.simple());
        Self { ovsdb, mark: mark(&owner.to_string()), prefix }
    }

    pub(super) async fn vnis(&self) -> Result<Vec<u32>, Fault> {
        let query = select("Port_Group", json!([self.is_ours()]), &["name"]);
        let [groups] = self.ovsdb.transact([query]).await.context("list our port groups")?;
        let names = groups.rows.iter().filter_map(|group| group["name"].as_str());
        Ok(names.filter_map(|name| name.strip_prefix(&self.prefix)?.parse().ok()).collect())
    }

    /// The Neutron port that is exempt.
    pub(super) async fn observe(&self, vni: u32) -> Result<Part<Uuid>, Fault> {
        let doing = format!("read port group {}", self.group(vni));
        let query = select("Port_Group", self.is_group(vni), &["ports", "acls"]);
        let [groups] = self.ovsdb.transact([query]).await.context(&doing)?;
        let Some(group) = groups.rows.first() else { return Ok(Part::Absent) };
        let ([port], [one, other]) = (members(&group["ports"]), members(&group["acls"])) else {
            return Ok(Part::Damaged);
        };
        let row = |table, id, columns| select(table, json!([["_uuid", "==", id]]), columns);
        let queries = [
            row("Logical_Switch_Port", port, &["name"]),
            row("ACL", one, &RULE_COLUMNS),
            row("ACL", other, &RULE_COLUMNS),
        ];
        let [ports, one, other] = self.ovsdb.transact(queries).await.context(doing)?;
        let rules = [one.rows, other.rows].concat();
        let whole = self.rules(vni).iter().all(|rule| rules.contains(rule));
        let port_id = ports.rows.first().and_then(|port| port["name"].as_str()?.parse().ok());
        Ok(port_id.filter(|_| whole).map_or(Part::Damaged, Part::Intact))
    }

    /// Replaces the network's group in one transaction.
    pub(super) async fn exempt(&self, vni: u32, port_id: Uuid) -> Result<(), Fault> {
        let doing = format!("exempt port {port_id}");
        let query = select("Logical_Switch_Port", json!([["name", "==", port_id]]), &["_uuid"]);
        let [ports] = self.ovsdb.transact([query]).await.context(&doing)?;
        let Some(port) = ports.rows.first() else {
            return Err(format!("OVN at {} has no such port", self.ovsdb.servers)).context(doing);
        };
        let [entering, leaving] = self.rules(vni);
        let group = json!({
            "name": self.group(vni),
            "ports": port["_uuid"],
            "acls": ["set", [["named-uuid", "entering"], ["named-uuid", "leaving"]]],
            "external_ids": self.mark,
        });
        let changes = [
            json!({"op": "delete", "table": "Port_Group", "where": self.is_group(vni)}),
            json!({"op": "insert", "table": "ACL", "uuid-name": "entering", "row": entering}),
            json!({"op": "insert", "table": "ACL", "uuid-name": "leaving", "row": leaving}),
            json!({"op": "insert", "table": "Port_Group", "row": group}),
        ];
        self.ovsdb.transact(changes).await.map(drop).context(doing)
    }

    pub(super) async fn remove(&self, vni: u32) -> Result<(), Fault> {
        self.delete(self.is_group(vni)).await
    }

    pub(super) async fn remove_all(&self) -> Result<(), Fault> {
        self.delete(json!([self.is_ours()])).await
    }

    /// The database drops the ACLs along with their group.
    async fn delete(&self, conditions: Value) -> Result<(), Fault> {
        let change = json!({"op": "delete", "table": "Port_Group", "where": conditions});
        let deleted = self.ovsdb.transact([change]).await;
        deleted.map(drop).context(format!("remove our port groups ({}*)", self.prefix))
    }

    fn rules(&self, vni: u32) -> [Value; 2] {
        [("from-lport", "inport"), ("to-lport", "outport")].map(|(direction, field)| {
            json!({
                "action": "allow-stateless",
                "direction": direction,
                "match": format!("{field} == @{}", self.group(vni)),
                "priority": PRIORITY,
            })
        })
    }

    fn group(&self, vni: u32) -> String {
        format!("{}{vni}", self.prefix)
    }

    fn is_group(&self, vni: u32) -> Value {
        json!([["name", "==", self.group(vni)]])
    }

    fn is_ours(&self) -> Value {
        json!(["external_ids", "includes", self.mark])
    }
}
