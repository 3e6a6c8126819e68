//! Reading a project's estate from its pod, by the page. Nothing here changes anything.

use std::collections::{BTreeSet, HashMap, HashSet};

use serde_json::Value;
use trefoil_admin::Hindrance;
use trefoil_plugin::adoption::Known;
use trefoil_plugin::adoption::estate::{
    AddressGroup, Estate, FloatingIp, Forwarding, Group, Network, Part, Policy, Pool, Port,
    Purpose, QosPolicy, Router, Segment, Subnet, Trunk,
};
use trefoil_plugin::network::view::EVERYONE;
use trefoil_pods::Neutron;
use trefoil_store::value::ResourceType;
use uuid::Uuid;

use super::listing::{Listable, Listed};
use crate::Markers;
use crate::error::Result;
use crate::kinds::neutron::address_group::SIGNS_OF_SUPPORT;
use crate::kinds::neutron::forwarding;

const PAGE: &str = "1000";
/// Keeps a query well within the limit of a request line.
const IDS_PER_CALL: usize = 100;

/// Kinds of resource that the top does not serve: the extension, the path, the envelope and a noun.
const UNSERVED: [(&str, &[&str], &str, &str); 2] = [
    ("address-scope", &["address-scopes"], "address_scopes", "address_scope"),
    ("vpnaas", &["vpn", "vpnservices"], "vpnservices", "vpnservice"),
];

pub(super) struct Reader<'a> {
    neutron: Neutron,
    markers: &'a Markers,
    /// What the top cannot express, each with why.
    pub(super) refused: Vec<(Uuid, Hindrance)>,
}

impl<'a> Reader<'a> {
    pub(super) fn new(neutron: Neutron, markers: &'a Markers) -> Self {
        Self { neutron, markers, refused: Vec::new() }
    }

    /// What refers to something is listed before that, so a new resource has what it needs.
    pub(super) async fn estate(&mut self, project_id: &str, known: &Known) -> Result<Estate> {
        let extensions: Vec<Value> = self.neutron.list("extensions", &[]).await?;
        let offers = |alias: &str| extensions.iter().any(|it| it["alias"] == alias);
        let (own, mut estate) = ([("project_id", project_id)], Estate::default());
        if offers("router") {
            estate.floating_ips = self.list(&own).await?;
            self.add_forwardings(&mut estate.floating_ips).await?;
            estate.routers = self.list(&own).await?;
        }
        if offers("trunk") {
            estate.trunks = self.list(&own).await?;
        }
        self.ports_of_routers(&mut estate).await?;
        let ports = self.ids("ports", &own).await?;
        self.networks(project_id, known, &mut estate).await?;
        self.ports(project_id, ports, &mut estate).await?;
        if !estate.ports.is_empty() || self.has_groups(project_id).await? {
            estate.groups = self.list(&own).await?;
        }
        if offers("address-group") {
            estate.address_groups = self.list(&own).await?;
        }
        if offers("qos") {
            estate.qos_policies = self.list(&own).await?;
        }
        if offers("subnet_allocation") {
            estate.pools = self.list(&own).await?;
        }
        let shareable = (estate.groups.iter_mut().map(Shareable::policies))
            .chain(estate.address_groups.iter_mut().map(Shareable::policies))
            .chain(estate.pools.iter_mut().map(Shareable::policies))
            .chain(estate.qos_policies.iter_mut().map(Shareable::policies));
        self.add_policies(shareable.collect()).await?;
        if !SIGNS_OF_SUPPORT.into_iter().any(offers) {
            self.refuse_address_groups(&estate.groups, &estate.address_groups);
        }
        self.list::<Policy>(&own).await?;
        for (_, path, envelope, noun) in UNSERVED.into_iter().filter(|it| offers(it.0)) {
            let listed =
                self.neutron.pages::<Value>(envelope, |it| it.get(path).query(&own)).await?;
            for id in listed.iter().filter_map(|it| it["id"].as_str()?.parse().ok()) {
                let problem = "is of a kind that the top does not serve";
                self.refused
                    .push((id, Hindrance::new(format!("{noun} {id}"), problem, "Delete it.")));
            }
        }
        Ok(estate)
    }

