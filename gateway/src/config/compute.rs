//! The `[compute]` section.

use std::time::Duration;

use super::{ConfigError, Keys};

#[derive(Clone, Debug)]
pub struct Compute {
    /// How long a read waits for a pod before it does without.
    pub read_deadline: Duration,
}

impl Compute {
    pub(super) fn read(keys: &mut Keys) -> Result<Self, ConfigError> {
        let seconds = keys.number("compute.read_timeout_seconds", 1..=600)?;
        Ok(Self { read_deadline: Duration::from_secs(seconds.unwrap_or(10)) })
    }
}
