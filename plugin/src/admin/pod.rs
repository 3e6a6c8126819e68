//! Registering, changing and removing pods.

use std::fmt::Display;
use std::ops::RangeInclusive;
use std::str::FromStr;

use sea_orm::{ColumnTrait, EntityTrait, QueryFilter, QueryOrder, QuerySelect};
use trefoil_admin::PodChange;
use trefoil_store::job::Job;
use trefoil_store::table::pod::{Column, Entity, ForeignCloud, OwnKeystone};
use trefoil_store::table::{Pod, copy, gateway};
use trefoil_store::value::{JobKind, Json, PodId, Timestamp, VlanRange, VniRange};
use trefoil_store::{Db, Tx};

use super::{
    Admin, assign_name, avoidance, holdings, invalid, mapping, missing, unprocessable, wiring,
};
use crate::intent::orphan;
use crate::pod::scheduling::{self, capacity};
use crate::pod::{links, zone};
use crate::resource::assign;
use crate::{Error, Operation, Result};

impl Admin {
    pub async fn pods(&self) -> Result<Vec<Pod>> {
        Ok(Entity::find().order_by_asc(Column::RegionName).all(self.db()).await?)
    }

    pub async fn pod(&self, id: PodId) -> Result<Pod> {
        zone::pod(self.db(), id).await
    }

    /// For a pod that a request's body names.
    pub async fn hosting_pod(&self, id: PodId) -> Result<Pod> {
        hosting(self.db(), &id.to_string(), invalid).await
    }

    /// `own_region` is the one under which the catalog lists trefoil.
    pub async fn register_pod(&self, new: &PodChange, own_region: &str) -> Result<Pod> {
        self.register(Pod::blank(Timestamp::now()), new, own_region).await
    }

    /// `blank` has the pod's id, and its Keystone if it has one.
    pub async fn register(&self, blank: Pod, new: &PodChange, own_region: &str) -> Result<Pod> {
        let pod = &changed(blank, new)?;
        self.write(|op| async move {
            let pod = pod.clone();
            check(&op, &pod, own_region).await?;
            mapping::check(op.db(), &pod, None).await?;
            op.tx.insert(pod.clone()).await?;
            resync(&op.tx, &pod);
            Ok(pod)
        })
        .await
    }

    /// `keystone` is the change's, once its login has been tried and sealed.
    pub async fn change_pod(
        &self,
        id: PodId,
        (change, keystone): (&PodChange, Option<&OwnKeystone>),
        own_region: &str,
    ) -> Result<Pod> {
        self.write(|op| async move {
            let before = lock(&op.tx, id).await?;
            let mut pod = changed(before.clone(), change)?;
            if let Some((Json(own), new)) = pod.foreign_cloud.as_mut().zip(keystone) {
                own.keystone = OwnKeystone { revision: own.keystone.revision + 1, ..new.clone() };
            }
            if pod.is_top() != before.is_top() {
                return Err(invalid("only the top region has neither az_name nor own_zones"));
            }
            check(&op, &pod, own_region).await?;
            mapping::check(op.db(), &pod, before.foreign_cloud.as_deref()).await?;
            if pod.region_name != before.region_name && !pod.is_foreign() {
                holdings::require_none(op.db(), &before, "change its region").await?;
                capacity::forget(&op.tx, id).await?;
                pod.zones = None;
            }
            let changes_zones = zone::all_names(&pod) != zone::all_names(&before);
            if changes_zones {
                holdings::require_hints_to_cover(op.db(), &pod).await?;
            }
            if changes_zones || pod.resource_affinity_tag != before.resource_affinity_tag {
                scheduling::release_pod(&op.tx, id).await?;
            }
            op.tx.save(pod.clone()).await?;
            resync(&op.tx, &pod);
            Ok(pod)
        })
        .await
    }

