//! Which pods a network can be in, and why not the others.

use sea_orm::{ColumnTrait, EntityTrait, QueryFilter};
use trefoil_store::Db;
use trefoil_store::table::{NetworkRow, Pod, RouterRow, SubnetRow, router};
use trefoil_store::value::{NetworkType, PodId, ResourceType, Timestamp};

use super::driver::driver;
use super::{dns, lookup, qos_use};
use crate::ledger::Key;
use crate::pod::scheduling::Constraint;
use crate::pod::zone;
use crate::{Error, Operation, Result, ledger};

/// Hints may name only some of a pod's zones.
pub(crate) fn hinted_zones(network: &NetworkRow, pod: &Pod) -> Option<Constraint> {
    let hints = &network.availability_zone_hints;
    (pod.own_zones && !hints.is_empty() && zone::covers(hints, pod))
        .then(|| Constraint::within(pod.id, zone::reached(hints, pod), limit_of_hints(network)))
}

fn limit_of_hints(network: &NetworkRow) -> String {
    let zones = network.availability_zone_hints.join(", ");
    format!("network {} has availability zone hints that keep it in {zones}", network.id)
}

pub(crate) async fn check(op: &Operation, network: &NetworkRow, pod: &Pod) -> Result<()> {
    match out_of_reach(op, network, std::slice::from_ref(pod)).await?.pop() {
        Some((_, why)) => {
            Err(Error::invalid("NetworkOutOfReach", format!("The pod is out of reach: {why}.")))
        }
        None => Ok(()),
    }
}

/// Those of `pods` that a network may be in, leaving its routers and segments aside.
pub(crate) async fn among<'a>(
    db: &Db,
    network: &NetworkRow,
    pods: &'a [Pod],
) -> Result<Vec<&'a Pod>> {
    let home = home(db, network).await?;
    Ok(pods.iter().filter(|pod| obstacle(network, home.as_ref(), pod).is_none()).collect())
}

/// As [`among`], for a port on `subnet`. On a routed network it is tied to the subnet's segment.
pub(crate) async fn of_subnet<'a>(
    db: &Db,
    network: &NetworkRow,
    subnet: Option<&SubnetRow>,
    pods: &'a [Pod],
) -> Result<Vec<&'a Pod>> {
    let mut allowed = among(db, network, pods).await?;
    if network.driver == NetworkType::Routed {
        let mut segments = lookup::declared_segments(db, network.id).await?;
        segments.retain(|it| subnet.and_then(|own| own.segment_id).is_none_or(|id| id == it.id));
        allowed.retain(|pod| segments.iter().any(|it| it.pod_id == pod.id));
    }
    Ok(allowed)
}

/// Those of `pods` that cannot have a port on the network, each with why.
pub(crate) async fn out_of_reach(
    op: &Operation,
    network: &NetworkRow,
    pods: &[Pod],
) -> Result<Vec<(PodId, String)>> {
    let (home, routers) = (home(op.db(), network).await?, tied_routers(op, network).await?);
    let (mut found, tie) = (Vec::new(), tie_of_adopted(op, network).await?);
    for pod in pods {
        let why = obstacle(network, home.as_ref(), pod).or_else(|| unrouted(&routers, pod));
        let why = why.or_else(|| tie.clone().filter(|_| network.home_pod_id != Some(pod.id)));
        let why = why.or_else(|| qos_use::need_of(network)?.unmet_by(pod));
        let why = why.or_else(|| dns::need_of_network(network)?.unmet_by(pod));
        let why = why.or(lacks_segment(op.db(), network, pod.id).await?);
        found.extend(why.map(|why| (pod.id, why)));
    }
    Ok(found)
}

/// Why an adopted network cannot leave its pod, in words for tenants.
async fn tie_of_adopted(op: &Operation, network: &NetworkRow) -> Result<Option<String>> {
    let home = network.home_pod_id.filter(|_| driver(network.driver).uses_gateways());
    let Some(home) = home else { return Ok(None) };
    let (id, mtu, most) = (network.id, network.mtu, op.settings.max_mtu);
    let why = match mtu > most.into() {
        true => Some(format!("has an MTU of {mtu}, where other zones carry {most} at most")),
        false => Key::new(ResourceType::Network, id, home)
            .find(op.db())
            .await?
            .and_then(|it| it.obstacle),
    };
    let Some(why) = why else { return Ok(None) };
    let zone = zone::label(&zone::pod(op.db(), home).await?);
    Ok(Some(format!("network {id} stays in zone {zone} while it {why}")))
}

/// The one pod that a network is tied to, if it cannot span pods and has been used.
async fn home(db: &Db, network: &NetworkRow) -> Result<Option<Pod>> {
    if driver(network.driver).spans_pods() {
        return Ok(None);
    }
    let copies = ledger::all(db, ResourceType::Network, network.id).await?;
    let living =
        copies.iter().find(|copy| copy.expires_at.is_none_or(|end| end > Timestamp::now()));
    match network.home_pod_id.or(living.map(|copy| copy.pod_id)) {
        Some(pod) => zone::pod(db, pod).await.map(Some),
        None => Ok(None),
    }
}

/// Why a network cannot be in `pod`, in words for tenants.
fn obstacle(network: &NetworkRow, home: Option<&Pod>, pod: &Pod) -> Option<String> {
    let (id, hints) = (network.id, &network.availability_zone_hints);
    if !zone::covers(hints, pod) {
        return Some(limit_of_hints(network));
    }
    let vni = network.segmentation_id.filter(|_| network.driver == NetworkType::SharedVxlan);
    if vni.is_some_and(|vni| vni > pod.max_vni) {
        return Some(format!("network {id} has a VNI above {}, the pod's highest", pod.max_vni));
    }
    let kind = if network.home_pod_id.is_some() { "external" } else { "local" };
    home.filter(|home| home.id != pod.id).map(|home| {
        format!("network {id} is {kind}, and stays in its own pod in zone {}", zone::label(home))
    })
}

/// The routers that must be in the same pod as the network, because it cannot come to them.
async fn tied_routers(op: &Operation, network: &NetworkRow) -> Result<Vec<RouterRow>> {
    if driver(network.driver).spans_pods() {
        return Ok(Vec::new());
    }
    let ids = lookup::routers_on(op.db(), network.id).await?;
    Ok(router::Entity::find().filter(router::Column::Id.is_in(ids)).all(op.db()).await?)
}

fn unrouted(routers: &[RouterRow], pod: &Pod) -> Option<String> {
    let router = routers.iter().find(|it| !zone::covers(&it.availability_zone_hints, pod))?;
    let (id, zone) = (router.id, zone::label(pod));
    Some(format!("a local network has router {id}, whose availability zone hints lack {zone}"))
}

/// Why a network cannot be in `pod`, if that is for lack of a segment. Tenants read it.
async fn lacks_segment(db: &Db, network: &NetworkRow, pod: PodId) -> Result<Option<String>> {
    let is_absent = network.driver == NetworkType::Routed
        && lookup::segments_in_pod(db, network, pod).await?.is_empty();
    Ok(is_absent.then(|| format!("network {} has no segment in the pod", network.id)))
}
