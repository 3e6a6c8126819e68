//! What a switch's database holds that bears on one network.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::net::IpAddr;

use serde_json::{Value, json};
use uuid::Uuid;

use super::withdrawals::Withdrawals;
use crate::ovsdb::{Ovsdb, entry, members, pairs, select};

/// The key in `other_config` that makes a logical switch ours. Its value is the network's id.
pub(super) const MARK: &str = "trefoil-network";
pub(super) const GENERATION: &str = "trefoil-generation";
pub(super) const FLOOD: &str = "unknown-dst";

/// A row's id as OVSDB writes it, `["uuid", ID]`.
pub(super) type Reference = Value;

#[derive(Default)]
pub(super) struct Rows {
    pub(super) device: Option<Device>,
    /// Those of the device, and any other that is bound to the network.
    pub(super) ports: Vec<Port>,
    /// The logical switch that has the network's name, whoever made it.
    pub(super) logical: Option<Logical>,
    pub(super) unicast: Vec<Unicast>,
    pub(super) floods: Vec<Flood>,
    /// The locators that any logical switch can use, since they have no VNI of their own.
    pub(super) locators: BTreeMap<IpAddr, Reference>,
    pub(super) withdrawals: Withdrawals,
}

pub(super) struct Device {
    pub(super) tunnel_ips: BTreeSet<IpAddr>,
    pub(super) faults: Vec<String>,
    /// Whether each peer is up, for those that the operator has turned BFD on for.
    pub(super) sessions: BTreeMap<IpAddr, bool>,
}

pub(super) struct Port {
    pub(super) id: Reference,
    pub(super) name: String,
    pub(super) is_of_device: bool,
    pub(super) bindings: BTreeMap<u64, Reference>,
    pub(super) statistics: BTreeMap<u64, Reference>,
    pub(super) faults: Vec<String>,
}

pub(super) struct Logical {
    pub(super) id: Reference,
    pub(super) name: String,
    pub(super) vni: Option<u32>,
    pub(super) replicates_at_source: bool,
    /// `None` if it is somebody else's.
    pub(super) network: Option<Uuid>,
    pub(super) generation: u64,
    pub(super) other_config: Value,
}

pub(super) struct Unicast {
    pub(super) id: Reference,
    pub(super) mac: String,
    pub(super) ip: String,
    pub(super) peer: Option<IpAddr>,
}

pub(super) struct Flood {
    pub(super) id: Reference,
    pub(super) peers: BTreeSet<IpAddr>,
}

pub(super) fn name_of(network: Uuid) -> String {
    format!("trefoil-{network}")
}

pub(super) fn equal(column: &str, value: impl Into<Value>) -> Value {
    json!([[column, "==", value.into()]])
}

fn everything(table: &str, columns: &[&str]) -> Value {
    select(table, json!([]), columns)
}

