//! `/pods`

use std::collections::BTreeMap;

use axum::body::Bytes;
use axum::extract::State;
use axum::routing::get;
use axum::{Json, Router};
use serde::Deserialize;
use serde_json::json;
use trefoil_admin as wire;
use trefoil_plugin::admin::{Backlog, time};
use trefoil_plugin::pod::scheduling::capacity;
use trefoil_plugin::pod::zone;
use trefoil_store::table::Pod;
use trefoil_store::table::scheduling::{Capacity, Usage, Usages, Workload};
use trefoil_store::value::PodId;

use super::answer::{self, BareFault};
use super::request::{Id, Operator, Parameters, Removal, open};
use super::{foreign, health};
use crate::App;
use crate::error::Fault;
use crate::gateway_health::GatewayHealth;

type Answer = answer::Answer<BareFault>;

pub(super) fn routes() -> Router<App> {
    Router::new()
        .route("/v1.0/pods", get(list).post(create))
        .route("/v1.0/pods/{id}", get(show).put(update).delete(delete))
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Freshness {
    /// Whether to call the pods and their gateways first.
    #[serde(default)]
    probe: bool,
}

async fn list(
    State(app): State<App>,
    Operator(admin): Operator<401>,
    Parameters(Freshness { probe }): Parameters<Freshness>,
) -> Answer {
    let pods = admin.pods().await?;
    let services = async {
        if probe {
            health::probe(app.jobs.clients(), &pods, &capacity::all(app.store.read()).await?).await;
        }
        Ok(())
    };
    let (figures, ()) = tokio::try_join!(Figures::read(&app, probe), services)?;
    let views = pods.iter().map(|pod| view(&app, pod, &figures));
    answer::list(views, None)
}

async fn show(State(app): State<App>, Operator(admin): Operator<401>, Id(id): Id<PodId>) -> Answer {
    one(&app, admin.pod(id).await?).await
}

async fn create(State(app): State<App>, Operator(admin): Operator<401>, body: Bytes) -> Answer {
    let new: wire::PodChange = open(&body)?;
    let pod = match &new.keystone {
        Some(login) => Box::pin(foreign::register(&app, &admin, &new, login)).await?,
        None => admin.register_pod(&new, &app.config.api.region).await?,
    };
    with_zones(&app, pod).await
}

async fn update(
    State(app): State<App>,
    Operator(admin): Operator<401>,
    Id(id): Id<PodId>,
    body: Bytes,
) -> Answer {
    let change: wire::PodChange = open(&body)?;
    let keystone = match &change.keystone {
        Some(login) => Some(Box::pin(foreign::renew(&app, &admin.pod(id).await?, login)).await?),
        None => None,
    };
    with_zones(
        &app,
        admin.change_pod(id, (&change, keystone.as_ref()), &app.config.api.region).await?,
    )
    .await
}

async fn delete(
    State(app): State<App>,
    Operator(admin): Operator<401>,
    Id(id): Id<PodId>,
    Parameters(Removal { force }): Parameters<Removal>,
) -> Answer {
    let pod = admin.pod(id).await?;
    if pod.is_foreign() && !force {
        Box::pin(foreign::vacate(&app, &admin, &pod)).await?;
    }
    admin.remove_pod(id).await?;
    Ok(Json(json!({})))
}

/// The operator is about to use the pod's zones, so they are read without waiting for its job.
async fn with_zones(app: &App, pod: Pod) -> Answer {
    let answer = async {
        if !pod.own_zones {
            return one(app, pod).await;
        }
        app.jobs
            .read_zones(std::slice::from_ref(&pod), Workload::ALL)
            .await
            .map_err(Fault::from)?;
        one(app, zone::pod(app.store.read(), pod.id).await?).await
    };
    answer.await.map_err(BareFault::after_committing)
}

/// What users call the zones that the pod offers.
pub(super) fn zone_names(pod: &Pod, workload: Workload) -> Vec<String> {
    zone::offered(pod, workload).into_iter().map(|zone| zone.name).collect()
}

async fn one(app: &App, pod: Pod) -> Answer {
    answer::one(view(app, &pod, &Figures::read(app, false).await?))
}

/// Those of all pods.
struct Figures {
    capacities: Vec<Capacity>,
    backlogs: BTreeMap<PodId, Backlog>,
    gateways: GatewayHealth,
}

impl Figures {
    async fn read(app: &App, probe: bool) -> Result<Self, Fault> {
        let gateways = GatewayHealth::read(app, probe).await?;
        let capacities = capacity::all(app.store.read()).await?;
        Ok(Self { capacities, gateways, backlogs: app.plugin.backlogs().await? })
    }
}

fn view(app: &App, pod: &Pod, figures: &Figures) -> wire::Pod {
    let backlog = figures.backlogs.get(&pod.id).copied().unwrap_or_default();
    let own = figures.capacities.iter().filter(|capacity| capacity.pod_id == pod.id);
    let capacity = own.map(|capacity| (capacity.workload.to_string(), capacity_view(capacity)));
    let cloud = pod.foreign_cloud.as_deref().cloned().unwrap_or_default();
    wire::Pod {
        pod_id: pod.id.into(),
        region_name: pod.region_name.clone(),
        pod_name: pod.region_name.clone(),
        az_name: pod.az_name.clone(),
        pod_az_name: pod.pod_az_name.clone(),
        own_zones: pod.own_zones,
        zones: wire::Zones {
            server: zone_names(pod, Workload::Server),
            volume: zone_names(pod, Workload::Volume),
        },
        dc_name: pod.dc_name.clone(),
        vlan_ranges: pod.vlan_ranges.iter().map(ToString::to_string).collect(),
        vni_ranges: pod.vni_ranges.iter().map(ToString::to_string).collect(),
        max_vni: pod.max_vni,
        service_addresses: pod.service_addresses,
        maintenance: pod.maintenance,
        resource_affinity_tag: pod.resource_affinity_tag.clone(),
        capacity_threshold: pod.capacity_threshold,
        asymmetric_routing: pod.asymmetric_routing,
        keystone: pod.is_foreign().then(|| foreign::view(cloud.keystone)),
        flavor_map: cloud.flavors,
        volume_type_map: cloud.volume_types,
        fixed_catalog: cloud.has_fixed_catalog,
        capacity: capacity.collect(),
        health: health::view(app.jobs.clients(), pod, &figures.gateways, backlog),
    }
}

fn capacity_view(capacity: &Capacity) -> wire::Capacity {
    let usages = |all: &Usages| {
        let usage = |(name, &Usage { used, total }): (&String, _)| {
            (name.clone(), wire::Usage { used, total })
        };
        all.iter().map(usage).collect()
    };
    let by_zone = |zones: &BTreeMap<String, Usages>| {
        zones.iter().map(|(zone, own)| (zone.clone(), usages(own))).collect()
    };
    wire::Capacity {
        offered: capacity.offered,
        usage: usages(&capacity.usage),
        zone_usage: capacity.zone_usage.as_deref().map(by_zone),
        read_at: capacity.read_at.map(time),
        error: capacity.error.clone(),
    }
}
