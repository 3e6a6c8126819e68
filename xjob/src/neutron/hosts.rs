//! Which pod a host belongs to.

use std::time::Duration;

use futures::StreamExt;
use futures::stream::FuturesUnordered;
use serde_json::Value;
use trefoil_plugin::zone;
use trefoil_store::value::PodId;

use crate::error::Result;
use crate::{JobError, Jobs};

const DEADLINE: Duration = Duration::from_secs(10);

impl Jobs {
    /// The pod whose Neutron has an agent on `host`. It fails if a pod that may have it is silent.
    pub async fn pod_of_host(&self, host: &str) -> Result<Option<PodId>> {
        let pods = zone::pods(self.plugin.db()).await?;
        let mut answers = FuturesUnordered::new();
        for pod in pods {
            let agents = self.cloud.neutron(&pod.region_name).client().get(&["agents"]);
            let agents = agents.query(&[("host", host)]).deadline(DEADLINE).json::<Value>();
            answers.push(async move { (pod.id, agents.await) });
        }
        let mut outcome = Ok(None);
        while let Some((pod, answer)) = answers.next().await {
            match answer {
                Ok(body) if has_agent_on(&body, host) => return Ok(Some(pod)),
                Ok(_) => {}
                Err(error) => outcome = Err(JobError::from(error)),
            }
        }
        outcome
    }
}

fn has_agent_on(list: &Value, host: &str) -> bool {
    list["agents"].as_array().into_iter().flatten().any(|agent| agent["host"] == host)
}
