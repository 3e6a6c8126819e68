//! The `vtep` driver: a client of a switch's `hardware_vtep` database, schema 1.7.
//!
//! A network is one logical switch, named and marked as trefoil's. Only that row, the rows that
//! refer to it and its own entries in ports' VLAN bindings are ever written. The generation is kept
//! in that row, so it orders the calls for as long as the network is there, and [`withdrawals`] do
//! afterwards.

mod plan;
mod rows;
mod withdrawals;

use std::io;

use async_trait::async_trait;
use plan::Plan;
use rows::{Logical, Rows, equal};
use serde_json::json;
use trefoil_l2gw_protocol::{Counters, Held, Observed, RemoteMac, Role, Wanted};
use uuid::Uuid;

use super::{Driver, Error};
use crate::ovsdb::{Ovsdb, select};

/// The schema has no column for another.
pub const SWITCH_UDP_PORT: u16 = 4789;

/// Where on a switch a network is.
#[derive(Clone, Debug, Default)]
pub struct Switch {
    /// The name of its `Physical_Switch`.
    pub name: String,
    /// Its ports on the pod's trunk.
    pub ports: Vec<String>,
    /// The network's VLAN on those ports. Only [`Driver::apply`] needs it.
    pub vlan: Option<u16>,
}

pub(super) struct SwitchClient {
    ovsdb: Ovsdb,
    switch: Switch,
}

#[async_trait]
impl Driver for SwitchClient {
    async fn apply(&self, network: Uuid, wanted: &Wanted) -> Result<Observed, Error> {
        self.check(wanted)?;
        self.check_vni_is_free(network, wanted.vni).await?;
        let rows = self.read_for(network, wanted.generation).await?;
        if let Some(generation) = rows.withdrawals.of(network).filter(|&it| it >= wanted.generation)
        {
            return Err(Error::Stale { generation });
        }
        self.commit(self.plan(network, wanted, &rows)?).await?;

        let rows = self.read(network).await?;
        let vanished = || Error::Transient(self.about("the logical switch has vanished"));
        let mut observed = self.describe(&rows).await?.ok_or_else(vanished)?;
        observed.pending.extend(self.plan(network, wanted, &rows)?.steps);
        Ok(observed)
    }

    async fn withdraw(&self, network: Uuid, generation: u64) -> Result<(), Error> {
        let rows = self.read_for(network, generation).await?;
        let is_needless =
            rows.logical.is_some() || rows.withdrawals.of(network) >= Some(generation);
        if rows.own().is_none() && is_needless {
            return Ok(());
        }
        self.commit(Plan::removing(network, generation, &rows)).await
    }

    async fn observe(&self, network: Uuid) -> Result<Option<Observed>, Error> {
        self.describe(&self.read(network).await?).await
    }

    async fn networks(&self) -> Result<Vec<Held>, Error> {
        let all = Logical::matching(&self.ovsdb, json!([])).await.map_err(unavailable)?;
        let held = |Logical { network, generation, vni, .. }| {
            let vni = vni.unwrap_or(0);
            Some(Held {
                network: network?,
                generation,
                vni,
                role: Role::Active,
                ready: None,
                unheard: Vec::new(),
            })
        };
        Ok(all.into_iter().filter_map(held).collect())
    }
}

impl SwitchClient {
    pub(super) fn new(url: &str, switch: Switch) -> Result<Self, Error> {
        let invalid = |why| Error::Permanent(format!("the switch's url is invalid: {why}"));
        let servers = url.parse().map_err(invalid)?;
        Ok(Self { ovsdb: Ovsdb { servers, database: "hardware_vtep" }, switch })
    }

    fn check(&self, wanted: &Wanted) -> Result<(), Error> {
        wanted.validate().map_err(|why| self.refusal(&why))?;
        if !wanted.tunnel_ip.is_ipv4() {
            return Err(self.refusal("it tunnels over IPv4 only"));
        }
        if wanted.udp_port != Some(SWITCH_UDP_PORT) {
            return Err(self.refusal("it tunnels on UDP port 4789 only"));
        }
        if wanted.members.len() > 1 || !wanted.standbys.is_empty() {
            return Err(self.refusal("it cannot follow a standby's takeover"));
        }
        Ok(())
    }

