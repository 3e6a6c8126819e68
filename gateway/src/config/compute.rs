//! The `[compute]` section.

use std::time::Duration;

use trefoil_plugin::compute::quota::Amounts;
use trefoil_store::table::compute::Limited;
use trefoil_xjob::ComputeSettings;

use super::keys::{ConfigError, Keys};

pub(super) fn read(keys: &mut Keys) -> Result<ComputeSettings, ConfigError> {
    let read_seconds = keys.number("compute.read_timeout_seconds", 1..=600)?.unwrap_or(10);
    let hold_seconds = keys.number("compute.hold_seconds", 1..=86_400)?.unwrap_or(180);
    let reschedule_seconds = keys.number("compute.reschedule_seconds", 0..=600)?.unwrap_or(30);
    let mut quotas = Amounts::default();
    for &resource in Limited::ALL {
        let limit = keys.number(&format!("compute.quota_{resource}"), -1..=i32::MAX.into())?;
        quotas.0.insert(resource, limit.unwrap_or_else(|| novas_default(resource)));
    }
    Ok(ComputeSettings {
        read_deadline: Duration::from_secs(read_seconds),
        hold: Duration::from_secs(hold_seconds),
        reschedule: Duration::from_secs(reschedule_seconds),
        quotas,
    })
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
