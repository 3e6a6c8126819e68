//! How things stand at the time of a scrape.

use std::sync::atomic::AtomicU64;

use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::Registry;
use trefoil_admin::HealthStatus;
use trefoil_plugin::Result;
use trefoil_plugin::pod::scheduling::capacity;
use trefoil_plugin::pod::zone;
use trefoil_pods::{Service, Standing};
use trefoil_store::value::{GatewayPortStatus, Timestamp};

use crate::App;
use crate::app::metrics::PREFIX;
use crate::gateway_health::GatewayHealth;

/// Made afresh for each reading, so the series of a pod or a subnet end when it is deleted.
#[derive(derive_more::Into)]
pub(super) struct Gauges(pub(super) Registry);

#[derive(Default)]
struct Series(Family<Vec<(&'static str, String)>, Gauge<f64, AtomicU64>>);

impl Gauges {
    fn new() -> Self {
        Self(Registry::with_prefix(PREFIX))
    }

    fn add(&mut self, name: &str, help: &str) -> Series {
        let series = Series::default();
        self.0.register(name, help, series.0.clone());
        series
    }
}

impl Series {
    fn set(&self, labels: &[(&'static str, &str)], value: impl Into<f64>) {
        let labels = labels.iter().map(|&(name, value)| (name, value.to_owned())).collect();
        self.0.get_or_create(&labels).set(value.into());
    }
}

/// What needs no database.
pub(super) fn process(app: &App, has_database: bool) -> Gauges {
    let mut gauges = Gauges::new();
    gauges.add("build_info", "The version").set(&[("version", env!("CARGO_PKG_VERSION"))], 1);
    let up = Gauge::<i64>::default();
    up.set(has_database.into());
    gauges.0.register("database_up", "Whether the database can be read and written", up);
    let open = Gauge::<i64>::default();
    open.set((app.cloud.keystone_standing() == Some(Standing::Open)).into());
    gauges.0.register("keystone_breaker_open", "Whether calls to Keystone are cut off", open);
    gauges
}

pub(super) async fn pods_and_queue(app: &App) -> Result<Gauges> {
    let (backlogs, due_jobs) = (app.plugin.backlogs().await?, app.plugin.due_jobs().await?);
    let capacities = capacity::all(app.plugin.db()).await?;
    let port_counts = app.plugin.gateway_port_counts().await?;
    let age =
        |since: Option<Timestamp>| since.map_or(0.0, |it| Timestamp::now().since(it).as_secs_f64());

    let mut gauges = Gauges::new();
    let open = gauges.add("pod_breaker_open", "Whether calls to a pod's service are cut off");
    let used = gauges.add("pod_capacity_used", "How much of a resource a pod has given out");
    let size = gauges.add("pod_capacity_size", "How much of a resource a pod can give out");
    let pending = gauges.add("jobs_pending", "Jobs that have a change to carry, or have failed");
    let pending_age = gauges.add("jobs_pending_age_seconds", "The age of the oldest pending job");
    let due = gauges.add("jobs_due", "Jobs that are waiting for a worker, routine ones included");
    let due_age = gauges.add("jobs_due_age_seconds", "The longest that a due job has waited");
    let ports = gauges.add("gateway_ports", "L2 gateways' ports, by how they were last observed");
    for pod in zone::pods(app.plugin.db()).await? {
        let name = ("pod", pod.region_name.as_str());
        for service in Service::ALL {
            if let Some(standing) = app.jobs.client(&pod).standing(service) {
                open.set(&[name, ("service", service.as_str())], standing == Standing::Open);
            }
        }
        let own = capacities.iter().filter(|capacity| capacity.pod_id == pod.id);
        for capacity in own {
            for (resource, usage) in capacity.usage.iter() {
                let labels = [
                    name,
                    ("workload", capacity.workload.as_str()),
                    ("resource", resource.as_str()),
                ];
                used.set(&labels, usage.used as f64);
                size.set(&labels, usage.total as f64);
            }
        }
        let backlog = backlogs.get(&pod.id).copied().unwrap_or_default();
        pending.set(&[name, ("state", "waiting")], backlog.waiting as f64);
        pending.set(&[name, ("state", "failing")], backlog.failing as f64);
        pending_age.set(&[name], age(backlog.since));
        let (count, since) = due_jobs.get(&pod.id).copied().unzip();
        due.set(&[name], count.unwrap_or(0) as f64);
        due_age.set(&[name], age(since));
        for status in GatewayPortStatus::ALL.iter().copied().map(Some).chain([None]) {
            let count = port_counts.get(&(pod.id, status)).copied().unwrap_or(0);
            let status = status.map_or("new", GatewayPortStatus::as_str);
            ports.set(&[name, ("status", status)], count as f64);
        }
    }
    Ok(gauges)
}

/// Asks the gateways.
pub(super) async fn gateways(app: &App) -> Result<Gauges> {
    let (health, mut gauges) = (GatewayHealth::read(app, true).await?, Gauges::new());
    let up = gauges.add("gateway_up", "Whether an L2 gateway answers");
    let down = gauges.add("tunnels_down", "Other pods that a pod's active gateways do not hear");
    for pod in zone::hosting_pods(app.plugin.db()).await? {
        let name = ("pod", pod.region_name.as_str());
        for (gateway, status) in health.of(pod.id) {
            let drained = ("drained", if gateway.drained { "true" } else { "false" });
            up.set(&[name, ("gateway", &gateway.host), drained], status != HealthStatus::Down);
        }
        down.set(&[name], health.unreachable_from(pod.id).len() as f64);
    }
    Ok(gauges)
}

pub(super) async fn pools(app: &App) -> Result<Gauges> {
    let mut gauges = Gauges::new();
    let used = gauges.add("segment_pool_used", "VLAN ids or VNIs that are taken");
    let size = gauges.add("segment_pool_size", "VLAN ids or VNIs in the configured ranges");
    for (pool, usage) in app.plugin.number_pools().await? {
        used.set(&[("pool", pool.as_str())], usage.used as f64);
        size.set(&[("pool", pool.as_str())], usage.size as f64);
    }
    let used = gauges.add("address_pool_used", "Addresses taken in an external or routed subnet");
    let size = gauges.add("address_pool_size", "Addresses in that subnet's allocation pools");
    for (subnet, usage) in app.plugin.address_pools().await? {
        let (network, id) = (subnet.network_id.to_string(), subnet.id.to_string());
        let labels = [("network", network.as_str()), ("subnet", id.as_str())];
        used.set(&labels, usage.used as f64);
        size.set(&labels, usage.size as f64);
    }
    Ok(gauges)
}
