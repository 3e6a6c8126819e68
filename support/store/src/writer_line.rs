//! Whose turn it is at SQLite's one writer.
//!
//! A bulk request is one transaction, and nothing can interrupt it. So a project that has kept
//! others waiting goes last, and after a large transaction it leaves the writer to them for a while.

use std::collections::{HashMap, VecDeque};
use std::time::Duration;

use tokio::sync::mpsc::UnboundedReceiver;
use tokio::time::{Instant, timeout_at};

/// About a bulk of 70 ports. It is not a time, since on a busy machine any transaction is slow.
const LARGE: u64 = 1000;
/// A project rests so many times as long as its large transaction took.
const REST: u32 = 25;
/// All of a project's waiting transactions must have their turns before they time out.
const LONGEST_REST: Duration = Duration::from_secs(5);

pub(crate) struct Applicant<T> {
    pub(crate) project: Option<String>,
    pub(crate) admission: T,
}

pub(crate) struct WriterLine<T> {
    arrivals: UnboundedReceiver<Applicant<T>>,
    waiting: VecDeque<Applicant<T>>,
    resting_until: HashMap<String, Instant>,
}

impl<T> WriterLine<T> {
    pub(crate) fn new(arrivals: UnboundedReceiver<Applicant<T>>) -> Self {
        Self { arrivals, waiting: VecDeque::new(), resting_until: HashMap::new() }
    }

    /// `None` once nobody can arrive any more.
    pub(crate) async fn next(&mut self) -> Option<Applicant<T>> {
        while !self.has_next() {
            let arrival = match self.resting_until.values().min() {
                Some(&until) => timeout_at(until, self.arrivals.recv()).await.ok(),
                None => Some(self.arrivals.recv().await),
            };
            if let Some(arrival) = arrival {
                self.waiting.push_back(arrival?);
            }
        }
        self.try_next()
    }

    pub(crate) fn try_next(&mut self) -> Option<Applicant<T>> {
        let position = self.first_ready()?;
        self.waiting.remove(position)
    }

    pub(crate) fn has_next(&mut self) -> bool {
        self.first_ready().is_some()
    }

    /// To be called after a long turn of `project`.
    pub(crate) fn give_way(&mut self, project: String, turn: Duration, statements: u64) {
        self.gather();
        let is_another = |it: &Applicant<T>| it.project.as_ref().is_some_and(|it| *it != project);
        let has_hindered = self.waiting.iter().any(is_another);
        self.waiting.make_contiguous().sort_by_key(|it| it.project.as_ref() == Some(&project));
        if has_hindered && statements > LARGE {
            self.resting_until.insert(project, Instant::now() + LONGEST_REST.min(turn * REST));
        }
    }

    fn first_ready(&mut self) -> Option<usize> {
        self.gather();
        self.resting_until.retain(|_, until| *until > Instant::now());
        let rests = |project: &String| self.resting_until.contains_key(project);
        self.waiting.iter().position(|it| !it.project.as_ref().is_some_and(rests))
    }

    fn gather(&mut self) {
        self.waiting.extend(std::iter::from_fn(|| self.arrivals.try_recv().ok()));
    }
}

#[cfg(test)]
mod tests {
    use tokio::sync::mpsc::unbounded_channel;

    use super::*;

    /// Who comes next, and after how many seconds, once `noisy` has had a turn of 0.12 s.
    async fn turns(waiting: &[&str], statements: u64) -> Vec<String> {
        let ((queue, arrivals), began) = (unbounded_channel(), Instant::now());
        for &project in waiting {
            assert!(queue.send(Applicant { project: Some(project.into()), admission: () }).is_ok());
        }
        let mut line = WriterLine::new(arrivals);
        line.give_way("noisy".into(), Duration::from_millis(120), statements);
        let mut turns = Vec::new();
        for _ in waiting {
            let project = line.next().await.unwrap().project.unwrap();
            turns.push(format!("{project} {}", began.elapsed().as_secs()));
        }
        turns
    }

    #[tokio::test(start_paused = true)]
    async fn after_a_long_turn_the_other_projects_go_first() {
        let turns = turns(&["noisy", "quiet", "noisy", "third"], 20).await;
        assert_eq!(turns, ["quiet 0", "third 0", "noisy 0", "noisy 0"]);
    }

    #[tokio::test(start_paused = true)]
    async fn a_project_rests_only_after_a_large_transaction_that_kept_another_waiting() {
        assert_eq!(turns(&["noisy", "quiet"], 7000).await, ["quiet 0", "noisy 3"]);
        assert_eq!(turns(&["noisy", "noisy"], 7000).await, ["noisy 0", "noisy 0"]);
    }
}
