//! Copies an image from the top's Glance into a foreign pod's, or a pod's snapshot the other way.

use serde_json::Value;
use trefoil_plugin::foreign::counterpart;
use trefoil_plugin::{Operation, alias};
use trefoil_pods::{Actor, Client, Service};
use trefoil_store::table::Counterpart;
use trefoil_store::value::{CounterpartState as State, Timestamp};
use uuid::Uuid;

use crate::JobError;
use crate::error::Result;
use crate::glance::{self, Original};
use crate::runner::run::{Next, Run};

/// An outage ends a copy only after this many tries, however long each has taken.
const TRIES: i64 = 4;
const LONGEST_PAUSE_TICKS: u32 = 40;

pub(crate) async fn reconcile(run: &Run) -> Result<Next> {
    let row = counterpart::get(run.db(), run.resource()).await?;
    let Some(row) = row.filter(|it| it.state < State::Present) else { return Ok(Next::Rest) };
    let (top, pod) = (run.jobs.glance(Actor::Service).await?, run.client().service(Service::Image));
    let mut copier = Copier { run, row, top, pod };
    let outcome = match copier.row.state {
        State::Returning => Box::pin(copier.bring_back()).await,
        _ if copier.row.error.is_some() => Ok(Next::Rest),
        _ => Box::pin(copier.send_out()).await.map(|()| Next::Rest),
    };
    match outcome {
        Err(error) if copier.gives_up(&error) => copier.give_up(&error).await.map(|()| Next::Rest),
        outcome => outcome,
    }
}

struct Copier<'a> {
    run: &'a Run,
    row: Counterpart,
    top: Client,
    pod: Client,
}

impl Copier<'_> {
    async fn send_out(&mut self) -> Result<()> {
        let top_id = &self.row.top_id.clone();
        let shown = glance::show(&self.top, top_id).await?.filter(|it| it["status"] == "active");
        let shown =
            &shown.ok_or_else(|| JobError::Blocked("the image is no longer active".into()))?;
        let top = self.top.clone();
        let original = Original { glance: &top, id: top_id, shown };
        let id = match self.row.foreign_id.clone() {
            Some(id) => id,
            None => self.choose_id().await?,
        };
        if original.copy_to(&self.pod, &id).await?.is_none() {
            // What has that id there may be somebody else's, and must not be collected as ours.
            let id = &Uuid::new_v4().to_string();
            self.note(|row| row.foreign_id = Some(id.clone())).await?;
            let refused = || JobError::Blocked("the pod's Glance takes no id for it".into());
            original.copy_to(&self.pod, id).await?.ok_or_else(refused)?;
        }
        self.note(|row| row.state = row.state.max(State::Present)).await
    }

    /// The top's, unless an earlier copy has had it or another image has it.
    async fn choose_id(&mut self) -> Result<String> {
        let same = std::slice::from_ref(&self.row.top_id);
        let is_free =
            counterpart::by_foreign_ids(self.run.db(), self.row.pod_id, same).await?.is_empty()
                && glance::show(&self.pod, &same[0]).await?.is_none();
        let id = if is_free { same[0].clone() } else { Uuid::new_v4().to_string() };
        self.note(|row| row.foreign_id = Some(id.clone())).await.map(|()| id)
    }

    async fn bring_back(&mut self) -> Result<Next> {
        let (age, tick) =
            (Timestamp::now().since(self.row.updated_at), self.run.jobs.settings.tick);
        let later = Ok(Next::LookAgain((age / 10).clamp(tick * 2, tick * LONGEST_PAUSE_TICKS)));
        let lost = |why: &str| Err(JobError::Blocked(why.into()));
        let (top_id, foreign_id) = (&self.row.top_id.clone(), self.row.foreign_id.clone());
        let Some(foreign_id) = &foreign_id else {
            let is_over = self.row.error.is_some() || age > self.run.jobs.compute.hold;
            return if is_over { lost("the pod has not said that it makes it") } else { later };
        };
        let Some(mut own) = glance::show(&self.top, top_id).await? else {
            return lost("it has been deleted");
        };
        if own["status"] != "active" {
            let shown = &match glance::show(&self.pod, foreign_id).await? {
                Some(shown) if shown["status"] == "active" => shown,
                Some(shown) if shown["status"] != "killed" => return later,
                _ => return lost("the pod has failed to make it"),
            };
            let mut wanted = glance::properties(shown);
            if let Some(Value::String(server)) = wanted.get_mut("instance_uuid") {
                *server = alias::of_device(self.run.db(), server).await?;
            }
            // What the request or its user has set counts for more than the pod's word.
            wanted.extend(glance::properties(&own).into_iter().filter(|(_, value)| *value != 0));
            glance::set_properties(&self.top, top_id, &own, &wanted).await?;
            own = Original { glance: &self.pod, id: foreign_id, shown }
                .fill(&self.top, top_id)
                .await?;
        }
        self.rotate(&own).await?;
        self.note(|row| row.state = State::Present).await.map(|()| Next::Rest)
    }

    /// The pod's Nova deletes old backups only from its own Glance.
    async fn rotate(&self, newest: &Value) -> Result<()> {
        let Some(kept) = self.row.rotation else { return Ok(()) };
        let text = |field| newest[field].as_str().unwrap_or_default();
        let same = ["instance_uuid", "image_type", "backup_type"].map(|field| (field, text(field)));
        let mut backups = glance::list(&self.top, text("owner"), &same).await?;
        backups.retain(|it| same.iter().all(|(field, value)| it[field] == *value));
        backups.sort_by(|a, b| b["created_at"].as_str().cmp(&a["created_at"].as_str()));
        for old in backups.iter().skip(kept as usize).filter(|it| it["protected"] != true) {
            glance::delete(&self.top, old["id"].as_str().unwrap_or_default()).await?;
        }
        Ok(())
    }

    /// A snapshot has no other source, so it waits for any outage to end.
    fn gives_up(&self, error: &JobError) -> bool {
        let has_lasted = self.run.lease.failures + 1 >= TRIES
            && Timestamp::now().since(self.row.updated_at) > self.run.jobs.compute.hold;
        let is_final = error.refusal().is_some_and(|it| it.status != 409);
        is_final
            || matches!(error, JobError::Blocked(_))
            || has_lasted && self.row.state == State::Wanted
    }

    async fn give_up(&mut self, error: &JobError) -> Result<()> {
        tracing::warn!(image = self.row.top_id, cause = error.detail(), "cannot copy an image");
        if self.row.state == State::Wanted {
            let why = match error {
                JobError::Blocked(why) => why.clone(),
                error => error.to_string(),
            };
            return self.note(|row| row.error = Some(why.clone())).await;
        }
        // As Nova does with a snapshot that has failed.
        if glance::show(&self.top, &self.row.top_id)
            .await?
            .is_some_and(|it| it["status"] != "active")
        {
            glance::delete(&self.top, &self.row.top_id).await?;
        }
        self.note(|row| row.state = State::Leaving).await
    }

    async fn note(&mut self, edit: impl Fn(&mut Counterpart) + Sync) -> Result<()> {
        let change = async |op: Operation| Ok(counterpart::change(&op.tx, &self.row, &edit).await?);
        self.row = self.run.transaction(change).await?.ok_or(JobError::Superseded)?;
        Ok(())
    }
}
