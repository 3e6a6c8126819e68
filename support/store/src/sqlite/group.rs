//! Transactions that share a commit.
//!
//! SQLite has one writer, so each transaction would wait for all earlier ones to reach the disk.
//! Instead those that queue up take turns in one real transaction, each behind a savepoint. None
//! learns its outcome before that is durable.

use std::sync::Arc;
use std::time::{Duration, Instant};

use rusqlite::Connection;
use sea_orm::{ConnAcquireErr, DbErr};
use tokio::sync::{mpsc, oneshot};
use tokio::task::coop::consume_budget;

use super::{Sqlite, lost, off_the_runtime};
use crate::dialect::PATIENCE;

/// After this long a group admits nobody else, so that its first member is not kept waiting.
const GATHERING: Duration = Duration::from_millis(5);

type Applicant = oneshot::Sender<Result<Member, DbErr>>;
type Verdict = oneshot::Sender<Result<(), DbErr>>;

pub(crate) struct Queue(mpsc::UnboundedSender<Applicant>);

/// A turn in the transaction. Dropping it undoes what was done in it.
pub(crate) struct Member {
    sqlite: Arc<Sqlite>,
    /// Whether to keep the turn's changes, and where to report.
    end: oneshot::Sender<(bool, Verdict)>,
}

impl Queue {
    pub(crate) fn new(sqlite: Arc<Sqlite>) -> Self {
        let (queue, applicants) = mpsc::unbounded_channel();
        // It ends with the sender, and so with the store.
        tokio::spawn(form_groups(sqlite, applicants));
        Self(queue)
    }

    pub(crate) async fn join(&self) -> Result<Member, DbErr> {
        let (applicant, admission) = oneshot::channel();
        self.0.send(applicant).map_err(|_| stopped())?;
        let admission = tokio::time::timeout(PATIENCE, admission).await;
        let admission = admission.map_err(|_| DbErr::ConnectionAcquire(ConnAcquireErr::Timeout))?;
        admission.map_err(|_| stopped())?
    }
}

impl Member {
    pub(crate) async fn run<T>(
        &self,
        work: impl FnOnce(&Connection) -> rusqlite::Result<T>,
    ) -> Result<T, DbErr> {
        consume_budget().await;
        self.sqlite.write(work)
    }

    /// Even what is not kept waits for its group, since it may have failed over another member's
    /// change, and must not tell of one that is then lost.
    pub(crate) async fn end(self, is_kept: bool) -> Result<(), DbErr> {
        let (verdict, outcome) = oneshot::channel();
        _ = self.end.send((is_kept, verdict));
        outcome.await.map_err(|_| stopped())?
    }
}

async fn form_groups(sqlite: Arc<Sqlite>, mut queue: mpsc::UnboundedReceiver<Applicant>) {
    while let Some(first) = queue.recv().await {
        if let Err(error) = sqlite.begin().await {
            _ = first.send(Err(error));
            continue;
        }
        let mut verdicts = Vec::new();
        let outcome = serve(&sqlite, first, &mut queue, &mut verdicts).await;
        if outcome.is_err() {
            sqlite.drop_writer();
        }
        for verdict in verdicts {
            _ = verdict.send(outcome.clone());
        }
    }
}

async fn serve(
    sqlite: &Arc<Sqlite>,
    first: Applicant,
    queue: &mut mpsc::UnboundedReceiver<Applicant>,
    verdicts: &mut Vec<Verdict>,
) -> Result<(), DbErr> {
    let changes = || sqlite.write(|writer| Ok(writer.total_changes()));
    let (began, mut next, mut has_changed) = (Instant::now(), Some(first), false);
    while let Some(applicant) = next {
        let before = changes()?;
        sqlite.command("SAVEPOINT turn")?;
        let (end, ended) = oneshot::channel();
        _ = applicant.send(Ok(Member { sqlite: sqlite.clone(), end }));
        let (is_kept, verdict) = ended.await.ok().unzip();
        verdicts.extend(verdict);
        match is_kept {
            Some(true) => has_changed |= changes()? != before,
            _ => sqlite.command("ROLLBACK TO turn")?,
        }
        sqlite.command("RELEASE turn")?;
        next = (began.elapsed() < GATHERING).then(|| queue.try_recv().ok()).flatten();
    }
    if !has_changed {
        return sqlite.command("ROLLBACK");
    }
    let sqlite = sqlite.clone();
    off_the_runtime(move || sqlite.command("COMMIT")).await
}

fn stopped() -> DbErr {
    lost("the writer has stopped")
}