    /// Fails as [`Self::remove_pod`] would, and otherwise keeps the pod empty.
    pub async fn close_pod(&self, id: PodId) -> Result<()> {
        self.write(|op| async move {
            let pod = lock(&op.tx, id).await?;
            holdings::require_none(op.db(), &pod, "be deleted").await?;
            Ok(op.tx.save(Pod { maintenance: true, ..pod }).await?)
        })
        .await
    }

    /// Its gateway, bindings and jobs go with it.
    pub async fn remove_pod(&self, id: PodId) -> Result<()> {
        self.write(|op| async move {
            let pod = lock(&op.tx, id).await?;
            holdings::require_none(op.db(), &pod, "be deleted").await?;
            let gateways = gateway::Entity::delete_many().filter(gateway::Column::PodId.eq(id));
            gateways.exec(op.db()).await?;
            links::refresh(&op.tx).await?;
            orphan::forget_orphans(&op, id).await?;
            avoidance::stop_avoiding(&op, id).await?;
            copy::Entity::delete_many().filter(copy::Column::PodId.eq(id)).exec(op.db()).await?;
            Ok(op.tx.delete(pod).await?)
        })
        .await
    }
}

fn changed(mut pod: Pod, change: &PodChange) -> Result<Pod> {
    assign_name(&mut pod.region_name, &change.region_name);
    assign_name(&mut pod.az_name, &change.az_name);
    assign_name(&mut pod.pod_az_name, &change.pod_az_name);
    assign(&mut pod.own_zones, &change.own_zones);
    assign_name(&mut pod.dc_name, &change.dc_name);
    assign(&mut pod.vlan_ranges.0, &ranges("vlan_ranges", &change.vlan_ranges)?);
    assign(&mut pod.vni_ranges.0, &ranges("vni_ranges", &change.vni_ranges)?);
    assign(&mut pod.max_vni, &change.max_vni);
    assign(&mut pod.service_addresses, &change.service_addresses);
    assign(&mut pod.maintenance, &change.maintenance);
    assign_name(&mut pod.resource_affinity_tag, &change.resource_affinity_tag);
    assign(&mut pod.capacity_threshold, &change.capacity_threshold);
    assign(&mut pod.asymmetric_routing, &change.asymmetric_routing);
    let mut unused = ForeignCloud::default();
    let foreign = pod.foreign_cloud.as_mut().map_or(&mut unused, |it| &mut it.0);
    mapping::amend("flavor_map", &mut foreign.flavors, &change.flavor_map)?;
    mapping::amend("volume_type_map", &mut foreign.volume_types, &change.volume_type_map)?;
    assign(&mut foreign.has_fixed_catalog, &change.fixed_catalog);
    if unused != ForeignCloud::default() {
        return Err(invalid(
            "only a pod with a Keystone of its own has a catalog to map or to fix",
        ));
    }
    if pod.is_foreign() && pod.is_top() {
        return Err(invalid("a pod with a Keystone of its own needs az_name or own_zones"));
    }
    Ok(pod)
}

fn ranges<R: FromStr<Err: Display>>(
    name: &str,
    sent: &Option<Vec<String>>,
) -> Result<Option<Vec<R>>> {
    let parse = |(at, text): (usize, &String)| {
        text.parse().map_err(|cause| invalid(format!("{name}[{at}]: {cause}")))
    };
    sent.as_ref().map(|texts| texts.iter().enumerate().map(parse).collect()).transpose()
}

/// The pod that a request's `pod_id` names.
pub(super) async fn named(db: &Db, id: &str, refusal: fn(String) -> Error) -> Result<Pod> {
    let pod = Entity::find().filter(Column::Id.eq(id.to_lowercase())).one(db).await?;
    pod.ok_or_else(|| refusal(format!("there is no pod '{id}'")))
}

/// As [`named`], for what cannot be in the top region.
pub(super) async fn hosting(db: &Db, id: &str, refusal: fn(String) -> Error) -> Result<Pod> {
    let pod = Some(named(db, id, refusal).await?).filter(|pod| !pod.is_top());
    pod.ok_or_else(|| refusal(format!("pod {id} is the top region, which hosts nothing")))
}

