//! Holding an estate against the top's records, without writing anything.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use sea_orm::{ColumnTrait, EntityTrait, QueryFilter, QuerySelect};
use trefoil_admin::{AdoptionReport, Hindrance};
use trefoil_store::Db;
use trefoil_store::table::compute::key_pair;
use trefoil_store::table::{
    Pod, address_group, floating_ip, network, port, qos_policy, router, security_group,
    subnet_pool, trunk,
};
use trefoil_store::value::{NetworkId, ResourceType, Text};
use uuid::Uuid;

use super::Known;
use super::estate::{Estate, Network, Part};
use crate::compute::server;
use crate::network::security_group::{DEFAULT, default_in_use};
use crate::network::{lookup, segmentation};
use crate::pod::zone;
use crate::query::BATCH;
use crate::{Plugin, Result, ledger};

/// What is to be taken in.
pub struct Review {
    /// Without what the top has as it is.
    pub estate: Estate,
    pub known: Known,
    /// The originals that the pod no longer has.
    pub gone: Vec<(ResourceType, Uuid)>,
    pub report: AdoptionReport,
    /// What something refers to, though it is neither the project's nor the top's.
    pub unknown: BTreeSet<(ResourceType, Uuid)>,
    /// The project's own networks, with news or without.
    pub(super) networks: Vec<Uuid>,
    /// Those of them that the top did not have before this look.
    pub(super) new_networks: HashSet<NetworkId>,
    /// The top's ids for the pod's, where they differ.
    pub(super) ids: HashMap<Uuid, Uuid>,
    left_out: HashSet<Uuid>,
}

/// Runs `$body` for each of an estate's lists of [`Part`]s.
macro_rules! for_parts {
    ($estate:expr, |$parts:ident| $body:expr) => {
        for_parts!($estate, |$parts| $body; pools qos_policies networks address_groups groups ports trunks routers floating_ips)
    };
    ($estate:expr, |$parts:ident| $body:expr; $($list:ident)*) => {$({
        let $parts = &mut $estate.$list;
        $body;
    })*};
}

impl Review {
    /// `refused` has what the pod has listed but the top cannot express, each with why.
    pub async fn of(
        plugin: &Plugin,
        (pod, project_id): (&Pod, &str),
        known: Known,
        mut estate: Estate,
        refused: Vec<(Uuid, Hindrance)>,
    ) -> Result<Self> {
        let (left_out, obstacles): (HashSet<_>, _) = refused.into_iter().unzip();
        let (mut found, mut gone) = (BTreeMap::new(), Vec::new());
        count_small_parts(&estate, &mut found);
        let networks = Vec::from_iter(estate.networks.iter().map(Part::id));
        let new_networks =
            networks.iter().filter(|&&id| !known.has(id)).map(|&id| id.into()).collect();
        for_parts!(estate, |parts| {
            let kind = kind_of(parts);
            let listed: HashSet<_> = parts.iter().map(Part::id).collect();
            let lost = known.originals(kind).filter(|id| !listed.contains(id));
            gone.extend(lost.filter(|id| !left_out.contains(id)).map(|id| (kind, id)));
            found.insert(kind.to_string(), parts.len() as u64);
        });
        let report = AdoptionReport { found, obstacles, ..AdoptionReport::default() };
        let (unknown, ids) = Default::default();
        let mut review =
            Self { estate, known, gone, report, unknown, networks, new_networks, ids, left_out };
        review.check_ids(plugin.db()).await?;
        review.check_external(plugin.db(), pod).await?;
        review.check_networks(plugin, pod).await?;
        review.check_pools(plugin.db()).await?;
        review.check_compute(plugin.db(), pod, project_id).await?;
        review.check_default_group(plugin.db(), project_id).await?;
        for_parts!(review.estate, |parts| parts.retain(|part| review.known.has_news_of(part)));
        review.resolve(plugin.db(), pod).await?;
        review.estate.occupants.sort_by_key(|it| (it.network_id, it.id()));
        review.estate.ports.sort_by_key(|it| it.network_id);
        review.report.found.retain(|_, count| *count > 0);
        for_parts!(review.estate, |parts| review.report.remaining += parts.len() as u64);
        Ok(review)
    }

    fn refuse(&mut self, id: Uuid, why: Hindrance) {
        self.left_out.insert(id);
        self.report.obstacles.push(why);
    }

