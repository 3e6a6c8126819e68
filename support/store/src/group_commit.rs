//! SQLite's transactions, which share a commit.
//!
//! SQLite has one writer, so each transaction would wait for all earlier ones to reach the disk.
//! Instead those that queue up take turns in one real transaction, each behind a savepoint. None
//! learns its outcome before that is durable.

use std::sync::Arc;
use std::time::{Duration, Instant};

use sea_orm::{ConnAcquireErr, DbBackend, DbErr, RuntimeErr, Statement};
use tokio::sync::{Mutex, mpsc, oneshot};

use crate::dialect::PATIENCE;
use crate::pool::{Pool, Session};

/// After this long a group admits nobody else, so that its first member is not kept waiting.
const GATHERING: Duration = Duration::from_millis(5);

type Applicant = oneshot::Sender<Result<(Arc<Mutex<Session>>, Turn), DbErr>>;
type Verdict = oneshot::Sender<Result<(), DbErr>>;

pub(crate) struct Queue(mpsc::UnboundedSender<Applicant>);

/// A member's time in the transaction. Dropping it undoes what was done in it.
pub(crate) struct Turn {
    /// Whether to keep the turn's changes, and where to report.
    end: oneshot::Sender<(bool, Verdict)>,
}

impl Queue {
    pub(crate) fn new(writers: Arc<Pool>) -> Self {
        let (queue, applicants) = mpsc::unbounded_channel();
        // It ends with the sender, and so with the store.
        tokio::spawn(form_groups(writers, applicants));
        Self(queue)
    }

    pub(crate) async fn join(&self) -> Result<(Arc<Mutex<Session>>, Turn), DbErr> {
        let (applicant, admission) = oneshot::channel();
        self.0.send(applicant).map_err(|_| stopped())?;
        let admission = tokio::time::timeout(PATIENCE, admission).await;
        let admission = admission.map_err(|_| DbErr::ConnectionAcquire(ConnAcquireErr::Timeout))?;
        admission.map_err(|_| stopped())?
    }
}

impl Turn {
    /// Even what is not kept waits for its group, since it may have failed over another member's
    /// change, and must not tell of one that is then lost.
    pub(crate) async fn end(self, is_kept: bool) -> Result<(), DbErr> {
        let (verdict, outcome) = oneshot::channel();
        _ = self.end.send((is_kept, verdict));
        outcome.await.map_err(|_| stopped())?
    }
}

async fn form_groups(writers: Arc<Pool>, mut queue: mpsc::UnboundedReceiver<Applicant>) {
    while let Some(first) = queue.recv().await {
        let session = match writers.begin().await {
            Ok(session) => Arc::new(Mutex::new(session)),
            Err(error) => {
                _ = first.send(Err(error));
                continue;
            }
        };
        let mut verdicts = Vec::new();
        let outcome = serve(session, first, &mut queue, &mut verdicts).await;
        for verdict in verdicts {
            _ = verdict.send(outcome.clone());
        }
    }
}

async fn serve(
    session: Arc<Mutex<Session>>,
    mut applicant: Applicant,
    queue: &mut mpsc::UnboundedReceiver<Applicant>,
    verdicts: &mut Vec<Verdict>,
) -> Result<(), DbErr> {
    let began = Instant::now();
    let savepoint = || Statement::from_string(DbBackend::Sqlite, "SAVEPOINT turn");
    loop {
        session.lock().await.is_awaited = !queue.is_empty() || !verdicts.is_empty();
        // Savepoints nest, and the commit ends them all.
        if let Err(error) = session.lock().await.execute(savepoint()).await {
            _ = applicant.send(Err(error.clone()));
            return Err(error);
        }
        let (end, ended) = oneshot::channel();
        _ = applicant.send(Ok((session.clone(), Turn { end })));
        let (is_kept, verdict) = ended.await.ok().unzip();
        verdicts.extend(verdict);
        if is_kept != Some(true) {
            session.lock().await.execute_text("ROLLBACK TO turn").await?;
        }
        match (began.elapsed() < GATHERING).then(|| queue.try_recv()) {
            Some(Ok(next)) => applicant = next,
            _ => return session.lock().await.commit().await,
        }
    }
}

fn stopped() -> DbErr {
    DbErr::Conn(RuntimeErr::Internal("the writer has stopped".into()))
}