    /// How one original looks now, as its baseline would have it. `None` if it has gone.
    pub(super) async fn baseline(&mut self, kind: ResourceType, id: &str) -> Result<Option<Look>> {
        Ok(match kind {
            ResourceType::Network => match self.show::<Network>(id).await? {
                Some(Some(network)) => {
                    let mut networks = vec![network];
                    self.complete(&mut networks).await?;
                    Some(self.look(networks.pop()))
                }
                other => other.map(|it| self.look(it)),
            },
            ResourceType::Router => match self.show::<Router>(id).await? {
                Some(router) => {
                    let mut estate =
                        Estate { routers: Vec::from_iter(router), ..Estate::default() };
                    self.ports_of_routers(&mut estate).await?;
                    Some(self.look(estate.routers.pop()))
                }
                None => None,
            },
            ResourceType::SecurityGroup => self.look_with_policies::<Group>(id).await?,
            ResourceType::AddressGroup => self.look_with_policies::<AddressGroup>(id).await?,
            ResourceType::QosPolicy => self.look_with_policies::<QosPolicy>(id).await?,
            ResourceType::Trunk => self.show::<Trunk>(id).await?.map(|it| self.look(it)),
            ResourceType::FloatingIp => match self.show::<FloatingIp>(id).await? {
                Some(mut found) => {
                    self.add_forwardings(found.as_mut_slice()).await?;
                    Some(self.look(found))
                }
                None => None,
            },
            _ => self.show::<Port>(id).await?.map(|it| self.look(it)),
        })
    }

    async fn look_with_policies<T: Listable + Shareable>(
        &mut self,
        id: &str,
    ) -> Result<Option<Look>> {
        let Some(mut found) = self.show::<T>(id).await? else { return Ok(None) };
        self.add_policies(found.iter_mut().map(Shareable::policies).collect()).await?;
        Ok(Some(self.look(found)))
    }

    /// Fills each list with the policies that share the resource of that id.
    async fn add_policies(&self, mut lists: HashMap<Uuid, &mut Vec<Policy>>) -> Result<()> {
        let ids = Vec::from_iter(lists.keys().copied());
        let listed = self.by::<Policy>("object_id", &ids).await?.into_iter();
        let mut listed = Vec::from_iter(listed.filter_map(|it| it.item));
        listed.sort_by_key(|it| it.id);
        for policy in listed {
            lists.entry(policy.object_id).and_modify(|list| list.push(policy));
        }
        Ok(())
    }

    /// Only one that has a router and no port can have any.
    async fn add_forwardings(&mut self, all: &mut [FloatingIp]) -> Result<()> {
        for own in all.iter_mut().filter(|it| it.router_id.is_some() && it.port_id.is_none()) {
            let path = forwarding::collection(&own.id().to_string());
            for listed in self.neutron.list::<Listed<Forwarding>>(&path, &[]).await? {
                own.forwardings.extend(self.accept(Listed { id: own.id(), ..listed }));
            }
        }
        Ok(())
    }

    fn look(&self, part: Option<impl Part>) -> Look {
        let flaw = self.refused.first().map(|(_, it)| format!("{} {}", it.subject, it.problem));
        Look { baseline: part.map(|it| it.baseline()), flaw }
    }

    async fn show<T: Listable>(&mut self, id: &str) -> Result<Option<Option<T>>> {
        let shown = self.neutron.show::<Listed<T>>(T::COLLECTION, id).await?;
        Ok(shown.map(|it| self.accept(it)))
    }

