//! Moving a server with its volumes, or one volume, to another pod.
//!
//! A request plans the move and commits its row. The row's job then looks at both pods, takes the
//! next step and looks again, so any replica resumes it. Disks travel as images, from one Glance
//! to another if the pods share none.
//!
//! Invariants:
//!
//! - Never two: the target is asked for a server only after the source's has stopped, and the
//!   source's is started again only once the target's is known to be stopped or gone.
//! - Never none: nothing is deleted in the source before the move is confirmed.

mod cargo;
mod clear;
mod disk;
mod image;
mod mover;
mod plan;
mod revert;
mod role;
mod server;
mod volume;

use mover::{Mover, blocked};
pub use plan::{Order, Subject};
use trefoil_plugin::moves::switch::{self, Arrival};
use trefoil_plugin::moves::{self, progress};
use trefoil_plugin::{Error, Operation};
use trefoil_pods::StatusCode;
use trefoil_store::value::{MoveState, Timestamp};

use crate::JobError;
use crate::error::Result;
use crate::runner::run::{Next, Run};

const LONGEST_PAUSE_TICKS: u32 = 40;

pub(crate) async fn reconcile(run: &Run) -> Result<Next> {
    let Some(row) = moves::get(run.db(), run.resource()).await? else { return Ok(Next::Rest) };
    let mut mover = Mover::new(run, row);
    let has_work = match Box::pin(mover.step()).await {
        Err(error) if mover.gives_up(&error).await? => {
            let (id, why) = (mover.row.id, &error.detail());
            tracing::warn!(why, "a move has failed, and is reverted");
            run.transaction(async |op| progress::revert(&op, id, Some(why)).await).await?;
            false
        }
        outcome => outcome?,
    };
    // The longer a state has lasted, the less a late look adds to it.
    let (age, tick) = (Timestamp::now().since(mover.row.updated_at), run.jobs.settings.tick);
    let is_awaited = mover.row.holds_records() && mover.row.state != MoveState::Verifying;
    let longest = if is_awaited { tick * LONGEST_PAUSE_TICKS } else { run.jobs.settings.resync };
    let pause = (age / 25).min(longest).max(tick);
    Ok(if has_work { Next::LookAgain(pause) } else { Next::Rest })
}

impl Mover<'_> {
    /// Returns whether a pod is still at work. A new state asks for the next run by itself.
    async fn step(&mut self) -> Result<bool> {
        let next = match self.row.state {
            MoveState::Queued => return Ok(false),
            MoveState::Preparing => self.prepare().await?.then_some(MoveState::Stopping),
            MoveState::Stopping => self.stop_server().await?.then_some(MoveState::Copying),
            MoveState::Copying => self.copy_disks(|_| true).await?.then_some(MoveState::Starting),
            MoveState::Starting => match self.start().await? {
                true => return Ok(false),
                false => None,
            },
            MoveState::Verifying => {
                if !self.attach_volume().await? {
                    return Ok(true);
                } else if !self.row.confirms_itself {
                    return self.clear_scaffolding().await.map(|is_clear| !is_clear);
                }
                Some(MoveState::Moved)
            }
            MoveState::Reverting => self.revert().await?.then_some(MoveState::Reverted),
            MoveState::Moved | MoveState::Reverted => {
                return self.clear().await.map(|is_clear| !is_clear);
            }
        };
        match next {
            Some(state) => self.enter(state).await.map(|()| false),
            None if self.is_under_way() && self.is_overdue() => {
                Err(blocked(format!("a pod has not finished in time, while {}", self.row.state)))
            }
            None => Ok(true),
        }
    }

    /// Whether a failure takes the move back.
    fn is_under_way(&self) -> bool {
        progress::WORKING.contains(&self.row.state) && self.row.lost_pod_id.is_none()
    }

    /// Does all that needs no downtime. Only a read-only volume can be copied while it is in use.
    async fn prepare(&mut self) -> Result<bool> {
        if !self.is_source_ready().await? {
            return Ok(false);
        }
        if self.row.cargo.items.iter().all(|item| item.image.mark.is_none()) {
            self.prepare_server().await?;
            self.prepare_volumes().await?;
        }
        self.copy_disks(volume::is_read_only).await
    }

    async fn start(&mut self) -> Result<bool> {
        let mut arrivals = Vec::<Arrival>::new();
        if self.row.server().is_some() {
            let Some(arrival) = self.start_server().await? else { return Ok(false) };
            arrivals.push(arrival);
        }
        for at in arrivals.len()..self.row.cargo.items.len() {
            arrivals.push(self.furnish_volume(at).await?);
        }
        let id = self.row.id;
        let arrive = async |op: Operation| {
            let row = progress::lock(&op, id).await?;
            if row.state != MoveState::Starting {
                return Ok(row);
            }
            let row = switch::arrive(&op, row, &arrivals).await?;
            progress::enter(&op, row, MoveState::Verifying).await
        };
        self.row = self.run.transaction(arrive).await?;
        Ok(true)
    }

    /// A refusal ends a move at once, and an outage after as long as a request would be held.
    async fn gives_up(&self, error: &JobError) -> Result<bool> {
        if !self.is_under_way() {
            return Ok(false);
        }
        Ok(match error {
            JobError::Waiting | JobError::Yielded | JobError::Superseded => false,
            JobError::Top(Error::Database(_)) => false,
            JobError::Blocked(_) | JobError::Top(_) => true,
            // A 401 is cured by the next run's token.
            _ if error.refusal().is_some_and(|it| it.status != StatusCode::UNAUTHORIZED) => true,
            // The target may be running, and then nothing else can until its pod answers.
            _ if self.row.server().is_some_and(|server| server.copy.mark.is_some()) => false,
            _ => {
                let job = self.row.job().record(self.run.db()).await?;
                let since = job.filter(|job| job.failures > 0).and_then(|job| job.pending_since);
                since.is_some_and(|it| Timestamp::now().since(it) > self.run.jobs.compute.hold)
            }
        })
    }
}
