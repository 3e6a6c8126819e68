//! `[compute]` and `[volume]`

use std::fmt::Display;
use std::ops::RangeInclusive;
use std::time::Duration;

use trefoil_plugin::volume::reservation::Terms;
use trefoil_store::table::{compute, volume};
use trefoil_xjob::{ComputeSettings, VolumeSettings};

use super::keys::{ConfigError, Keys};

pub(super) fn compute(keys: &mut Keys) -> Result<ComputeSettings, ConfigError> {
    use compute::Limited::*;
    let [read_deadline, hold, reschedule] = times(keys, "compute")?;
    let mut quotas = trefoil_plugin::compute::quota::Amounts::default();
    for &resource in compute::Limited::ALL {
        let novas_default = match resource {
            Instances | ServerGroups | ServerGroupMembers => 10,
            Cores => 20,
            Ram => 50 * 1024,
            KeyPairs => 100,
            MetadataItems => 128,
            InjectedFiles => 5,
            InjectedFileContentBytes => 10 * 1024,
            InjectedFilePathBytes => 255,
            FixedIps | FloatingIps | SecurityGroups | SecurityGroupRules => {
                quotas.0.insert(resource, -1);
                continue;
            }
        };
        quotas.0.insert(resource, quota(keys, "compute", resource)?.unwrap_or(novas_default));
    }
    Ok(ComputeSettings { read_deadline, hold, reschedule, quotas })
}

pub(super) fn volume(keys: &mut Keys) -> Result<VolumeSettings, ConfigError> {
    use volume::Limited::*;
    let [read_deadline, hold, reschedule] = times(keys, "volume")?;
    let mut quotas = trefoil_plugin::volume::quota::Amounts::default();
    for &resource in volume::Limited::ALL {
        let cinders_default = match resource {
            Volumes | Snapshots | Backups | Groups => 10,
            Gigabytes | BackupGigabytes => 1000,
            PerVolumeGigabytes => -1,
        };
        let limit = quota(keys, "volume", resource)?.unwrap_or(cinders_default);
        quotas.0.insert(resource.into(), limit);
    }
    Ok(VolumeSettings { read_deadline, reschedule, terms: Terms { quotas, hold } })
}

fn times(keys: &mut Keys, section: &str) -> Result<[Duration; 3], ConfigError> {
    let mut read = |name, valid: RangeInclusive<u64>, default| {
        let seconds = keys.number(&format!("{section}.{name}_seconds"), valid)?;
        Ok(Duration::from_secs(seconds.unwrap_or(default)))
    };
    let (timeout, hold) = (read("read_timeout", 1..=600, 10)?, read("hold", 1..=86_400, 180)?);
    Ok([timeout, hold, read("reschedule", 0..=600, 30)?])
}

fn quota(keys: &mut Keys, section: &str, name: impl Display) -> Result<Option<i64>, ConfigError> {
    keys.number(&format!("{section}.quota_{name}"), -1..=i32::MAX.into())
}