    async fn networks(
        &mut self,
        project_id: &str,
        known: &Known,
        estate: &mut Estate,
    ) -> Result<()> {
        let is_pods = |it: &Network| it.is_external && !known.is_original(it.id());
        let mut own = self.unchecked::<Network>(&[("project_id", project_id)]).await?;
        own.retain(|it| !it.item.as_ref().is_some_and(is_pods));
        estate.networks = own.into_iter().filter_map(|it| self.accept(it)).collect();
        self.complete(&mut estate.networks).await?;

        let external = self.unchecked::<Network>(&[("router:external", "true")]).await?;
        estate.external = external.into_iter().filter_map(|it| it.item).filter(is_pods).collect();
        // The pod stays in charge of these, so they may have what the top does not serve.
        let refused = self.refused.len();
        self.complete(&mut estate.external).await?;
        self.refused.truncate(refused);
        estate.external.retain(|network| {
            let mut targets = network.policies.iter().map(|it| it.target_tenant.as_str());
            network.standard.project_id == project_id
                || targets.any(|it| it == EVERYONE || it == project_id)
        });
        Ok(())
    }

    /// Gives networks their subnets, policies and segments.
    async fn complete(&mut self, networks: &mut [Network]) -> Result<()> {
        let ids = Vec::from_iter(networks.iter().map(Part::id));
        let mut own: HashMap<_, _> = networks.iter_mut().map(|it| (it.id(), it)).collect();
        for listed in self.by::<Subnet>("network_id", &ids).await? {
            let Some(network) = listed.item.as_ref().and_then(|it| own.get_mut(&it.network_id))
            else {
                self.accept(listed);
                continue;
            };
            // A network cannot do without one of its subnets.
            network.subnets.extend(self.accept(Listed { id: network.id(), ..listed }));
        }
        self.add_policies(own.values_mut().map(|it| it.policies()).collect()).await?;
        // A network of several segments has no type of its own.
        let is_routed = |it: &Network| {
            it.network_type.is_empty() || it.subnets.iter().any(|it| it.segment_id.is_some())
        };
        let routed = Vec::from_iter(own.values().filter(|it| is_routed(it)).map(|it| it.id()));
        for segment in
            self.by::<Segment>("network_id", &routed).await?.into_iter().filter_map(|it| it.item)
        {
            own.entry(segment.network_id).and_modify(|it| it.segments.push(segment));
        }
        for network in networks {
            network.subnets.sort_by_key(|it| it.standard.id);
            network.segments.sort_by_key(|it| it.standard.id);
        }
        Ok(())
    }

    /// A router's ports go with the router, whoever owns them.
    async fn ports_of_routers(&mut self, estate: &mut Estate) -> Result<()> {
        let mut routers: HashMap<_, _> =
            estate.routers.iter_mut().map(|it| (it.id(), it)).collect();
        let mut floating: HashMap<_, _> =
            estate.floating_ips.iter_mut().map(|it| (it.id(), it)).collect();
        let devices = Vec::from_iter(routers.keys().chain(floating.keys()).copied());
        for listed in self.by::<Port>("device_id", &devices).await? {
            let Some(port) = listed.item.clone() else { continue };
            let device = port.attachment.device_id.parse().unwrap_or_default();
            match (port.purpose, routers.get_mut(&device), floating.get_mut(&device)) {
                (Purpose::Interface, Some(router), _) => {
                    router.interfaces.insert(port.id());
                    estate.ports.extend(self.accept(listed));
                }
                (Purpose::External, Some(router), _) => router.gateway_port = Some(port),
                (Purpose::External, _, Some(floating_ip)) => floating_ip.holder = Some(port),
                _ => {}
            }
        }
        Ok(())
    }

    /// `own` has the ids of the project's ports, some of which are on other projects' networks.
    async fn ports(
        &mut self,
        project_id: &str,
        mut own: BTreeSet<Uuid>,
        estate: &mut Estate,
    ) -> Result<()> {
        let interfaces: HashSet<_> =
            estate.routers.iter().flat_map(|it| &it.interfaces).copied().collect();
        let networks = Vec::from_iter(estate.networks.iter().map(Part::id));
        let mut listed = self.by::<Port>("network_id", &networks).await?;
        listed.iter().for_each(|it| _ = own.remove(&it.id));
        listed.extend(self.by::<Port>("id", &Vec::from_iter(own)).await?);
        for port in listed.into_iter().filter(|it| !interfaces.contains(&it.id)) {
            match &port.item {
                Some(it)
                    if it.purpose != Purpose::Tenant || it.standard.project_id != project_id =>
                {
                    estate.occupants.extend(port.item);
                }
                _ => estate.ports.extend(self.accept(port)),
            }
        }
        Ok(())
    }