impl Rows {
    pub(super) async fn read(ovsdb: &Ovsdb, device: &str, network: Uuid) -> io::Result<Self> {
        let logical = Logical::matching(ovsdb, equal("name", name_of(network))).await?.pop();
        let nobody = json!(["uuid", Uuid::nil()]);
        let own = logical.as_ref().map_or(&nobody, |logical| &logical.id);
        let of_network = || equal("logical_switch", own.clone());
        let [devices, ports, unicast, floods, sets, locators, tunnels, global] = ovsdb
            .transact([
                select(
                    "Physical_Switch",
                    equal("name", device),
                    &["ports", "tunnel_ips", "switch_fault_status"],
                ),
                everything(
                    "Physical_Port",
                    &["_uuid", "name", "vlan_bindings", "vlan_stats", "port_fault_status"],
                ),
                select("Ucast_Macs_Remote", of_network(), &["_uuid", "MAC", "ipaddr", "locator"]),
                select("Mcast_Macs_Remote", of_network(), &["_uuid", "MAC", "locator_set"]),
                everything("Physical_Locator_Set", &["_uuid", "locators"]),
                select(
                    "Physical_Locator",
                    equal("tunnel_key", json!(["set", []])),
                    &["_uuid", "dst_ip"],
                ),
                everything("Tunnel", &["remote", "bfd_status"]),
                Withdrawals::query(),
            ])
            .await?;

        let locator = |row: &Value| Some((address(&row["dst_ip"])?, row["_uuid"].clone()));
        let locators: BTreeMap<_, _> = locators.rows.iter().filter_map(locator).collect();
        let peer = |id: &Value| locators.iter().find(|known| known.1 == id).map(|known| *known.0);
        let device = devices.rows.first();
        let port = |row: &Value| Port {
            id: row["_uuid"].clone(),
            name: text(&row["name"]),
            is_of_device: device.is_some_and(|it| members(&it["ports"]).contains(&row["_uuid"])),
            bindings: by_vlan(&row["vlan_bindings"]),
            statistics: by_vlan(&row["vlan_stats"]),
            faults: faults(&row["port_fault_status"]),
        };
        let session = |row: &Value| {
            let status = |key| entry(&row["bfd_status"], key);
            let peer = peer(&row["remote"]).filter(|_| status("enabled") == Some("true"))?;
            Some((peer, status("state") == Some("up")))
        };
        let unicast = unicast.rows.iter().map(|row| Unicast {
            id: row["_uuid"].clone(),
            mac: text(&row["MAC"]),
            ip: text(&row["ipaddr"]),
            peer: peer(&row["locator"]),
        });
        let floods = floods.rows.iter().filter(|row| row["MAC"] == FLOOD).map(|row| {
            let set = sets.rows.iter().filter(|set| set["_uuid"] == row["locator_set"]);
            let peers = set.flat_map(|set| members(&set["locators"])).filter_map(peer).collect();
            Flood { id: row["_uuid"].clone(), peers }
        });
        Ok(Self {
            device: device.map(|row| Device {
                tunnel_ips: members(&row["tunnel_ips"]).iter().filter_map(address).collect(),
                faults: faults(&row["switch_fault_status"]),
                sessions: tunnels.rows.iter().filter_map(session).collect(),
            }),
            ports: ports.rows.iter().map(port).collect(),
            unicast: unicast.collect(),
            floods: floods.collect(),
            logical,
            locators,
            withdrawals: Withdrawals::new(global.rows),
        })
    }

    /// The network's logical switch, if trefoil has made it.
    pub(super) fn own(&self) -> Option<&Logical> {
        self.logical.as_ref().filter(|logical| logical.network.is_some())
    }

    /// Each port and VLAN that is bound to the network.
    pub(super) fn bindings(&self) -> impl Iterator<Item = (&Port, u64)> {
        self.ports.iter().flat_map(move |port| {
            let is_own = move |to: &Reference| self.own().is_some_and(|own| own.id == *to);
            let own = port.bindings.iter().filter(move |binding| is_own(binding.1));
            own.map(move |binding| (port, *binding.0))
        })
    }
}

impl Logical {
    pub(super) async fn matching(ovsdb: &Ovsdb, conditions: Value) -> io::Result<Vec<Self>> {
        let columns = ["_uuid", "name", "tunnel_key", "replication_mode", "other_config"];
        let [found] = ovsdb.transact([select("Logical_Switch", conditions, &columns)]).await?;
        Ok(found.rows.iter().map(Self::new).collect())
    }

    fn new(row: &Value) -> Self {
        let (name, other_config) = (text(&row["name"]), row["other_config"].clone());
        let network = entry(&other_config, MARK).and_then(|id| id.parse().ok());
        let generation = entry(&other_config, GENERATION).and_then(|number| number.parse().ok());
        Self {
            id: row["_uuid"].clone(),
            vni: members(&row["tunnel_key"]).iter().find_map(|key| key.as_u64()?.try_into().ok()),
            replicates_at_source: members(&row["replication_mode"]) == ["source_node"],
            network: network.filter(|&network| name_of(network) == name),
            generation: generation.unwrap_or(0),
            name,
            other_config,
        }
    }
}

fn text(value: &Value) -> String {
    value.as_str().unwrap_or_default().into()
}

fn address(value: &Value) -> Option<IpAddr> {
    value.as_str()?.parse().ok()
}

fn by_vlan(map: &Value) -> BTreeMap<u64, Reference> {
    pairs(map).filter_map(|(vlan, row)| Some((vlan.as_u64()?, row.clone()))).collect()
}

/// Some switches write `UP` where the schema asks for nothing.
fn faults(set: &Value) -> Vec<String> {
    members(set).iter().map(text).filter(|fault| fault != "UP").collect()
}
