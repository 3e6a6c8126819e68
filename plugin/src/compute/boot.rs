//! The start of a boot: its pod, its quota, its record and its ports, in one transaction.

use std::collections::BTreeMap;
use std::time::Duration;

use trefoil_store::table::Pod;
use trefoil_store::table::compute::{Change, Flavor, GroupPolicy, Limited, Server, ServerGroup};
use trefoil_store::table::scheduling::Workload;
use trefoil_store::value::{Extension, PodId, PortId, QuotaResource, Timestamp};

use super::Allowance;
use super::ports::{self, Socket};
use super::routed::{HostLimits, Options};
use super::{Nic, nic, server, server_group};
use crate::network::auto_allocated_topology;
use crate::network::port::needs;
use crate::pod::scheduling::{self, Constraint, Demand, Destination, Health};
use crate::pod::zone;
use crate::{Caller, Error, Operation, Plugin, Result, ledger, provenance};

#[derive(Clone, Debug)]
pub struct Request {
    pub name: String,
    pub image_id: String,
    pub flavor: Flavor,
    pub zone: Option<String>,
    /// The host that an admin has named.
    pub host: Option<String>,
    pub nics: Vec<Nic>,
    /// In place of `nics`, the servers are on the project's auto-allocated network, which may be new.
    pub wants_first_network: bool,
    /// Names or ids, for the ports that the top makes.
    pub security_groups: Vec<String>,
    pub group: Option<ServerGroup>,
    /// Those of its volumes and of the servers that it must be beside.
    pub constraints: Vec<Constraint>,
    /// The pod's name for the zone of the servers that it must be beside.
    pub neighbours_zone: Option<String>,
    pub creates_volumes: bool,
    pub min_count: i64,
    pub max_count: i64,
    /// As in [`Demand`].
    pub tried: BTreeMap<PodId, Timestamp>,
    /// The servers that the last of those pods had no room for. The new ones get their names.
    pub replaces: Vec<Server>,
}

impl Request {
    /// Asks another pod for `servers`, of which at least `needed` must start.
    pub fn reschedule(&mut self, servers: Vec<Server>, needed: i64) {
        self.tried.extend(servers.iter().map(|server| (server.pod_id, server.created_at)));
        (self.min_count, self.max_count) = (needed.max(1), servers.len() as i64);
        self.replaces = servers;
    }

    /// `number` counts from 1.
    fn name_of(&self, number: i64, count: i64) -> String {
        match self.replaces.get(number as usize - 1) {
            Some(replaced) => replaced.name.clone(),
            None if count > 1 => format!("{}-{number}", self.name),
            None => self.name.clone(),
        }
    }
}

/// Servers that are yet to be asked for, each with its ports in the order of the request.
pub struct Begun {
    pub pod: Pod,
    /// The zone to ask the pod for. Empty leaves it to the pod.
    pub pod_zone: String,
    pub servers: Vec<(Server, Vec<PortId>)>,
}

/// What `request` asks of a pod. This changes nothing.
pub async fn demand(op: &Operation, request: &Request, health: Health) -> Result<Demand> {
    let flavor = &request.flavor;
    let mut demand = Demand::new(Workload::Server, &op.caller.project_id, health);
    demand.zone.clone_from(&request.zone);
    demand.preferred_zone.clone_from(&request.neighbours_zone);
    demand.tried.clone_from(&request.tried);
    demand.names_host = request.host.is_some();
    demand.workloads.extend(request.creates_volumes.then_some(Workload::Volume));
    demand.match_extra_specs(flavor.extra_specs.iter().map(|(key, value)| (&**key, &**value)));
    demand.constraints.clone_from(&request.constraints);
    demand.constraints.extend(ports::obstacles(op, &request.nics).await?);
    let options = Options::read(op, &request.nics, host_limits(op, request).await?).await?;
    let pods = zone::pods(op.db()).await?;
    demand.constraints.extend(for_groups(op, request, &pods).await?);
    for pod in pods {
        if demand.constraints.iter().all(|constraint| constraint.allows(pod.id))
            && let Some(reason) = options.obstacle(pod.id, request.min_count)
        {
            demand.constraints.push(Constraint::except([pod.id], reason));
        }
    }
    let closed = provenance::closed_to(flavor, &op.caller.project_id);
    demand.constraints.push(Constraint::except(closed, barred(flavor, provenance::CLOSED)));
    for (&pod, copy) in flavor.copies.iter() {
        if let Some(reason) = &copy.obstacle {
            demand.constraints.push(Constraint::except([pod], barred(flavor, reason)));
        }
    }
    if let Some(group) = request.group.as_ref().filter(|it| it.policy == GroupPolicy::Affinity)
        && let Some(member) =
            server_group::members(op.db(), group).await?.iter().find(|it| holds_a_place(it))
    {
        let reason = format!("the servers of affinity group {} are in another pod", group.id);
        demand.constraints.push(Constraint::only([member.pod_id], reason));
        demand.preferred_zone = Some(member.pod_zone.clone());
    }
    Ok(demand)
}