    /// Two pods have the same ids if one began as a copy of the other's database.
    async fn check_ids(&mut self, db: &Db) -> Result<()> {
        macro_rules! check {
            ($($list:ident: $table:ident),*) => {$(
                let new = self.estate.$list.iter().map(Part::id).filter(|&id| !self.known.has(id));
                let kind = kind_of(&self.estate.$list);
                for batch in Vec::from_iter(new.map(Text)).chunks(BATCH) {
                    let taken = $table::Entity::find().filter($table::Column::Id.is_in(batch.to_vec()));
                    let taken = taken.select_only().column($table::Column::Id).into_tuple();
                    for Text(id) in taken.all(db).await? {
                        let problem = "has the id of one that the top has from elsewhere";
                        let remedy = "Delete one of the two.";
                        self.refuse(id, Hindrance::new(format!("{kind} {id}"), problem, remedy));
                    }
                }
            )*};
        }
        check!(pools: subnet_pool, networks: network, address_groups: address_group);
        check!(qos_policies: qos_policy, trunks: trunk);
        check!(groups: security_group, ports: port, routers: router, floating_ips: floating_ip);
        Ok(())
    }

    /// Keeps only the external networks that the top has yet to mirror.
    async fn check_external(&mut self, db: &Db, pod: &Pod) -> Result<()> {
        let mut used = HashSet::new();
        for_parts!(self.estate, |parts| used.extend(parts.iter().flat_map(Part::references)));
        for network in std::mem::take(&mut self.estate.external) {
            let id = network.id();
            let Some(copy) = ledger::by_bottom_ids(db, pod.id, &[id.to_string()]).await?.pop()
            else {
                self.estate.external.push(network);
                continue;
            };
            let top_id = copy.network_id.filter(|&own| Uuid::from(own) != id);
            let Some(top_id) = top_id.filter(|_| used.contains(&(Network::KIND, id))) else {
                continue;
            };
            let (subject, name) = (format!("network {id}"), &network.standard.name);
            if lookup::network(db, top_id).await?.name == *name {
                let problem =
                    format!("is at the top already, where clients will see it as {top_id}");
                let remedy = "To keep its id, first delete it at the top. The pod's stays.";
                self.report.notes.push(Hindrance::new(subject, problem, remedy));
            } else {
                let problem = format!("is at the top already as {top_id}, under another name");
                let remedy = format!("Delete that, which leaves the pod's, or rename it '{name}'.");
                self.report.obstacles.push(Hindrance::new(subject, problem, remedy));
            }
        }
        Ok(())
    }

    async fn check_networks(&mut self, plugin: &Plugin, pod: &Pod) -> Result<()> {
        let (settings, mut refused) = (plugin.settings(), Vec::new());
        let networks = self.estate.networks.iter();
        let hints = networks.map(|it| (Network::KIND, it.id(), &it.availability_zone_hints));
        let routers = self.estate.routers.iter();
        let routers =
            routers.map(|it| (ResourceType::Router, it.id(), &it.availability_zone_hints));
        for (kind, id, hints) in hints.chain(routers).filter(|it| !zone::covers(it.2, pod)) {
            let problem = format!(
                "has hints for {}, which is no zone of the pod at the top",
                hints.join(", ")
            );
            refused.push((id, Hindrance::new(format!("{kind} {id}"), problem, own_zones(pod))));
        }
        for network in &self.estate.networks {
            let (id, subject) = (network.id(), format!("network {}", network.id()));
            for (physnet, tag) in network.vlans() {
                if let Some(other) = segmentation::vlan_holder(plugin.db(), physnet, tag).await?
                    && other != id.into()
                {
                    let problem = format!(
                        "is on VLAN {tag} of {physnet}, which the top has given to network {other}"
                    );
                    let remedy = "Delete that network, and keep network.vlan_ranges clear of the pod's VLANs.";
                    refused.push((id, Hindrance::new(&subject, problem, remedy)));
                }
            }
            if network.segments.iter().any(|it| it.physical_network.is_none()) {
                let problem = "has several segments, not all of them on physical networks";
                refused.push((
                    id,
                    Hindrance::new(&subject, problem, "Delete those that it can do without."),
                ));
            }
            if network.segments.is_empty() && network.mtu > settings.max_mtu.into() {
                let (mtu, most) = (network.mtu, settings.max_mtu);
                let problem = format!(
                    "stays in its pod, since its MTU of {mtu} is above the {most} that passes every pod"
                );
                let remedy = format!(
                    "Run `openstack network set --mtu {most} {id}` and have its servers renew their \
                     leases, or raise network.max_mtu if all pods carry {mtu}."
                );
                self.report.notes.push(Hindrance::new(&subject, problem, remedy));
            }
        }
        refused.into_iter().for_each(|(id, why)| self.refuse(id, why));
        Ok(())
    }

