//! The top's rules: what may exist, who may touch it, and which pods need it.
//!
//! Its layers, each using only those after it, are [`admin`], [`foreign`], [`adoption`] and [`moves`],
//! [`compute`] and [`volume`], [`intent`], [`network`], [`pod`], [`ledger`] and the rest.
//!
//! Nothing here knows HTTP or calls a pod. Invariants:
//!
//! - Every change runs in one [`Operation`], which checks access and quota, and commits together
//!   with the jobs that carry the change to the pods.
//! - Locks are taken in the order moves, project, router, network, security group. A network's lock also
//!   guards its subnets, ports and segments.
//! - A deleted resource goes at once. Its ledger entries stay until the pods are clean, and so do its
//!   addresses, VLAN id and VNI.

pub mod admin;
pub mod adoption;
pub mod alias;
pub mod compute;
pub mod foreign;
pub mod intent;
pub mod ledger;
pub mod listing;
pub mod moves;
pub mod network;
pub mod pod;
pub mod pod_quota;
pub mod provenance;
pub mod quota;
pub mod volume;

mod access;
mod catalog_copies;
mod error;
mod limits;
mod query;
mod resource;
mod tag;
mod translation;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

pub use access::{Caller, Sight};
pub use error::{Error, Reason, Result};
pub use query::boolean;
pub use resource::{Editable, Managed, Record, Resource, Row};
pub use tag::TagChange;
pub use translation::Translation;
use trefoil_store::value::{NetworkType, QuotaResource, VlanRange, VniRange};
use trefoil_store::{Db, Store, Tx, Written};

#[derive(Clone, Debug)]
pub struct Settings {
    pub tenant_network_type: NetworkType,
    pub vlan_ranges: Vec<VlanRange>,
    pub vni_ranges: Vec<VniRange>,
    /// The default between gateways, which passes the WAN whole.
    pub mtu: u32,
    /// The most that passes every pod.
    pub max_mtu: u32,
    pub vlan_mtu: u32,
    /// How long a pod keeps a network that it no longer needs.
    pub copy_grace: Duration,
    /// The pod id or region for external networks that have no hint.
    pub default_external_pod: Option<String>,
    /// Completes the DNS names of ports that have not been in a pod.
    pub dns_domain: String,
    /// The longest lists of a router, a port and a subnet. Pods have settings of the same names,
    /// which no API tells.
    pub max_routes: usize,
    pub max_allowed_address_pair: usize,
    /// How many addresses a request may ask for one port.
    pub max_fixed_ips_per_port: usize,
    /// Of one project.
    pub max_address_groups: u64,
    /// Of one security group's copy.
    pub max_expanded_rules: usize,
    pub max_dns_nameservers: usize,
    pub max_subnet_host_routes: usize,
    /// How many moves copy disks at a time, in all processes.
    pub max_moves: usize,
    /// The limits of a project that has none of its own. Negative means unlimited.
    pub quotas: BTreeMap<QuotaResource, i64>,
}

/// Clones are cheap.
#[derive(Clone)]
pub struct Plugin {
    store: Store,
    settings: Arc<Settings>,
}

/// One transaction on behalf of one caller.
pub struct Operation {
    pub tx: Tx,
    pub caller: Caller,
    pub settings: Arc<Settings>,
}

impl Plugin {
    pub fn new(store: Store, settings: Settings) -> Self {
        Self { store, settings: Arc::new(settings) }
    }

    pub fn store(&self) -> &Store {
        &self.store
    }

    pub fn settings(&self) -> &Settings {
        &self.settings
    }

    /// For reading outside a transaction.
    pub fn db(&self) -> &Db {
        self.store.read()
    }

    /// Runs `work` under the rules of [`Store::write`]. It checks nothing by itself.
    pub async fn write<T, F>(
        &self,
        caller: &Caller,
        work: impl Fn(Operation) -> F,
    ) -> Result<Written<T>>
    where
        F: Future<Output = Result<T>>,
    {
        self.store.write(|tx| work(self.operation(tx, caller.clone()))).await
    }

    pub fn operation(&self, tx: Tx, caller: Caller) -> Operation {
        Operation { tx, caller, settings: self.settings.clone() }
    }
}

impl Operation {
    pub fn db(&self) -> &Db {
        self.tx.db()
    }
}
