//! One look at all that a project has in a pod, which is also the dry run.

use serde::Deserialize;
use serde_json::Value;
use trefoil_admin::{AdoptionReport, Hindrance};
use trefoil_plugin::adoption::Known;
use trefoil_plugin::adoption::estate::{Estate, KeyPair};
use trefoil_plugin::adoption::review::Review;
use trefoil_pods::{Method, PodClient, Service};
use trefoil_store::table::Pod;
use trefoil_store::value::ResourceType;

use super::reader::Reader;
use crate::Jobs;
use crate::error::Result;
use crate::kinds::compute::server_groups;
use crate::kinds::neutron::registry::collection;

/// The owners of so many unknown resources are looked up. The next try finds the others.
const MOST_LOOKUPS: usize = 200;

pub(super) struct Survey {
    pub(super) review: Review,
    /// False if the pod has changed between two lists, so that something had to be left out.
    pub(super) is_settled: bool,
}

impl Jobs {
    /// What adopting a project would record, and what is in the way. It writes nothing.
    pub async fn plan_adoption(&self, pod: &Pod, project_id: &str) -> Result<AdoptionReport> {
        Ok(Box::pin(Survey::take(self, pod, project_id)).await?.review.report)
    }
}

impl Survey {
    pub(super) async fn take(jobs: &Jobs, pod: &Pod, project_id: &str) -> Result<Self> {
        let (client, known) =
            (jobs.client(pod), Known::read(jobs.plugin.db(), pod.id, project_id).await?);
        let mut reader = Reader::new(client.neutron(), &jobs.markers);
        let mut estate = reader.estate(project_id, &known).await?;
        if !client.lacks(Service::Compute).await {
            read_nova(jobs, &client, project_id, &mut estate).await?;
        }
        let mut review =
            Review::of(&jobs.plugin, (pod, project_id), known, estate, reader.refused).await?;

        let mut is_settled = review.unknown.is_empty();
        // A subnet is known with its network.
        let unknown = review.unknown.iter().filter(|it| it.0 != ResourceType::Subnet);
        for &(kind, id) in unknown.take(MOST_LOOKUPS) {
            let path =
                if kind == ResourceType::SubnetPool { "subnetpools" } else { collection(kind) };
            let shown =
                client.neutron().show::<Value>(path, &id.to_string()).await?.unwrap_or_default();
            if let Some(owner) = shown["project_id"].as_str().filter(|&it| it != project_id) {
                let problem = format!(
                    "is used by the project, and is project {owner}'s, which is not adopted"
                );
                let remedy =
                    format!("Run `trefoil adopt {} --project {owner}` first.", pod.region_name);
                let why = Hindrance::new(format!("{kind} {id}"), problem, remedy);
                review
                    .report
                    .obstacles
                    .push(Hindrance { needs_project: Some(owner.into()), ..why });
                is_settled = true;
            }
        }
        review.report.obstacles.sort();
        Ok(Self { review, is_settled })
    }
}

async fn read_nova(
    jobs: &Jobs,
    client: &PodClient,
    project_id: &str,
    estate: &mut Estate,
) -> Result<()> {
    // A foreign pod's users are not the top's, so their key pairs stay behind.
    let users = if client.is_foreign() {
        Default::default()
    } else {
        jobs.cloud().users_of(project_id).await?
    };
    for user in users {
        let pairs = key_pairs(client, &user).await?;
        estate.key_pairs.push((user, pairs));
    }
    estate.server_groups = server_groups(&client.nova()).await?;
    estate
        .server_groups
        .retain(|it| it.project_id == project_id && !it.name.starts_with("trefoil:"));
    Ok(())
}

/// Without those that the top is only examining.
pub(super) async fn key_pairs(client: &PodClient, user_id: &str) -> Result<Vec<KeyPair>> {
    #[derive(Deserialize)]
    struct Listed {
        keypair: KeyPair,
    }

    let request =
        client.nova().request(Method::GET, &["os-keypairs"]).query(&[("user_id", user_id)]);
    let listed: Vec<Listed> = request.send().await?.open("keypairs")?;
    let is_scratch = |name: &str| {
        name.strip_prefix("trefoil-").is_some_and(|id| id.parse::<uuid::Uuid>().is_ok())
    };
    Ok(listed.into_iter().map(|it| it.keypair).filter(|it| !is_scratch(&it.name)).collect())
}
