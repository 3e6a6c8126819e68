//! One run of a move's job: its row, its pods, and asking for something exactly once.

use secrecy::SecretString;
use serde_json::Value;
use trefoil_plugin::Operation;
use trefoil_plugin::compute::server::MARKER_KEY;
use trefoil_plugin::moves::{progress, switch};
use trefoil_plugin::pod::zone;
use trefoil_pods::{Method, PodClient, Versioned};
use trefoil_store::table::Move;
use trefoil_store::table::moves::{Cargo, Item, Part};
use trefoil_store::value::{MoveState, PodId, Timestamp};
use uuid::Uuid;

use crate::error::Result;
use crate::runner::run::Run;
use crate::{Failure, JobError};

pub(super) const TASK: &str = "OS-EXT-STS:task_state";

pub(super) struct Mover<'a> {
    pub(super) run: &'a Run,
    pub(super) row: Move,
    /// For the move's project, once this run has needed it.
    pub(super) token: Option<SecretString>,
}

/// Which of the row's parts is meant. The numbers are those of its items.
#[derive(Clone, Copy)]
pub(super) enum Slot {
    Stop,
    KeyPair,
    Image(usize),
    Relay(usize),
    Copy(usize),
}

/// What is known of a part.
pub(super) enum Known {
    Made(Uuid),
    Absent,
    /// A request may yet reach its pod.
    InDoubt,
}

/// A pod's Nova or Cinder, as an admin.
pub(super) struct Api {
    pub(super) client: Versioned,
    pub(super) collection: &'static str,
}

impl<'a> Mover<'a> {
    pub(super) fn new(run: &'a Run, row: Move) -> Self {
        Self { run, row, token: None }
    }

    pub(super) fn item(&self, at: usize) -> &Item {
        &self.row.cargo.items[at]
    }

    pub(super) async fn source(&self) -> Result<PodClient> {
        self.pod(self.row.source_pod_id).await
    }

    pub(super) fn target(&self) -> PodClient {
        self.run.client()
    }

    pub(super) async fn pod(&self, id: PodId) -> Result<PodClient> {
        Ok(self.run.jobs.client(&zone::pod(self.run.db(), id).await?))
    }

    /// Changes the row as it is now, since requests change it too.
    pub(super) async fn note(&mut self, change: impl Fn(&mut Move) + Sync) -> Result<()> {
        let id = self.row.id;
        let note = async |op: Operation| {
            let mut row = progress::lock(&op, id).await?;
            change(&mut row);
            for item in row.cargo.items.iter().filter(|_| row.holds_records()) {
                if let Some(id) = item.copy.id {
                    switch::copied(&op, &row, item, id).await?;
                }
            }
            op.tx.save(row.clone()).await?;
            Ok(row)
        };
        let (before, row) = (self.row.state, self.run.transaction(note).await?);
        // Somebody has called the move off, and this run must not take another step forward.
        let is_stale = row.state != before;
        self.row = row;
        if is_stale { Err(JobError::Yielded) } else { Ok(()) }
    }

    pub(super) async fn enter(&mut self, state: MoveState) -> Result<()> {
        let (id, before) = (self.row.id, self.row.state);
        let enter = async |op: Operation| match progress::lock(&op, id).await? {
            row if row.state == before => progress::enter(&op, row, state).await,
            row => Ok(row),
        };
        self.row = self.run.transaction(enter).await?;
        Ok(())
    }

    /// A pod's service that dies at work leaves its status behind, and no API shows progress. So
    /// each request has a time, which grows with the disks.
    pub(super) fn is_overdue(&self) -> bool {
        let items = self.row.cargo.items.iter();
        let gigabytes = u32::try_from(items.clone().map(|it| it.gigabytes).sum::<i64>());
        let time = self.run.jobs.compute.hold * gigabytes.unwrap_or(u32::MAX).saturating_add(2);
        let asked = items.flat_map(|it| [it.image.asked_at, it.relay.asked_at, it.copy.asked_at]);
        asked.fold(self.row.updated_at.millis(), i64::max) < (Timestamp::now() - time).millis()
    }

    pub(super) fn part(&mut self, slot: Slot) -> Part {
        *slot.within(&mut self.row.cargo.0)
    }

    pub(super) async fn set(&mut self, slot: Slot, part: Part) -> Result<()> {
        self.note(|row| *slot.within(&mut row.cargo.0) = part).await
    }