/// Waits for the transactions that are putting something into the pod.
async fn lock(tx: &Tx, id: PodId) -> Result<Pod> {
    Entity::find_by_id(id).lock_exclusive().one(tx.db()).await?.ok_or_else(|| missing("Pod", id))
}

pub(super) fn resync(tx: &Tx, pod: &Pod) {
    if !pod.is_top() {
        tx.enqueue(Job::new(JobKind::Resync, pod.id, pod.id), "");
    }
}

async fn check(op: &Operation, pod: &Pod, own_region: &str) -> Result<()> {
    if pod.region_name.is_empty() {
        let what = if pod.is_top() { "top region" } else { "pod" };
        return Err(unprocessable(format!("Valid region_name is required for {what}")));
    }
    // Nova reads what follows a colon as a host.
    if pod.az_name.contains(':') || pod.pod_az_name.contains(':') {
        return Err(invalid("the name of an availability zone cannot contain ':'"));
    }
    if pod.own_zones && pod.az_name.is_empty() != pod.pod_az_name.is_empty() {
        return Err(invalid(
            "with own_zones, az_name renames the zone pod_az_name: give both or neither",
        ));
    }
    check_within("max_vni", pod.max_vni, 1..=(*VniRange::VALID.end()).into())?;
    check_within("service_addresses", pod.service_addresses, 1..=64)?;
    check_within("capacity_threshold", pod.capacity_threshold, 1..=100)?;
    check_apart("vlan_ranges", &pod.vlan_ranges, &op.settings.vlan_ranges, VlanRange::overlaps)?;
    wiring::check_pod(op, pod).await?;
    check_apart("vni_ranges", &pod.vni_ranges, &op.settings.vni_ranges, VniRange::overlaps)?;
    let others = Entity::find().filter(Column::Id.ne(pod.id)).all(op.db()).await?;
    if let Some(twin) = others.iter().find(|it| site(it).is_some() && site(it) == site(pod)) {
        let text = format!("That region of that cloud is pod {} already.", twin.region_name);
        return Err(Error::conflict("PodExists", text));
    }
    clash(pod, &others, own_region).map_or(Ok(()), |text| Err(Error::conflict("PodExists", text)))
}

/// A foreign pod's Keystone and region.
fn site(pod: &Pod) -> Option<(&str, &str)> {
    let own = &pod.foreign_cloud.as_ref()?.keystone;
    Some((own.auth_url.trim_end_matches('/').trim_end_matches("/v3"), &own.region))
}

/// Tricircle's client recognises these by their first words.
fn clash(pod: &Pod, others: &[Pod], own_region: &str) -> Option<&'static str> {
    const TOP_NAME: &str = "Pod region name duplicated with the top region name";
    if pod.is_top() && others.iter().any(Pod::is_top) {
        return Some("Top region already exists");
    }
    match others.iter().find(|other| other.region_name == pod.region_name) {
        Some(other) if other.is_top() || pod.is_top() => Some(TOP_NAME),
        Some(_) => Some("Record already exists"),
        // Trefoil would be calling itself.
        None if pod.region_name == own_region && !pod.is_top() => Some(TOP_NAME),
        None => None,
    }
}

fn check_within(name: &str, number: i64, valid: RangeInclusive<i64>) -> Result<()> {
    if valid.contains(&number) {
        return Ok(());
    }
    Err(invalid(format!("{name} must be from {} to {}", valid.start(), valid.end())))
}

fn check_apart<R: Display>(
    name: &str,
    declared: &[R],
    tops: &[R],
    overlap: fn(&R, &R) -> bool,
) -> Result<()> {
    for range in declared {
        if let Some(top) = tops.iter().find(|top| overlap(range, top)) {
            return Err(invalid(format!("{name}: {range} overlaps the top's range {top}")));
        }
    }
    Ok(())
}
