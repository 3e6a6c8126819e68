//! The availability zones of a Nova or a Cinder, which answer alike.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::Deserialize;

use crate::{Client, Error};

/// Requests wait for this too.
const DEADLINE: Duration = Duration::from_secs(5);

impl Client {
    /// Each with whether it has an enabled host or back end.
    pub async fn zones(&self) -> Result<BTreeMap<String, bool>, Error> {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Listed {
            zone_name: String,
            zone_state: State,
        }
        #[derive(Deserialize)]
        struct State {
            available: bool,
        }

        let reply = self.get(&["os-availability-zone"]).deadline(DEADLINE).send().await?;
        let mut zones = BTreeMap::<_, bool>::new();
        for listed in reply.open::<Vec<Listed>>("availabilityZoneInfo")? {
            *zones.entry(listed.zone_name).or_default() |= listed.zone_state.available;
        }
        Ok(zones)
    }
}