    /// Listing a project's groups would make its default group, if it has none.
    async fn has_groups(&self, project_id: &str) -> Result<bool> {
        let reply = self.neutron.client().get(&["quotas", project_id, "details"]).send().await?;
        Ok(reply.open::<Value>("quota")?["security_group"]["used"] != 0)
    }

    fn refuse_address_groups(&mut self, groups: &[Group], own: &[AddressGroup]) {
        for group in groups {
            let mut named = group.rules.iter().filter_map(|rule| rule.remote_address_group_id);
            if named.any(|id| own.iter().any(|it| it.id() == id)) {
                let problem = "has a rule for an address group, which this pod ignores, so it admits everybody";
                let remedy = "Delete the rule, and make it again after the adoption.";
                let why = Hindrance::new(format!("security_group {}", group.id()), problem, remedy);
                self.refused.push((group.id(), why));
            }
        }
    }

    async fn ids(&self, collection: &str, filters: &[(&str, &str)]) -> Result<BTreeSet<Uuid>> {
        #[derive(serde::Deserialize)]
        struct Named {
            id: Uuid,
            description: Option<String>,
        }

        let query =
            [filters, &[("limit", PAGE), ("fields", "id"), ("fields", "description")]].concat();
        let listed = self.neutron.list::<Named>(collection, &query).await?.into_iter();
        Ok(listed
            .filter(|it| !it.description.as_ref().is_some_and(|it| self.is_marker(it)))
            .map(|it| it.id)
            .collect())
    }

    async fn list<T: Listable>(&mut self, filters: &[(&str, &str)]) -> Result<Vec<T>> {
        Ok(self.unchecked(filters).await?.into_iter().filter_map(|it| self.accept(it)).collect())
    }

    async fn by<T: Listable>(&self, attribute: &str, ids: &[Uuid]) -> Result<Vec<Listed<T>>> {
        let mut listed = Vec::new();
        for batch in ids.chunks(IDS_PER_CALL) {
            let ids = Vec::from_iter(batch.iter().map(Uuid::to_string));
            listed.extend(
                self.unchecked(&Vec::from_iter(ids.iter().map(|id| (attribute, &**id)))).await?,
            );
        }
        Ok(listed)
    }

    /// Without trefoil's own copies.
    async fn unchecked<T: Listable>(&self, filters: &[(&str, &str)]) -> Result<Vec<Listed<T>>> {
        let query = [filters, &[("limit", PAGE)]].concat();
        let mut listed = self.neutron.list::<Listed<T>>(T::COLLECTION, &query).await?;
        listed.retain(|it| !self.is_marker(&it.description));
        Ok(listed)
    }

    fn is_marker(&self, description: &str) -> bool {
        self.markers.read(description).is_some()
    }

    fn accept<T>(&mut self, Listed { id, item, flaw, .. }: Listed<T>) -> Option<T> {
        self.refused.extend(flaw.map(|flaw| (id, *flaw)));
        item
    }
}

/// What RBAC policies can share.
trait Shareable: Part {
    /// Its id, and the place for them.
    fn policies(&mut self) -> (Uuid, &mut Vec<Policy>);
}

macro_rules! shareable {
    ($($part:ty),*) => {$(
        impl Shareable for $part {
            fn policies(&mut self) -> (Uuid, &mut Vec<Policy>) {
                (self.id(), &mut self.policies)
            }
        }
    )*};
}

shareable!(Network, Group, AddressGroup, QosPolicy, Pool);

pub(super) struct Look {
    /// `None` if it cannot be read.
    pub(super) baseline: Option<String>,
    /// What it has that the top cannot express.
    pub(super) flaw: Option<String>,
}
