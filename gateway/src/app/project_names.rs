//! Projects' names, for a console whose browser may not reach Keystone.

use std::time::Duration;

use moka::future::Cache;
use tokio::time::timeout;
use trefoil_pods::Cloud;

const KEPT: Duration = Duration::from_secs(300);
const DEADLINE: Duration = Duration::from_secs(3);

#[derive(Clone)]
pub(crate) struct ProjectNames {
    cloud: Cloud,
    known: Cache<String, Option<String>>,
}

impl ProjectNames {
    pub(super) fn new(cloud: Cloud) -> Self {
        Self { cloud, known: Cache::builder().max_capacity(10_000).time_to_live(KEPT).build() }
    }

    /// `None` if Keystone has no such project, or does not say in time.
    pub(crate) async fn of(&self, id: &str) -> Option<String> {
        let asking = self.known.try_get_with_by_ref(id, self.cloud.project_name(id));
        timeout(DEADLINE, asking).await.ok()?.ok()?
    }
}
