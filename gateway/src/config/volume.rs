//! The `[volume]` section.

use super::{ConfigError, Keys};

#[derive(Clone, Debug)]
pub struct Volume {}

impl Volume {
    pub(super) fn read(_keys: &mut Keys) -> Result<Self, ConfigError> {
        Ok(Self {})
    }
}