    /// `find` looks for the part's mark, and is called only after a lost reply.
    pub(super) async fn look<F>(
        &mut self,
        slot: Slot,
        find: impl FnOnce(Uuid) -> F,
    ) -> Result<Known>
    where
        F: Future<Output = Result<Option<Uuid>>>,
    {
        let part = self.part(slot);
        let Some(mark) = part.mark else { return Ok(Known::Absent) };
        if let Some(id) = part.id {
            return Ok(Known::Made(id));
        }
        // Only a search that starts after the request's time is up proves that there is nothing.
        let is_over = (Timestamp::now() - self.run.jobs.compute.hold).millis() > part.asked_at;
        match find(mark).await? {
            Some(id) => {
                self.set(slot, Part { id: Some(id), ..part }).await.map(|()| Known::Made(id))
            }
            None if is_over => self.set(slot, Part::default()).await.map(|()| Known::Absent),
            None => Ok(Known::InDoubt),
        }
    }

    /// Records that the part is asked for under a new mark, and then what has come of `send`.
    pub(super) async fn ask<F>(&mut self, slot: Slot, send: impl FnOnce(Uuid) -> F) -> Result<()>
    where
        F: Future<Output = Result<Uuid, Failure>>,
    {
        let (mark, asked_at) = (Uuid::new_v4(), Timestamp::now().millis());
        let asked = Part { mark: Some(mark), asked_at, id: None };
        let outcome = match self.set(slot, asked).await {
            Ok(()) => send(mark).await,
            Err(error) => Err(Failure::NotSent(error)),
        };
        match &outcome {
            Ok(id) => self.set(slot, Part { id: Some(*id), ..asked }).await?,
            Err(Failure::Unknown(_)) => {}
            Err(_) => self.set(slot, Part::default()).await?,
        }
        Ok(outcome.map(drop)?)
    }

    /// Looks for an item's successor by its marker.
    pub(super) async fn look_for_copy(&mut self, at: usize) -> Result<Known> {
        let (api, markers) = (Api::of(self.item(at), &self.target()), &self.run.jobs.markers);
        let project_id = self.row.project_id.clone();
        let find = async |mark| {
            let filters = [("all_tenants", "1"), ("project_id", &project_id)];
            let (listed, marker) =
                (api.client.list::<Value>(api.collection, &filters).await?, markers.sign(mark));
            let is_marked = |it: &&Value| it["metadata"][MARKER_KEY] == marker;
            Ok(listed.iter().find(is_marked).and_then(id_of))
        };
        self.look(Slot::Copy(at), find).await
    }
}

impl Slot {
    fn within(self, cargo: &mut Cargo) -> &mut Part {
        match self {
            Self::Stop => &mut cargo.stop,
            Self::KeyPair => &mut cargo.key_pair,
            Self::Image(at) => &mut cargo.items[at].image,
            Self::Relay(at) => &mut cargo.items[at].relay,
            Self::Copy(at) => &mut cargo.items[at].copy,
        }
    }
}

impl Api {
    /// From this version on, a server's hostname can be set.
    pub(super) fn nova(pod: &PodClient) -> Self {
        Self { client: pod.nova().at("compute 2.90"), collection: "servers" }
    }

    /// From this version on, a volume shows its group.
    pub(super) fn cinder(pod: &PodClient) -> Self {
        Self { client: pod.cinder().at("volume 3.13"), collection: "volumes" }
    }

    pub(super) fn of(item: &Item, pod: &PodClient) -> Self {
        if item.is_server() { Self::nova(pod) } else { Self::cinder(pod) }
    }

    pub(super) async fn show(&self, id: Uuid) -> Result<Option<Value>> {
        let envelope = self.collection.trim_end_matches('s');
        Ok(self.client.show(&[self.collection, &id.to_string()], envelope).await?)
    }

    /// For what the move cannot do without.
    pub(super) async fn require(&self, id: Uuid) -> Result<Value> {
        let kind = self.collection.trim_end_matches('s');
        self.show(id).await?.ok_or_else(|| blocked(format!("{kind} {id} is gone from its pod")))
    }

    pub(super) async fn below(&self, id: Uuid, part: &str, envelope: &str) -> Result<Vec<Value>> {
        let listed = self.client.show(&[self.collection, &id.to_string(), part], envelope).await?;
        Ok(listed.unwrap_or_default())
    }

    pub(super) fn action(&self, id: Uuid, body: &Value) -> trefoil_pods::Request {
        self.client.request(Method::POST, &[self.collection, &id.to_string(), "action"]).body(body)
    }

    pub(super) async fn act(&self, id: Uuid, body: Value) -> Result<()> {
        Ok(self.action(id, &body).send().await.map(drop)?)
    }
}

/// Something that trying again will not cure.
pub(super) fn blocked(why: impl Into<String>) -> JobError {
    JobError::Blocked(why.into())
}

pub(super) fn id_of(view: &Value) -> Option<Uuid> {
    view["id"].as_str()?.parse().ok()
}

pub(super) fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}
