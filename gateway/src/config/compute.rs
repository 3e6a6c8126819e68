//! The `[compute]` section.

use std::time::Duration;

use trefoil_plugin::compute::quota::Amounts;
use trefoil_store::table::compute::Limited;

use super::keys::{ConfigError, Keys};

#[derive(Clone, Debug)]
pub struct Compute {
    /// How long a read waits for a pod before it does without.
    pub read_deadline: Duration,
    /// How long ports and quota are held for a request whose outcome is unknown.
    pub hold: Duration,
    /// How long a server that another pod could take waits for its pod's scheduler.
    pub reschedule: Duration,
    /// The limits of a project that has none of its own.
    pub quotas: Amounts,
}

impl Compute {
    pub(super) fn read(keys: &mut Keys) -> Result<Self, ConfigError> {
        let read_seconds = keys.number("compute.read_timeout_seconds", 1..=600)?.unwrap_or(10);
        let hold_seconds = keys.number("compute.hold_seconds", 1..=86_400)?.unwrap_or(180);
        let reschedule_seconds = keys.number("compute.reschedule_seconds", 0..=600)?.unwrap_or(30);
        let mut quotas = Amounts::default();
        for &resource in Limited::ALL {
            let limit = keys.number(&format!("compute.quota_{resource}"), -1..=i32::MAX.into())?;
            quotas.0.insert(resource, limit.unwrap_or_else(|| novas_default(resource)));
        }
        Ok(Self {
            read_deadline: Duration::from_secs(read_seconds),
            hold: Duration::from_secs(hold_seconds),
            reschedule: Duration::from_secs(reschedule_seconds),
            quotas,
        })
    }
}

fn novas_default(resource: Limited) -> i64 {
    match resource {
        Limited::Instances | Limited::ServerGroups | Limited::ServerGroupMembers => 10,
        Limited::Cores => 20,
        Limited::Ram => 50 * 1024,
        Limited::KeyPairs => 100,
        Limited::MetadataItems => 128,
    }
}
