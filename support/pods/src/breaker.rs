//! A circuit breaker that tells a dead service from a slow one.
//!
//! A busy service lets many parallel calls time out together while it works through its queue.
//! So a timeout counts only if nothing has been heard since that call went out, and calls that
//! were in flight together count once.
//!
//! A project can send what a service chokes on. So while all the failures are one project's, they
//! shut off only that project.

use std::time::{Duration, Instant};

use trefoil_shares::Usage;

/// Failures in a row that open the breaker.
const THRESHOLD: u32 = 3;
/// For how long an answer shows that a service is alive, and a failure that it is not.
const ANSWER_HOLDS: Duration = Duration::from_secs(1);
const FAILURE_HOLDS: Duration = Duration::from_secs(30);
/// For how long operators are told how the last call went. Routine jobs call more often than this.
const NEWS_HOLDS: Duration = Duration::from_secs(900);

/// How the latest calls to a service went.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Standing {
    Answering,
    /// The last call failed, but too few have for the breaker to open.
    Failing,
    Open,
}

pub(crate) struct Breaker {
    cooldown: Duration,
    failures: u32,
    /// When the service last answered, or last failed in a way that counted.
    last_evidence: Option<Instant>,
    /// While open: when the last call failed or was let through as a probe.
    last_attempt: Option<Instant>,
    /// The project whose calls the failures all were.
    suspect: Option<String>,
}

impl Breaker {
    pub(crate) fn new(cooldown: Duration) -> Self {
        Self { cooldown, failures: 0, last_evidence: None, last_attempt: None, suspect: None }
    }

    /// Whether the failures say nothing about the calls of the running task.
    fn is_anothers(&self) -> bool {
        self.suspect.is_some() && self.suspect != project()
    }

    pub(crate) fn would_admit(&self, now: Instant) -> bool {
        self.is_anothers()
            || self.last_attempt.is_none_or(|attempt| now.duration_since(attempt) >= self.cooldown)
    }

    /// `None` if there has been no news of late.
    pub(crate) fn is_answering(&self, now: Instant) -> Option<bool> {
        let has_answered = self.failures == 0;
        let holds = if has_answered { ANSWER_HOLDS } else { FAILURE_HOLDS };
        let evidence = self.last_evidence.filter(|_| !self.is_anothers());
        evidence.filter(|&time| now.duration_since(time) < holds).map(|_| has_answered)
    }

    /// `None` if there has been no news for long.
    pub(crate) fn standing(&self, now: Instant) -> Option<Standing> {
        self.last_evidence.filter(|&time| now.duration_since(time) < NEWS_HOLDS)?;
        Some(match self.failures {
            0 => Standing::Answering,
            1..THRESHOLD => Standing::Failing,
            _ => Standing::Open,
        })
    }

    /// An open breaker admits one probe per cooldown, so an abandoned probe cannot jam it.
    pub(crate) fn admit(&mut self, now: Instant) -> bool {
        let admitted = self.would_admit(now);
        if admitted && self.last_attempt.is_some() && !self.is_anothers() {
            self.last_attempt = Some(now);
        }
        admitted
    }

    pub(crate) fn answered(&mut self, now: Instant) {
        self.failures = 0;
        self.last_evidence = Some(now);
        (self.last_attempt, self.suspect) = (None, None);
    }

    /// No request can be the cause of this.
    pub(crate) fn unreachable(&mut self, now: Instant) {
        self.failed(now);
        self.suspect = None;
    }

    pub(crate) fn failed(&mut self, now: Instant) {
        self.suspect =
            project().filter(|it| self.failures == 0 || self.suspect.as_ref() == Some(it));
        self.failures = self.failures.saturating_add(1);
        self.last_evidence = Some(now);
        if self.failures >= THRESHOLD {
            self.last_attempt = Some(now);
        }
    }

    pub(crate) fn timed_out(&mut self, sent: Instant, now: Instant) {
        if self.last_evidence.is_none_or(|evidence| evidence <= sent) {
            self.failed(now);
        }
    }
}

fn project() -> Option<String> {
    Usage::current().map(|usage| usage.project().into())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn breaker_and_clock() -> (Breaker, impl Fn(u64) -> Instant) {
        let start = Instant::now();
        let at = move |seconds| start + Duration::from_secs(seconds);
        (Breaker::new(Duration::from_secs(10)), at)
    }

    #[test]
    fn an_open_breaker_admits_one_probe_per_cooldown_until_an_answer() {
        let (mut breaker, at) = breaker_and_clock();
        for _ in 0..THRESHOLD {
            assert!(breaker.admit(at(0)));
            breaker.failed(at(0));
        }
        assert!(!breaker.admit(at(9)));
        assert!(breaker.admit(at(10)));
        assert!(!breaker.admit(at(11)));
        assert!(breaker.admit(at(20)));
        breaker.answered(at(21));
        assert!(breaker.admit(at(21)) && breaker.admit(at(21)));
    }

    #[test]
    fn parallel_timeouts_count_once() {
        let (mut breaker, at) = breaker_and_clock();
        for _ in 0..20 {
            breaker.timed_out(at(0), at(5));
        }
        assert!(breaker.would_admit(at(5)));
    }

    #[test]
    fn timeouts_do_not_count_while_other_calls_are_answered() {
        let (mut breaker, at) = breaker_and_clock();
        breaker.answered(at(4));
        for sent in 0..4 {
            breaker.timed_out(at(sent), at(sent + 5));
        }
        assert_eq!(breaker.failures, 0);
    }

    #[test]
    fn lasting_silence_opens_it() {
        let (mut breaker, at) = breaker_and_clock();
        for sent in [0, 6, 12] {
            breaker.timed_out(at(sent), at(sent + 5));
        }
        assert!(!breaker.would_admit(at(17)));
    }
}
