//! One trial's timeline of requests, faults and warnings, and how often each thing happened.

use std::collections::BTreeMap;
use std::fmt::{self, Display, Write};
use std::io;
use std::mem::take;
use std::sync::{Arc, Mutex};
use std::time::Instant;

#[derive(Clone)]
pub(super) struct Log {
    started: Instant,
    text: Arc<Mutex<String>>,
    tally: Arc<Mutex<Tally>>,
}

#[derive(Clone, Default)]
pub(super) struct Tally(BTreeMap<String, usize>);

impl Log {
    pub(super) fn new() -> Self {
        Self { started: Instant::now(), text: Arc::default(), tally: Arc::default() }
    }

    pub(super) fn note(&self, line: impl Display) {
        let seconds = self.started.elapsed().as_secs_f64();
        writeln!(self.text.lock().unwrap(), "{seconds:7.3} {line}").unwrap();
    }

    pub(super) fn count(&self, event: impl Into<String>) {
        *self.tally.lock().unwrap().0.entry(event.into()).or_default() += 1;
    }

    pub(super) fn text(&self) -> String {
        self.text.lock().unwrap().clone()
    }

    /// Leaves the log empty.
    pub(super) fn take(&self) -> (String, Tally) {
        (take(&mut self.text.lock().unwrap()), take(&mut self.tally.lock().unwrap()))
    }

    pub(super) fn tally(&self) -> Tally {
        self.tally.lock().unwrap().clone()
    }
}

/// For the replicas' own logs, which come a line at a time.
impl io::Write for Log {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        self.note(String::from_utf8_lossy(line).trim_end());
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Tally {
    pub(super) fn of(&self, event: &str) -> usize {
        self.0.get(event).copied().unwrap_or(0)
    }

    /// Of all events whose names begin so.
    pub(super) fn all_of(&self, prefix: &str) -> usize {
        self.0.iter().filter(|(event, _)| event.starts_with(prefix)).map(|(_, count)| count).sum()
    }

    pub(super) fn merge(&mut self, other: &Self) {
        for (event, count) in &other.0 {
            *self.0.entry(event.clone()).or_default() += count;
        }
    }
}

impl Display for Tally {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().try_for_each(|(event, count)| writeln!(f, "{count:9} {event}"))
    }
}
