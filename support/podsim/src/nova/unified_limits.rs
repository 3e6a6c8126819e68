//! Nova's unified limits driver: the quotas are Keystone's limits, and Nova's API cannot set them.

use std::sync::Arc;

use parking_lot::Mutex;
use serde_json::Value;

use super::Nova;
use super::quotas::STOCK;
use crate::http::{Error, Result};
use crate::keystone::Limits;

pub(super) struct UnifiedLimits {
    keystone: Arc<Mutex<Limits>>,
    region: String,
}

impl UnifiedLimits {
    /// By the names of Nova's quotas.
    pub(super) fn of(&self, project: Option<&str>) -> Value {
        STOCK.iter().map(|&(quota, _)| (quota, self.limit(project, quota))).collect()
    }

    fn limit(&self, project: Option<&str>, quota: &str) -> i64 {
        self.keystone.lock().of(
            &self.region,
            project.filter(|_| is_per_project(quota)),
            &name(quota),
        )
    }
}

impl Nova {
    /// Registers Nova's stock quotas as the region's defaults.
    pub(crate) fn use_unified_limits(&mut self, keystone: Arc<Mutex<Limits>>, region: &str) {
        for &(quota, limit) in STOCK {
            keystone.lock().register(region, &name(quota), limit);
        }
        self.unified = Some(UnifiedLimits { keystone, region: region.into() });
    }

    /// Each of `wanted` is a quota, what is used of it, and how much more is asked for.
    pub(super) fn enforce_limits(&self, project: &str, wanted: &[(&str, i64, i64)]) -> Result<()> {
        let Some(limits) = &self.unified else { return Ok(()) };
        let excess = |&(quota, used, more): &(&str, i64, i64)| {
            let (name, limit) = (name(quota), limits.limit(Some(project), quota));
            (more > 0 && (0..used + more).contains(&limit)).then(|| {
                format!("Resource {name} is over limit of {limit} due to current usage {used} and delta {more}")
            })
        };
        match Vec::from_iter(wanted.iter().filter_map(excess)).join(", ") {
            none if none.is_empty() => Ok(()),
            all => Err(Error::forbidden(format!("Project {project} is over a limit for [{all}]"))),
        }
    }
}

fn is_per_project(quota: &str) -> bool {
    matches!(quota, "instances" | "cores" | "ram")
}

fn name(quota: &str) -> String {
    match quota {
        "instances" => "servers".into(),
        "cores" => "class:VCPU".into(),
        "ram" => "class:MEMORY_MB".into(),
        _ => format!("server_{}", quota.trim_start_matches("server_")),
    }
}
