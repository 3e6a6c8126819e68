//! The jobs behind Cinder's API.

mod look;
mod survey;
mod types;

use look::Look;
use trefoil_plugin::volume::record;
use trefoil_pods::Error;
use trefoil_store::table::Pod;
use trefoil_store::table::volume::Kind;
use trefoil_store::value::{JobKind, PodId, Timestamp};
use uuid::Uuid;

use crate::error::Result;
use crate::runner::run::{Next, Run};
use crate::{JobError, Jobs};

const SHORTEST_PAUSE_TICKS: u32 = 4;
const LONGEST_PAUSE_TICKS: u32 = 240;

pub(super) async fn reconcile(run: &Run) -> Result<Next> {
    match run.lease.job.kind {
        JobKind::VolumeType => unless_absent(types::reconcile(run).await)?,
        _ if run.resource::<PodId>() == run.pod.id => {
            run.jobs.survey_volumes(&run.pod, None).await?
        }
        _ => return follow(run).await,
    }
    Ok(Next::Rest)
}

/// Looks at one record until nothing is under way for it.
async fn follow(run: &Run) -> Result<Next> {
    let before = record::get(run.db(), run.resource()).await?;
    let Some(before) = before.filter(|it| it.move_id.is_none()) else { return Ok(Next::Rest) };
    let mut is_changing = false;
    match before.bottom_id {
        Some(id) => {
            is_changing = Look::at(&run.jobs, &run.pod).await?.refresh(&before, *id).await?
        }
        None => run.jobs.survey_volumes(&run.pod, Some(&before.project_id)).await?,
    }
    let after = record::get(run.db(), *before.id).await?;
    if after.is_none_or(|after| !is_changing && after.claims.is_empty()) {
        return Ok(Next::Rest);
    }
    // The older a volume, the less likely it is that anybody is waiting. Requests look for themselves.
    let pause = Timestamp::now().since(before.created_at) / 2;
    let tick = run.jobs.settings.tick;
    Ok(Next::LookAgain(pause.clamp(tick * SHORTEST_PAUSE_TICKS, tick * LONGEST_PAUSE_TICKS)))
}

impl Jobs {
    /// Brings the records of what a pod's Cinder holds up to date, for one project or for all.
    pub async fn survey_volumes(&self, pod: &Pod, project_id: Option<&str>) -> Result<()> {
        unless_absent(survey::survey(self, pod, project_id).await)
    }

    /// Records a volume, snapshot or backup, if `pod` has it, without waiting for the next survey.
    pub async fn adopt_volume(&self, pod: &Pod, kind: Kind, id: Uuid) -> Result<()> {
        let adopt = async {
            let look = Look::at(self, pod).await?;
            match look.show(kind, id).await? {
                Some(seen) => look.adopt(&seen).await,
                None => Ok(()),
            }
        };
        unless_absent(adopt.await)
    }
}

/// A pod need not have Cinder.
fn unless_absent(outcome: Result<()>) -> Result<()> {
    match outcome {
        Err(JobError::Pod(Error::NoEndpoint { .. })) => Ok(()),
        outcome => outcome,
    }
}
