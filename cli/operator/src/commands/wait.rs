//! Waiting for a number to come down to zero, with the progress on standard error.

use std::time::{Duration, Instant};

use clap::Args;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use crate::output::note;
use crate::printable;

const LEAST_PAUSE: Duration = Duration::from_millis(250);

#[derive(Args, Clone, Copy)]
pub struct Patience {
    /// Give up after this long
    #[arg(long, value_name = "SECONDS", default_value_t = 300)]
    pub(super) timeout: u32,
}

/// Draws a bar on a terminal. Anywhere else it writes a line whenever the state changes.
pub(super) struct Watch {
    bar: ProgressBar,
    deadline: Instant,
    look_began: Instant,
    left: u64,
}

impl Watch {
    pub(super) fn start(Patience { timeout }: Patience) -> Self {
        let style = ProgressStyle::with_template("{elapsed:>4} {bar:30} {pos}/{len}  {wide_msg}");
        let bar = ProgressBar::new(0).with_style(style.expect("the template is valid"));
        let (bar, now) = (bar.with_finish(ProgressFinish::AndClear), Instant::now());
        Self { bar, deadline: now + Duration::from_secs(timeout.into()), look_began: now, left: 0 }
    }

    /// Shows what is left, and sleeps until the next look. False if the time is up.
    pub(super) async fn pause(&mut self, left: u64, state: &str) -> bool {
        // Jobs bring about other jobs, so the whole may grow.
        self.bar.inc_length(left.saturating_sub(self.left));
        self.bar.inc(self.left.saturating_sub(left));
        self.left = left;
        let state = printable(state);
        if self.bar.is_hidden() && self.bar.message() != state {
            note(&state);
        }
        self.bar.set_message(state);

        let Some(remaining) = self.deadline.checked_duration_since(Instant::now()) else {
            return false;
        };
        // A long queue is slow to list, and listing it must not keep trefoil from working on it.
        tokio::time::sleep(LEAST_PAUSE.max(self.look_began.elapsed() * 2).min(remaining)).await;
        self.look_began = Instant::now();
        true
    }
}
