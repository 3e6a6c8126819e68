//! One resource's copy: finding it, creating it exactly once, changing it and deleting it.

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value, json};
use trefoil_plugin::intent::orphan;
use trefoil_plugin::ledger::Key;
use trefoil_store::Tx;
use trefoil_store::table::PodCopy;
use trefoil_store::value::{Presence, ResourceType};

use super::registry::collection;
use super::{quota, staging};
use crate::JobError;
use crate::create_once::{Creation, Failure, create_once};
use crate::error::Result;
use crate::runner::run::Run;

pub(crate) struct InPod<'a> {
    run: &'a Run,
    copy: &'a PodCopy,
}

/// A resource as the pod shows it.
pub(crate) struct Seen {
    pub(crate) id: String,
    /// It has been created just now.
    pub(crate) is_new: bool,
    body: Value,
}

impl<'a> InPod<'a> {
    pub(crate) fn new(run: &'a Run, copy: &'a PodCopy) -> Self {
        Self { run, copy }
    }

    /// Makes the copy exist with the `wanted` attributes. A new one also gets the `fixed` ones.
    pub(crate) async fn converge<T>(&self, wanted: &T, fixed: Value) -> Result<Seen>
    where
        T: Serialize + DeserializeOwned,
    {
        let seen = match self.observe().await? {
            Some(seen) => seen,
            None => self.create([json!(wanted), fixed]).await?,
        };
        // A new copy can differ too: a pod fills an empty list of allocation pools by itself.
        self.align(wanted, seen).await
    }

    /// Gives a copy that exists the `wanted` attributes.
    pub(super) async fn align<T>(&self, wanted: &T, seen: Seen) -> Result<Seen>
    where
        T: Serialize + DeserializeOwned,
    {
        self.update(differences(wanted, &seen.read()?), seen).await
    }

    pub(crate) async fn observe(&self) -> Result<Option<Seen>> {
        let (run, pod) = (self.run, self.copy.pod_id);
        if let Some(id) = &self.copy.bottom_id {
            return match run.neutron().show(self.collection(), id).await? {
                Some(body) => Seen::new(body).map(Some),
                // A restored database can name a copy that has been replaced since.
                None => self.find_by_marker().await,
            };
        }
        if self.copy.presence == Presence::Uncertain {
            run.write(async |op| orphan::expect_orphan(&op, pod, self.name()).await).await?;
        } else if orphan::find(run.db(), pod, self.name()).await?.is_none() {
            return Ok(None);
        }
        self.find_by_marker().await
    }

    /// Creates the copy from the attributes of all `parts`.
    pub(crate) async fn create(&self, parts: [Value; 2]) -> Result<Seen> {
        Ok(create_once(self.new_copy(parts)).await?)
    }

    /// As [`Self::create`], for a caller whose next commit does [`Self::confirm`]. Should that never
    /// come, the next run finds the copy by its marker.
    pub(super) async fn create_unconfirmed(&self, parts: [Value; 2]) -> Result<Seen> {
        let mut new = self.new_copy(parts);
        new.reserve().await?;
        Ok(new.send().await?)
    }

    pub(super) async fn confirm(&self, tx: &Tx, made: &Seen) -> trefoil_plugin::Result<()> {
        Key::from(self.copy).record(tx, Presence::Present, Some(&made.id)).await
    }

