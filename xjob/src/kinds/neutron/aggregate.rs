//! The aggregate and the resource provider by which a pod's Nova keeps servers on a segment.
//!
//! Neutron makes them in the background, and only for a segment with an IPv4 pool. Until they are
//! there, Nova refuses every server on the network. So this waits for them, and makes what Neutron
//! has left out. Neutron deletes them with the segment, whoever made them, but drops that task if an
//! earlier one fails or it restarts.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use serde::Deserialize;
use serde_json::{Value, json};
use tokio::time::Instant;
use trefoil_plugin::intent::SubnetIntent;
use trefoil_plugin::network::segment::ResourceProvider;
use trefoil_pods::{Client, Error, Method, Request, Service, Versioned};
use trefoil_store::job::Job;
use trefoil_store::value::JobKind;
use uuid::Uuid;

use crate::error::Result;
use crate::runner::run::{Next, Run};

const PATIENCE: Duration = Duration::from_secs(20);
const POLL: Duration = Duration::from_millis(400);
const WATCH: Duration = Duration::from_secs(60);

#[derive(Deserialize)]
struct Aggregate {
    id: i64,
    uuid: String,
    name: String,
    #[serde(default)]
    hosts: BTreeSet<String>,
}

#[derive(Deserialize)]
struct ComputeService {
    host: String,
    status: String,
    state: String,
}

/// Returns those of `hosts` that Nova has, each with whether it is up. `None` if there is nothing
/// to schedule.
pub(super) async fn keep(
    run: &Run,
    segment_id: &str,
    subnets: &[&SubnetIntent],
    hosts: &BTreeSet<&str>,
) -> Result<Option<BTreeMap<String, bool>>> {
    let pod = run.client();
    if subnets.is_empty() {
        return Ok(None);
    }
    for service in [Service::Compute, Service::Placement] {
        if pod.lacks(service).await {
            return Ok(None);
        }
    }
    let watch = Job::new(JobKind::Aggregate, super::uuid(segment_id)?, run.pod.id);
    run.write(async |op| {
        op.tx.schedule(watch, "", op.tx.now() + WATCH);
        Ok(())
    })
    .await?;
    let provider = Provider { placement: pod.service(Service::Placement), segment_id };
    let mut counted = subnets.to_vec();
    counted.retain(|it| it.subnet.ip_version == 4 && !it.subnet.allocation_pools.is_empty());
    let is_new = counted.iter().all(|it| it.copy.bottom_id.is_none());
    if !counted.is_empty() {
        provider.await_neutron(is_new).await?;
    }

    let name = ResourceProvider::name_for(segment_id);
    let nova = pod.nova();
    let aggregate = find_or_create(&nova, &name).await?;
    provider.join(&name, &aggregate.uuid).await?;

    let services = nova.request(Method::GET, &["os-services"]).query(&[("binary", "nova-compute")]);
    let services: Vec<ComputeService> = services.send().await?.open("services")?;
    let members: BTreeMap<_, _> = (services.into_iter())
        .filter(|it| hosts.contains(it.host.as_str()))
        .map(|it| (it.host, it.status == "enabled" && it.state == "up"))
        .collect();
    let missing = members.keys().filter(|host| !aggregate.hosts.contains(*host));
    // No host at all is more likely a Neutron that has lost sight of its agents.
    let gone =
        aggregate.hosts.iter().filter(|host| !hosts.is_empty() && !members.contains_key(*host));
    let mut actions = Vec::from_iter(missing.map(|host| json!({"add_host": {"host": host}})));
    actions.extend(gone.map(|host| json!({"remove_host": {"host": host}})));
    for action in actions {
        let path = ["os-aggregates", &aggregate.id.to_string(), "action"];
        nova.request(Method::POST, &path).body(&action).send().await?;
    }
    Ok(Some(members))
}

/// Waits for the segment to go, and then removes what Neutron has not.
pub(crate) async fn outlive_segment(run: &Run) -> Result<Next> {
    let (pod, segment_id) = (run.client(), &run.resource::<Uuid>().to_string());
    if run.neutron().show::<Value>("segments", segment_id).await?.is_some() {
        return Ok(Next::LookAgain(WATCH));
    }
    let nova = pod.nova();
    if let Some(Aggregate { id, hosts, .. }) =
        find(&nova, &ResourceProvider::name_for(segment_id)).await?
    {
        let id = &id.to_string();
        for host in hosts {
            let removal = json!({"remove_host": {"host": host}});
            nova.request(Method::POST, &["os-aggregates", id, "action"])
                .body(&removal)
                .send()
                .await?;
        }
        nova.request(Method::DELETE, &["os-aggregates", id]).send().await?;
    }
    let provider = Provider { placement: pod.service(Service::Placement), segment_id };
    if provider.read("aggregates").await?.is_some() {
        provider.request(Method::DELETE, &[segment_id]).send().await?;
    }
    Ok(Next::Rest)
}

async fn find(nova: &Versioned, name: &str) -> Result<Option<Aggregate>, Error> {
    let all = nova.request(Method::GET, &["os-aggregates"]).send().await?;
    Ok(all.open::<Vec<Aggregate>>("aggregates")?.into_iter().find(|it| it.name == name))
}

async fn find_or_create(nova: &Versioned, name: &str) -> Result<Aggregate, Error> {
    if let Some(found) = find(nova, name).await? {
        return Ok(found);
    }
    let request = nova.request(Method::POST, &["os-aggregates"]);
    request.body(&json!({"aggregate": {"name": name}})).send().await?.open("aggregate")
}

/// It has the segment's id.
struct Provider<'a> {
    placement: Client,
    segment_id: &'a str,
}

impl Provider<'_> {
    /// The inventory is the last thing that Neutron writes.
    async fn await_neutron(&self, is_new: bool) -> Result<(), Error> {
        let mut seen = self.read("inventories").await?;
        let patience = if is_new || seen.is_none() { PATIENCE } else { Duration::ZERO };
        let deadline = Instant::now() + patience;
        while seen.is_none_or(|it| it.get(ResourceProvider::IPV4).is_none())
            && Instant::now() < deadline
        {
            tokio::time::sleep(POLL).await;
            seen = self.read("inventories").await?;
        }
        Ok(())
    }

    async fn join(&self, name: &str, aggregate: &str) -> Result<(), Error> {
        match self.read("aggregates").await? {
            Some(own) if own.as_array().is_some_and(|own| own.contains(&aggregate.into())) => {
                return Ok(());
            }
            Some(_) => {}
            None => {
                let body = json!({"name": name, "uuid": self.segment_id});
                self.request(Method::POST, &[]).body(&body).send().await?;
            }
        }
        let joining = self.request(Method::PUT, &[self.segment_id, "aggregates"]);
        joining.body(&[aggregate]).send().await.map(drop)
    }

    /// `None` if there is no provider.
    async fn read(&self, part: &str) -> Result<Option<Value>, Error> {
        match self.request(Method::GET, &[self.segment_id, part]).send().await {
            Err(error) if error.is_not_found() => Ok(None),
            reply => reply?.open(part).map(Some),
        }
    }

    fn request(&self, method: Method, path: &[&str]) -> Request {
        let request = self.placement.request(method, &[&["resource_providers"], path].concat());
        request.header("OpenStack-API-Version", "placement 1.1")
    }
}
