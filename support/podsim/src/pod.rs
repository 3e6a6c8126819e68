//! One pod: its services, and a view of what they hold.

use std::io;
use std::sync::Arc;

use parking_lot::{Mutex, MutexGuard};
use serde_json::Value;

use crate::api::Api;
use crate::cinder::Cinder;
use crate::glance::Glance;
use crate::http::{Request, Result};
use crate::keystone::Keystone;
use crate::neutron::{Backend, Kind, Neutron, Routers};
use crate::nova::{self, Nova};
use crate::table::{Row, Table};
use crate::{Service, placement};

/// Pod N is region `PodN`, with hosts `podN-host1` and `podN-host2` in the zone `nova`.
///
/// A collection is named as in its URL: `networks`, `security-group-rules`, `servers`, `flavors`,
/// `os-keypairs`, `os-server-groups`, `volumes`, `snapshots`, `types`. Any other name panics.
pub struct Pod {
    region: String,
    state: Arc<Mutex<State>>,
    neutron: Service,
    nova: Service,
    cinder: Service,
    placement: Service,
}

/// One lock covers all of a pod, so Nova's dealings with the others are atomic.
pub(crate) struct State {
    pub(crate) neutron: Neutron,
    pub(crate) nova: Nova,
    pub(crate) cinder: Cinder,
    pub(crate) glance: Glance,
}

impl Pod {
    pub(crate) fn launch(
        number: usize,
        keystone: &Arc<Mutex<Keystone>>,
        glance: &Glance,
    ) -> io::Result<Self> {
        let region = Self::region_of(number);
        let state = Arc::new(Mutex::new(State {
            neutron: Neutron::new(number),
            nova: Nova::new(number),
            cinder: Cinder::new(glance.clone()),
            glance: glance.clone(),
        }));
        let launch = |api, handler: fn(&mut State, &Request) -> Result| {
            let state = state.clone();
            let handler = move |request: &Request| handler(&mut state.lock(), request);
            Service::launch(api, std::slice::from_ref(&region), keystone, handler)
        };
        Ok(Self {
            neutron: launch(Api::Neutron, |pod, request| pod.neutron.handle(request))?,
            nova: launch(Api::Nova, nova::handle)?,
            cinder: launch(Api::Cinder, |pod, request| pod.cinder.handle(request))?,
            placement: launch(Api::Placement, placement::handle)?,
            region,
            state,
        })
    }

    pub(crate) fn region_of(number: usize) -> String {
        format!("Pod{number}")
    }

    pub fn region(&self) -> &str {
        &self.region
    }

    pub fn neutron(&self) -> &Service {
        &self.neutron
    }

    pub fn nova(&self) -> &Service {
        &self.nova
    }

    pub fn cinder(&self) -> &Service {
        &self.cinder
    }

    pub fn placement(&self) -> &Service {
        &self.placement
    }

    /// Stops all of the pod's services.
    pub async fn stop(&self) {
        for service in self.services() {
            service.stop().await;
        }
    }

    pub fn start(&self) {
        self.services().into_iter().for_each(Service::start);
    }

    fn services(&self) -> [&Service; 4] {
        [&self.neutron, &self.nova, &self.cinder, &self.placement]
    }

    /// A collection as an admin sees it, oldest first. This is no call, so it works in an outage.
    pub fn list(&self, collection: &str) -> Vec<Value> {
        let mut state = self.state();
        let rows = state.table(collection).clone();
        let complete = |row| match Kind::of(collection) {
            Some(kind) => state.neutron.complete(kind, row),
            None if collection == "servers" => nova::complete(&state, row),
            None => row.clone(),
        };
        rows.iter().map(complete).collect()
    }

    /// The part of [`Self::list`] whose `field` is `value`.
    pub fn find(&self, collection: &str, field: &str, value: &str) -> Vec<Value> {
        self.list(collection).into_iter().filter(|row| row[field] == value).collect()
    }

    pub fn get(&self, collection: &str, id: &str) -> Option<Value> {
        self.find(collection, "id", id).pop()
    }

    /// What a server's root disk or a volume holds. [`Self::tamper`] writes it as `_data`.
    pub fn data(&self, collection: &str, id: &str) -> Value {
        self.state().table(collection).get(id).expect("no such resource")["_data"].clone()
    }

    /// Overwrites attributes behind everybody's back, without any check.
    pub fn tamper(&self, collection: &str, id: &str, attributes: &Value) {
        self.state().table(collection).get_mut(id).expect("no such resource").merge(attributes);
    }

    /// Adds ports like one that has a single address, each with the next address and MAC. It is
    /// much quicker than asking for them.
    pub fn multiply_port(&self, id: &str, count: usize) {
        self.state().neutron.multiply_port(id, count);
    }

    /// Names whatever a fresh pod does not hold. Flavors and volume types do not count, nor do
    /// default security groups with their first four rules, which Neutron makes unasked.
    pub fn leftovers(&self) -> Vec<String> {
        let mut leftovers = Vec::new();
        for (collection, table) in self.state().tables() {
            let is_stock = |row: &&Value| match collection {
                "flavors" | "types" => true,
                "security-groups" => row["name"] == "default",
                "security-group-rules" => row["description"].is_null(),
                _ => false,
            };
            for row in table.iter().filter(|row| !is_stock(row)) {
                leftovers.push(format!(
                    "{} {collection} {} {}",
                    self.region,
                    row.id(),
                    row["name"]
                ));
            }
        }
        let state = self.state();
        let aggregates = state.neutron.aggregates.names();
        leftovers.extend(aggregates.map(|name| format!("{} aggregate {name}", self.region)));
        leftovers
    }