    fn new_copy(&self, parts: [Value; 2]) -> NewCopy<'_> {
        let own = json!({"project_id": self.copy.project_id, "description": self.marker()});
        NewCopy {
            in_pod: self,
            body: parts.into_iter().chain([own]).flat_map(attributes).collect(),
        }
    }

    pub(crate) async fn update(&self, changes: Map<String, Value>, seen: Seen) -> Result<Seen> {
        if changes.is_empty() {
            return Ok(seen);
        }
        let body = self.run.neutron().update(self.collection(), &seen.id, &changes).await?;
        Ok(Seen { body, ..seen })
    }

    pub(crate) async fn set(&self, changes: Value, seen: Seen) -> Result<Seen> {
        self.update(attributes(changes), seen).await
    }

    /// Succeeds too if there is no copy. The ledger entry is the caller's to remove.
    pub(crate) async fn delete(&self) -> Result<()> {
        if let Some(id) = self.id().await? {
            staging::delete(self.run, self.collection(), &id).await?;
        }
        Ok(())
    }

    /// As [`Self::delete`], for a copy that may be wanted again before a pod that acts late has
    /// deleted it. From here on it is doomed.
    pub(crate) async fn delete_for_good(&self) -> Result<()> {
        let Some(id) = self.id().await? else { return Ok(()) };
        if !self.copy.is_doomed() {
            self.record(Presence::Doomed, Some(&id)).await?;
        }
        Ok(self.run.neutron().delete(self.collection(), &id).await?)
    }

    async fn id(&self) -> Result<Option<String>> {
        Ok(match &self.copy.bottom_id {
            Some(id) => Some(id.clone()),
            None => self.observe().await?.map(|seen| seen.id),
        })
    }

    /// Finds a copy whose id was never recorded, as when the answer to a create call was lost.
    async fn find_by_marker(&self) -> Result<Option<Seen>> {
        let (neutron, marker) = (self.run.neutron(), self.marker());
        let project_id = self.copy.project_id.as_str();
        let filters = [("description", marker.as_str()), ("project_id", project_id)];
        let mut found: Vec<Value> = neutron.list(self.collection(), &filters).await?;
        // A pod may ignore a filter that it does not know.
        found.retain(|body| body["description"] == *marker && body["project_id"] == project_id);

        let mut found = found.into_iter().map(Seen::new);
        let Some(ours) = found.next().transpose()? else { return Ok(None) };
        // First, so that a twin which cannot go yet is left to the search for orphans.
        self.record(Presence::Present, Some(&ours.id)).await?;
        for twin in found {
            staging::delete(self.run, self.collection(), &twin?.id).await?;
        }
        Ok(Some(ours))
    }

    async fn record(&self, presence: Presence, bottom_id: Option<&str>) -> Result<()> {
        let key = &Key::from(self.copy);
        self.run.write(|op| async move { key.record(&op.tx, presence, bottom_id).await }).await
    }

    pub(super) fn is_original(&self) -> bool {
        self.copy.is_original()
    }

    pub(super) fn marker(&self) -> String {
        self.run.jobs.markers.sign(&self.copy.top_id)
    }

    fn name(&self) -> orphan::Name<'_> {
        (self.collection(), self.copy.top_id.as_str())
    }

    fn collection(&self) -> &'static str {
        collection(self.copy.resource_type)
    }
}

struct NewCopy<'a> {
    in_pod: &'a InPod<'a>,
    body: Map<String, Value>,
}

impl Creation for NewCopy<'_> {
    type Made = Seen;

    async fn reserve(&mut self) -> Result<()> {
        // Its tenant has just deleted it in the pod, and the next run takes that in.
        if self.in_pod.is_original() && self.in_pod.copy.resource_type != ResourceType::Subnet {
            return Err(JobError::Yielded);
        }
        self.in_pod.record(Presence::Uncertain, None).await
    }

    async fn send(&self) -> Result<Seen, Failure> {
        let (InPod { run, copy }, neutron) = (self.in_pod, self.in_pod.run.neutron());
        let creating = || neutron.create(self.in_pod.collection(), &self.body);
        let body = quota::with_quota(run, &copy.project_id, 1, creating).await?;
        Ok(Seen { is_new: true, ..Seen::new(body).map_err(Failure::Unknown)? })
    }

    async fn confirm(&self, made: &Seen) -> Result<()> {
        self.in_pod.run.write(async |op| self.in_pod.confirm(&op.tx, made).await).await
    }
}

impl Seen {
    fn new(body: Value) -> Result<Self> {
        let id = body["id"].as_str().ok_or_else(|| unreadable("it has no id"))?;
        Ok(Self { id: id.into(), is_new: false, body })
    }

    pub(crate) fn read<T: DeserializeOwned>(&self) -> Result<T> {
        T::deserialize(&self.body).map_err(unreadable)
    }
}

/// The attributes of `wanted` that `seen` does not have. Both are typed, so spelling plays no part.
pub(super) fn differences<T: Serialize>(wanted: &T, seen: &T) -> Map<String, Value> {
    let seen = json!(seen);
    attributes(json!(wanted)).into_iter().filter(|(name, value)| seen[name] != *value).collect()
}

fn attributes(object: Value) -> Map<String, Value> {
    if let Value::Object(attributes) = object { attributes } else { Map::new() }
}

fn unreadable(cause: impl std::fmt::Display) -> JobError {
    JobError::Failed(format!("the pod's answer cannot be read: {cause}"))
}
