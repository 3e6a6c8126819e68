//! A pod's copies of the top's QoS specs. Each has its marker for a name, so none meets one of the
//! operator's own.

use std::collections::{BTreeMap, HashMap};

use serde::Deserialize;
use serde_json::json;
use trefoil_plugin::volume::qos;
use trefoil_pods::{Error, Method, Versioned};
use trefoil_store::table::volume::{Imposed, QosSpecs, VolumeType};
use uuid::Uuid;

use super::plan::PodType;
use crate::error::Result;
use crate::runner::run::Run;

const COLLECTION: &str = "qos-specs";
const ENVELOPE: &str = "qos_specs";

#[derive(Deserialize)]
struct Copy {
    id: String,
    name: String,
    consumer: String,
    specs: BTreeMap<String, Option<String>>,
}

/// The pod's ids, by the top's.
#[derive(Default)]
pub(super) struct Copies(HashMap<Uuid, String>);

impl Copies {
    /// Brings those that `types` name up to date.
    pub(super) async fn read(run: &Run, cinder: &Versioned, types: &[VolumeType]) -> Result<Self> {
        let mut copies = Self::default();
        if types.iter().all(|it| *it.qos == Imposed::Nothing) {
            return Ok(copies);
        }
        let markers = &run.jobs.markers;
        let listed: Vec<Copy> = cinder.pages(&[COLLECTION], ENVELOPE, &[]).await?;
        let own =
            listed.into_iter().filter_map(|it| Some((markers.read(&it.name)?.parse().ok()?, it)));
        let mut own: HashMap<Uuid, Copy> = own.collect();
        for wanted in qos::all(run.db()).await?.iter().filter(|it| is_named(types, *it.id)) {
            let copy = match own.remove(&*wanted.id) {
                Some(copy) => copy,
                None => create(cinder, &markers.sign(wanted.id), wanted).await?,
            };
            update(cinder, &copy, wanted).await?;
            copies.0.insert(*wanted.id, copy.id);
        }
        copies.0.extend(own.into_iter().map(|(id, copy)| (id, copy.id)));
        Ok(copies)
    }

    pub(super) async fn impose(
        &self,
        cinder: &Versioned,
        seen: &PodType,
        wanted: &Imposed<Uuid>,
    ) -> Result<(), Error> {
        let wanted = match wanted {
            Imposed::Nothing => return Ok(()),
            Imposed::Absence => None,
            Imposed::Value(id) => self.0.get(id),
        };
        let had = seen.qos_specs_id.as_ref();
        for (id, verb) in [(had, "disassociate"), (wanted, "associate")] {
            if let Some(id) = id.filter(|_| had != wanted) {
                let request = cinder.request(Method::GET, &[COLLECTION, id, verb]);
                request.query(&[("vol_type_id", &seen.id)]).send().await?;
            }
        }
        Ok(())
    }

    pub(super) async fn delete_unused(
        &self,
        cinder: &Versioned,
        types: &[VolumeType],
    ) -> Result<(), Error> {
        for (_, id) in self.0.iter().filter(|&(&id, _)| !is_named(types, id)) {
            cinder.delete(&[COLLECTION, id], &[("force", "true")]).await?;
        }
        Ok(())
    }
}

fn is_named(types: &[VolumeType], id: Uuid) -> bool {
    types.iter().any(|it| !it.deleted && *it.qos == Imposed::Value(id))
}

async fn create(cinder: &Versioned, name: &str, wanted: &QosSpecs) -> Result<Copy, Error> {
    let body = json!({ ENVELOPE: { "name": name, "consumer": wanted.consumer } });
    cinder.request(Method::POST, &[COLLECTION]).body(&body).send().await?.open(ENVELOPE)
}

async fn update(cinder: &Versioned, copy: &Copy, wanted: &QosSpecs) -> Result<(), Error> {
    let mut set = wanted.specs.0.clone();
    set.retain(|key, value| copy.specs.get(key).and_then(Option::as_ref) != Some(value));
    if copy.consumer != wanted.consumer {
        set.insert("consumer".into(), wanted.consumer.clone());
    }
    if !set.is_empty() {
        let request = cinder.request(Method::PUT, &[COLLECTION, &copy.id]);
        request.body(&json!({ ENVELOPE: set })).send().await?;
    }
    let unset = Vec::from_iter(copy.specs.keys().filter(|key| !wanted.specs.contains_key(*key)));
    if !unset.is_empty() {
        let request = cinder.request(Method::PUT, &[COLLECTION, &copy.id, "delete_keys"]);
        request.body(&json!({ "keys": unset })).send().await?;
    }
    Ok(())
}