    /// Puts the first and the second host into these zones.
    pub fn set_zones(&self, zones: [&str; 2]) {
        self.state()
            .nova
            .hosts
            .iter_mut()
            .zip(zones)
            .for_each(|(host, zone)| host.zone = zone.into());
    }

    /// Cinder gets a back end in each. The first is its default.
    pub fn set_volume_zones(&self, zones: &[&str]) {
        self.state().cinder.zones = zones.iter().map(ToString::to_string).collect();
    }

    /// Nova's scheduler passes over it from now on.
    pub fn disable_host(&self, name: &str) {
        self.state().nova.hosts.iter_mut().for_each(|host| host.is_enabled &= host.name != name);
    }

    pub fn backend(&self) -> Backend {
        self.state().neutron.backend
    }

    pub fn set_backend(&self, backend: Backend) {
        self.state().neutron.backend = backend;
    }

    /// With ML2/OVS. They are legacy routers at first.
    pub fn set_routers(&self, routers: Routers) {
        self.state().neutron.routers = routers;
    }

    /// With ML2/OVS, the L3 agents' `handle_internal_only_routers`. It is on at first.
    pub fn set_hosts_internal_routers(&self, hosts: bool) {
        self.state().neutron.hosts_internal_routers = hosts;
    }

    /// With ML2/OVS, the first so many hosts have a DHCP agent. It is one at first.
    pub fn set_dhcp_agents(&self, count: usize) {
        self.state().neutron.set_dhcp_agents(count);
    }

    /// A new security group is stateless from now on, unless it says otherwise.
    pub fn default_to_stateless(&self) {
        self.state().neutron.is_stateful = false;
    }

    /// The physical networks that a host reaches. A host that Nova lacks is a network node.
    pub fn set_physnets(&self, host: &str, physnets: &[&str]) {
        let physnets = physnets.iter().map(ToString::to_string).collect();
        self.state().neutron.physnets.insert(host.into(), physnets);
    }

    /// From now on, a deleted segment's aggregate and provider stay.
    pub fn leave_aggregates_behind(&self) {
        self.state().neutron.aggregates.are_left_behind = true;
    }

    /// Lowers the default quotas to those that the services are shipped with.
    pub fn use_stock_quotas(&self) {
        let mut state = self.state();
        state.neutron.quotas.use_stock = true;
        state.nova.quotas.use_stock = true;
        state.cinder.quotas.use_stock = true;
    }

    /// Each host gets the metadata agent of the pod's back end. As in the lab, none has one at first.
    pub fn add_metadata_agents(&self) {
        self.state().neutron.has_metadata_agents = true;
    }

    /// Gives Neutron networking-l2gw's API, with one switch.
    pub fn add_l2gw_plugin(&self, device: &str) {
        self.state().neutron.l2gw.device = Some(device.into());
    }

    /// Neutron stops listing it, and works as before.
    pub fn hide_extension(&self, alias: &str) {
        self.state().neutron.extensions.retain(|&it| it != alias);
    }

    /// Neutron goes on listing its DNS extension, and drops every port's name.
    pub fn unset_dns_domain(&self) {
        self.state().neutron.has_dns_domain = false;
    }

    /// The most items that a service puts on one page.
    pub fn set_page_size(&self, items: usize) {
        let mut state = self.state();
        state.neutron.page_size = Some(items);
        state.nova.page_size = items;
        state.cinder.page_size = items;
    }

    /// The size that Cinder reports for each pool. A volume that is larger ends in `error`.
    pub fn set_pool_gigabytes(&self, gigabytes: i64) {
        self.state().cinder.pool_gigabytes = gigabytes;
    }

    /// Whether cinder-backup is up. `None` removes it.
    pub fn set_backup_service(&self, is_up: Option<bool>) {
        self.state().cinder.backup_service = is_up;
    }

    /// The size of each of the two hosts. A server that fits neither ends in `ERROR`.
    pub fn set_host_vcpus(&self, vcpus: i64) {
        self.state().nova.host_vcpus = vcpus;
    }

    /// New servers stay in `BUILD`, their ports unbound, until [`Self::resume_builds`].
    /// Otherwise they are `ACTIVE` as soon as their boot is answered.
    pub fn pause_builds(&self) {
        self.state().nova.builds_paused = true;
    }

    pub fn resume_builds(&self) {
        let mut state = self.state();
        state.nova.builds_paused = false;
        nova::build_servers(&mut state);
    }

    pub(crate) fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock()
    }
}

impl State {
    fn tables(&mut self) -> impl Iterator<Item = (&'static str, &mut Table)> {
        self.neutron.tables().chain(self.nova.tables()).chain(self.cinder.tables())
    }

    fn table(&mut self, collection: &str) -> &mut Table {
        self.tables().find(|(name, _)| *name == collection).expect("no such collection").1
    }
}

pub(crate) fn hosts(pod: usize) -> [String; 2] {
    [1, 2].map(|host| format!("pod{pod}-host{host}"))
}