    /// The pod does not know a prefix that the top has carved until its subnet has a copy there.
    async fn check_pools(&mut self, db: &Db) -> Result<()> {
        for pool in &self.estate.pools {
            let tops = crate::network::subnet_pool::subnets(db, pool.id().into()).await?;
            let mut all = BTreeSet::from_iter(tops.iter().map(|it| (*it.cidr, Uuid::from(it.id))));
            let listed = self.estate.networks.iter().flat_map(|it| &it.subnets);
            let listed = listed.filter(|it| it.subnetpool_id == Some(pool.id()));
            all.extend(
                listed
                    .filter(|it| !self.known.has(it.standard.id))
                    .map(|it| (it.cidr, it.standard.id)),
            );
            for ((wide, first), (narrow, second)) in all.iter().zip(all.iter().skip(1)) {
                if wide.contains(narrow) {
                    let problem =
                        format!("has given {narrow} to both subnet {first} and subnet {second}");
                    let remedy = "Both work, but not on one router. Replace either.";
                    self.report.notes.push(Hindrance::new(
                        format!("subnetpool {}", pool.id()),
                        problem,
                        remedy,
                    ));
                }
            }
        }
        Ok(())
    }

    async fn check_compute(&mut self, db: &Db, pod: &Pod, project_id: &str) -> Result<()> {
        for (user, pairs) in &mut self.estate.key_pairs {
            let tops = key_pair::Entity::find().filter(key_pair::Column::UserId.eq(&*user));
            for top in tops.all(db).await? {
                let is_rival = |it: &mut super::estate::KeyPair| {
                    it.name.eq_ignore_ascii_case(&top.name) && it.public_key != top.public_key
                };
                self.report.obstacles.extend(pairs.extract_if(.., is_rival).map(|rival| {
                    let subject = format!("key pair '{}' of user {user}", rival.name);
                    let problem = "has the name of another key of theirs at the top";
                    Hindrance::new(subject, problem, "Have the user delete one of the two.")
                }));
            }
        }
        let mut servers = server::of_project(db, project_id).await?;
        servers.retain(|it| it.pod_id == pod.id);
        // The top has no record of the newest yet, but their ports name them and their zones.
        let bound = || self.estate.ports.iter().filter(|it| it.server().is_some());
        let ids = servers.iter().filter_map(|it| it.server_id).map(|id| *id);
        let ids = HashSet::<Uuid>::from_iter(ids.chain(bound().filter_map(|it| it.server())));
        self.report.found.insert(ResourceType::Server.to_string(), ids.len() as u64);
        let zones = bound().filter_map(|it| it.attachment.device_owner.strip_prefix("compute:"));
        let zones = BTreeSet::from_iter(zones.chain(servers.iter().map(|it| it.pod_zone.as_str())));
        for own in zones.into_iter().filter(|own| !own.is_empty() && zone::shown(pod, own) != *own)
        {
            let shown = zone::shown(pod, own);
            let problem = format!(
                "is called {shown} at the top; adopted servers and volumes go on showing {own}, but new ones need the top's name"
            );
            self.report.notes.push(Hindrance::new(format!("zone {own}"), problem, own_zones(pod)));
        }
        Ok(())
    }

    async fn check_default_group(&mut self, db: &Db, project_id: &str) -> Result<()> {
        let mut new = self.estate.groups.iter().filter(|it| !self.known.has(it.id()));
        if let Some(own) = new.find(|it| it.standard.name == DEFAULT)
            && let Some(other) = default_in_use(db, project_id).await?
        {
            let problem = format!(
                "keeps the name default, but new ports join {other}, which the project uses already"
            );
            let remedy = "Name either group by its id.";
            let subject = format!("security_group {}", own.id());
            self.report.notes.push(Hindrance::new(subject, problem, remedy));
        }
        Ok(())
    }

