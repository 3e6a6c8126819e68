//! How a long job lets others have its worker.

use std::time::Instant;

use super::run::Run;
use crate::JobError;
use crate::error::Result;

const TICKS_PER_TURN: u32 = 20;

/// The time for one series of calls.
pub(crate) struct Turn {
    end: Instant,
    has_called: bool,
}

impl Run {
    pub(crate) fn turn(&self) -> Turn {
        Turn { end: Instant::now() + self.jobs.settings.tick * TICKS_PER_TURN, has_called: false }
    }
}

impl Turn {
    /// To be asked before each call. The first always goes ahead.
    pub(crate) fn go_on(&mut self) -> Result<()> {
        let is_over = std::mem::replace(&mut self.has_called, true) && Instant::now() > self.end;
        if is_over { Err(JobError::Yielded) } else { Ok(()) }
    }
}