    async fn check_vni_is_free(&self, network: Uuid, vni: u32) -> Result<(), Error> {
        let users = Logical::matching(&self.ovsdb, equal("tunnel_key", vni)).await;
        match users.map_err(unavailable)?.into_iter().find(|user| user.network != Some(network)) {
            None => Ok(()),
            Some(Logical { network: Some(network), .. }) => Err(Error::VniInUse { network }),
            Some(Logical { name, .. }) => {
                Err(self.refusal(&format!("VNI {vni} belongs to logical switch {name}")))
            }
        }
    }

    async fn read(&self, network: Uuid) -> Result<Rows, Error> {
        Rows::read(&self.ovsdb, &self.switch.name, network).await.map_err(unavailable)
    }

    async fn read_for(&self, network: Uuid, generation: u64) -> Result<Rows, Error> {
        let rows = self.read(network).await?;
        match rows.own().filter(|own| own.generation > generation) {
            Some(newer) => Err(Error::Stale { generation: newer.generation }),
            None => Ok(rows),
        }
    }

    fn plan(&self, network: Uuid, wanted: &Wanted, rows: &Rows) -> Result<Plan, Error> {
        Plan::carrying(&self.switch, network, wanted, rows).map_err(|why| self.refusal(&why))
    }

    async fn commit(&self, plan: Plan) -> Result<(), Error> {
        self.ovsdb.transact_all(plan.operations).await.map(drop).map_err(unavailable)
    }

    async fn describe(&self, rows: &Rows) -> Result<Option<Observed>, Error> {
        let Some(own) = rows.own() else { return Ok(None) };
        let device = rows.device.as_ref();
        let remote_macs = rows.unicast.iter().filter_map(|row| {
            let ips = row.ip.parse().into_iter().collect();
            Some(RemoteMac { mac: row.mac.parse().ok()?, ips, peer: row.peer? })
        });
        let mut remote_macs = Vec::from_iter(remote_macs);
        remote_macs.sort();
        let faults = device.into_iter().flat_map(|device| &device.faults);
        let faults = faults.chain(rows.bindings().flat_map(|(port, _)| &port.faults));
        let mut pending = Vec::from_iter(faults.map(|fault| format!("recover from {fault}")));
        for name in &self.switch.ports {
            let is_wanted = |vlan| self.switch.vlan.is_none_or(|wanted| vlan == u64::from(wanted));
            if !rows.bindings().any(|(port, vlan)| port.name == *name && is_wanted(vlan)) {
                pending.push(format!("carry the network on {name}"));
            }
        }
        Ok(Some(Observed {
            generation: own.generation,
            vni: own.vni.unwrap_or(0),
            tunnel_ip: device.and_then(|device| device.tunnel_ips.first().copied()),
            udp_port: Some(SWITCH_UDP_PORT),
            peers: rows.floods.iter().flat_map(|flood| flood.peers.iter().copied()).collect(),
            population: !remote_macs.is_empty(),
            remote_macs,
            ready: pending.is_empty(),
            pending,
            reachable: device.map(|device| device.sessions.clone()).unwrap_or_default(),
            counters: self.counters(rows).await?,
            ..Observed::default()
        }))
    }

    /// What comes from the pod's VLAN is what the switch sends to the other pods.
    async fn counters(&self, rows: &Rows) -> Result<Counters, Error> {
        let columns =
            ["packets_from_local", "bytes_from_local", "packets_to_local", "bytes_to_local"];
        let queries = rows.bindings().filter_map(|(port, vlan)| {
            let row = equal("_uuid", port.statistics.get(&vlan)?.clone());
            Some(select("Logical_Binding_Stats", row, &columns))
        });
        let found = self.ovsdb.transact_all(queries.collect()).await.map_err(unavailable)?;
        let [sent_packets, sent_bytes, received_packets, received_bytes] = columns.map(|column| {
            let rows = found.iter().flat_map(|outcome| &outcome.rows);
            rows.filter_map(|row| row[column].as_u64()).fold(0, u64::saturating_add)
        });
        let nothing = Counters::default();
        Ok(Counters { sent_packets, sent_bytes, received_packets, received_bytes, ..nothing })
    }

    fn about(&self, what: &str) -> String {
        format!("switch {}: {what}", self.switch.name)
    }

    fn refusal(&self, why: &str) -> Error {
        Error::Permanent(self.about(why))
    }
}

fn unavailable(error: io::Error) -> Error {
    Error::Transient(error.to_string())
}
