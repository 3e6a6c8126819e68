//! The `[volume]` section.

use std::time::Duration;

use trefoil_plugin::volume::quota::Amounts;
use trefoil_plugin::volume::reservation::Terms;
use trefoil_store::table::volume::Limited;
use trefoil_xjob::VolumeSettings;

use super::keys::{ConfigError, Keys};

pub(super) fn read(keys: &mut Keys) -> Result<VolumeSettings, ConfigError> {
    let read_seconds = keys.number("volume.read_timeout_seconds", 1..=600)?.unwrap_or(10);
    let hold_seconds = keys.number("volume.hold_seconds", 1..=86_400)?.unwrap_or(180);
    let reschedule_seconds = keys.number("volume.reschedule_seconds", 0..=600)?.unwrap_or(30);
    let mut quotas = Amounts::default();
    for &resource in Limited::ALL {
        let limit = keys.number(&format!("volume.quota_{resource}"), -1..=i32::MAX.into())?;
        quotas.0.insert(resource.into(), limit.unwrap_or_else(|| cinders_default(resource)));
    }
    Ok(VolumeSettings {
        read_deadline: Duration::from_secs(read_seconds),
        reschedule: Duration::from_secs(reschedule_seconds),
        terms: Terms { quotas, hold: Duration::from_secs(hold_seconds) },
    })
}

fn cinders_default(resource: Limited) -> i64 {
    match resource {
        Limited::Volumes | Limited::Snapshots => 10,
        Limited::Gigabytes => 1000,
        Limited::PerVolumeGigabytes => -1,
    }
}