/// Keeps the ports that are to be made in a stateless group from the pods that have none.
async fn for_groups(op: &Operation, request: &Request, pods: &[Pod]) -> Result<Vec<Constraint>> {
    let makes_ports = request.nics.iter().any(|nic| matches!(nic, Nic::Network { .. }));
    if !makes_ports || pods.iter().all(|pod| pod.offers(Extension::StatelessGroups)) {
        return Ok(Vec::new());
    }
    let default = ["default".to_owned()];
    let names =
        if request.security_groups.is_empty() { &default[..] } else { &request.security_groups };
    let groups = nic::usable_groups(op.db(), &op.caller.project_id, names).all(op.db()).await?;
    Ok(needs::of_groups(op.db(), groups).await?.iter().map(|need| need.constraint(pods)).collect())
}

/// Whether the server has a host or may yet get one.
pub(crate) fn holds_a_place(server: &Server) -> bool {
    server.status != "ERROR" || !server.host.is_empty()
}

/// A segment that the top pins must leave the pod a host that it may choose.
async fn host_limits(op: &Operation, request: &Request) -> Result<HostLimits> {
    let mut limits = HostLimits { only: request.host.clone(), ..HostLimits::default() };
    if let Some(group) = &request.group {
        let members = server_group::members(op.db(), group).await?.into_iter();
        limits.policy = Some(group.policy);
        for member in members.filter(|member| !member.host.is_empty()) {
            limits.add_member(member.host);
        }
    }
    Ok(limits)
}

pub fn barred(flavor: &Flavor, reason: &str) -> String {
    format!("flavor {} is not available there ({reason})", flavor.id)
}

/// Whatever is not sent to the pod within `term` is given back by the servers' jobs.
pub async fn begin(
    plugin: &Plugin,
    caller: &Caller,
    request: &Request,
    limits: &Allowance,
    health: &Health,
    term: Duration,
) -> Result<Begun> {
    caller.require_member()?;
    let earlier = request.replaces.first().and_then(|server| server.reservation_id.clone());
    let reservation_id = &earlier.unwrap_or_else(|| format!("r-{:08x}", rand::random::<u32>()));
    let begin = async |op: Operation| {
        op.lock_project(&caller.project_id).await?;
        let request = &with_first_network(&op, request).await?;
        let count = affordable(&op, request, limits).await?;
        let groups = &nic::security_groups(&op, &request.security_groups).await?;
        let demand = demand(&op, request, health.clone()).await?;
        let Destination { pod, pod_zone } = scheduling::choose(&op.tx, &demand).await?;
        let mut hosts = host_limits(&op, request).await?;
        let count = Options::read(&op, &request.nics, hosts.clone()).await?.capacity(pod.id, count);

        let mut servers = Vec::new();
        for number in 1..=count {
            let mut server = Server {
                reservation_id: Some(reservation_id.clone()),
                group_id: request.group.as_ref().map(|group| group.id),
                name: request.name_of(number, count),
                pod_zone: pod_zone.clone(),
                image_id: request.image_id.clone(),
                flavor_name: request.flavor.name.clone(),
                cores: request.flavor.size.vcpus,
                ram: request.flavor.size.ram,
                ..server::blank(pod.id, &caller.project_id, &caller.user_id, op.tx.now())
            };
            // Each server waits for those before it.
            let wait = term + term / 10 * (number - 1) as u32;
            server::add_pending(&op, &mut server, Change::Create, wait);
            op.tx.insert(server.clone()).await?;
            ledger::insert(&op.tx, server::key(&server).entry(&caller.project_id, op.tx.now()))
                .await?;
            let socket =
                Socket { boot: server.id, project_id: &caller.project_id, pod: &pod, groups };
            let ports =
                ports::plug(&op, &request.nics, socket, &mut hosts, count - number + 1).await?;
            servers.push((server, ports));
        }
        Ok(Begun { pod, pod_zone, servers })
    };
    Ok(plugin.write(caller, begin).await?.value)
}

async fn with_first_network(op: &Operation, request: &Request) -> Result<Request> {
    let mut request = request.clone();
    if request.wants_first_network {
        let id = auto_allocated_topology::ensure(op, &op.caller.project_id).await?;
        request.nics.push(Nic::Network { id, fixed_ip: None });
    }
    Ok(request)
}

/// As many servers as the quotas allow, if that is at least `min_count`.
async fn affordable(op: &Operation, request: &Request, limits: &Allowance) -> Result<i64> {
    let (db, caller) = (op.db(), &op.caller);
    let mut left = limits.room(db).await?;
    if let Some(group) = &request.group {
        if group.project_id != caller.project_id {
            return Err(Error::invalid_input(format!("group {} is another project's", group.id)));
        }
        let members = server_group::members(db, group).await?;
        left.set_used(Limited::ServerGroupMembers, members.len() as i64);
    }
    let check = |count: i64| {
        let wanted = [
            (Limited::Instances, count),
            (Limited::Cores, count * request.flavor.size.vcpus),
            (Limited::Ram, count * request.flavor.size.ram),
            (Limited::ServerGroupMembers, if request.group.is_some() { count } else { 0 }),
        ];
        left.check(&wanted)
    };
    check(request.min_count)?;
    let ports = request.nics.iter().filter(|nic| matches!(nic, Nic::Network { .. })).count() as u64;
    let room = op.room(&caller.project_id, QuotaResource::Port).await?;
    let has_ports = |count: i64| room.is_none_or(|room| count.unsigned_abs() * ports <= room);
    let counts = request.min_count..=request.max_count;
    let fitting = counts.take_while(|&count| check(count).is_ok() && has_ports(count));
    Ok(fitting.last().unwrap_or(request.min_count))
}