    /// Finds what the parts refer to, and leaves out those that refer to what the top will not have.
    async fn resolve(&mut self, db: &Db, pod: &Pod) -> Result<()> {
        let mut references = BTreeSet::new();
        for_parts!(self.estate, |parts| references.extend(parts.iter().flat_map(Part::references)));
        let subnets = self.estate.networks.iter().flat_map(|it| &it.subnets);
        let subnets = subnets.map(|it| it.standard.id);
        let asked = references.iter().map(|it| it.1).chain(subnets).map(|id| id.to_string());
        let mut at_top = HashSet::new();
        for batch in Vec::from_iter(asked).chunks(BATCH) {
            for copy in ledger::by_bottom_ids(db, pod.id, batch).await? {
                let bottom = copy.bottom_id.and_then(|id| id.parse::<Uuid>().ok());
                let Some((bottom, top)) = bottom.zip(copy.top_id.parse().ok()) else { continue };
                at_top.insert(bottom);
                self.ids.extend((bottom != top).then_some((bottom, top)));
            }
        }
        let listed = self.coming();
        self.unknown = references;
        self.unknown.retain(|(_, id)| {
            !at_top.contains(id) && !listed.contains(id) && !self.left_out.contains(id)
        });

        loop {
            let (coming, mut dropped) = (self.coming(), HashSet::new());
            let is_there = |(_, id): &(_, Uuid)| at_top.contains(id) || coming.contains(id);
            for_parts!(self.estate, |parts| {
                let lacking = parts.iter().filter(|it| {
                    self.left_out.contains(&it.id()) || !it.references().iter().all(is_there)
                });
                dropped.extend(lacking.map(Part::id))
            });
            if dropped.is_empty() {
                return Ok(());
            }
            // Their addresses are taken all the same.
            let ports = self.estate.ports.extract_if(.., |it| dropped.contains(&it.id()));
            self.estate.occupants.extend(ports);
            for_parts!(self.estate, |parts| parts.retain(|it| !dropped.contains(&it.id())));
        }
    }

    /// The ids of all that is about to be taken in.
    fn coming(&mut self) -> HashSet<Uuid> {
        let networks = self.estate.networks.iter().chain(&self.estate.external);
        let mut ids: HashSet<_> =
            networks.flat_map(|it| &it.subnets).map(|it| it.standard.id).collect();
        ids.extend(self.estate.external.iter().map(Part::id));
        for_parts!(self.estate, |parts| ids.extend(parts.iter().map(Part::id)));
        ids
    }
}

impl Network {
    /// Each with its physical network.
    pub(super) fn vlans(&self) -> impl Iterator<Item = (&str, u32)> {
        let segments = self.segments.iter();
        let all = segments.map(|it| (&it.network_type, &it.physical_network, it.segmentation_id));
        let all = all.chain([(&self.network_type, &self.physical_network, self.segmentation_id)]);
        all.filter(|it| it.0 == "vlan").filter_map(|(_, physnet, tag)| physnet.as_deref().zip(tag))
    }
}

fn kind_of<T: Part>(_: &[T]) -> ResourceType {
    T::KIND
}

fn count_small_parts(estate: &Estate, found: &mut BTreeMap<String, u64>) {
    let policies = (estate.networks.iter().map(|it| &it.policies))
        .chain(estate.groups.iter().map(|it| &it.policies))
        .chain(estate.address_groups.iter().map(|it| &it.policies))
        .chain(estate.pools.iter().map(|it| &it.policies))
        .chain(estate.qos_policies.iter().map(|it| &it.policies));
    let counts = [
        ("subnet", estate.networks.iter().map(|it| it.subnets.len()).sum()),
        ("rbac_policy", policies.map(Vec::len).sum()),
        ("port_forwarding", estate.floating_ips.iter().map(|it| it.forwardings.len()).sum()),
        ("security_group_rule", estate.groups.iter().map(|it| it.rules.len()).sum()),
        ("key_pair", estate.key_pairs.iter().map(|(_, pairs)| pairs.len()).sum()),
        ("server_group", estate.server_groups.len()),
    ];
    found.extend(counts.map(|(kind, count)| (kind.into(), count as u64)));
}

fn own_zones(pod: &Pod) -> String {
    format!(
        "Run `trefoil pods set {} --own-zones yes`, so that its zones keep their names.",
        pod.region_name
    )
}
