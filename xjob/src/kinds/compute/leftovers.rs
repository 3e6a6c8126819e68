//! Removes a pod's copies of key pairs and server groups that have been deleted.

use std::collections::BTreeMap;

use trefoil_plugin::adoption::estate::ServerGroup;
use trefoil_plugin::compute::copy;
use trefoil_plugin::foreign::counterpart;
use trefoil_pods::{Error, Method, Versioned};
use trefoil_store::value::ResourceType;

use crate::JobError;
use crate::runner::run::Run;

pub(super) async fn reconcile(run: &Run, nova: &Versioned) -> Result<(), JobError> {
    for leftover in copy::leftovers(run.db(), run.pod.id).await? {
        match leftover.resource_type {
            ResourceType::KeyPair => {
                let user_id = leftover.parent_id.as_deref().unwrap_or_default();
                delete_key_pair(run, user_id, &leftover.name).await?;
            }
            // By name too, since a lost reply may have left more than the one that is recorded.
            _ => {
                let mut groups = server_groups(nova).await?;
                groups.retain(|it| {
                    it.name == leftover.name || leftover.bottom_id == Some(it.id.to_string())
                });
                for group in groups {
                    nova.delete(&["os-server-groups", &group.id.to_string()], &[]).await?;
                }
            }
        }
        run.write(async |op| Ok(op.tx.delete(leftover.clone()).await?)).await?;
    }
    Ok(())
}

/// In a foreign pod, each of the user's stand-ins may have a copy.
pub(crate) async fn delete_key_pair(run: &Run, user_id: &str, name: &str) -> Result<(), JobError> {
    let owners = match run.pod.is_foreign() {
        true => counterpart::stand_ins_of(run.db(), run.pod.id, user_id).await?,
        false => vec![user_id.into()],
    };
    for owner in &owners {
        run.client().native().nova().delete(&["os-keypairs", name], &[("user_id", owner)]).await?;
    }
    Ok(())
}

/// Those of all projects, since Nova has no filter for one.
pub(crate) async fn server_groups(nova: &Versioned) -> Result<Vec<ServerGroup>, Error> {
    let mut groups = BTreeMap::new();
    loop {
        let offset = groups.len();
        let query = [("all_projects", "1".into()), ("offset", offset.to_string())];
        let request = nova.request(Method::GET, &["os-server-groups"]).query(&query);
        // From this version on, a group shows its rules.
        let reply = request.header("OpenStack-API-Version", "compute 2.64").send().await?;
        let page: Vec<ServerGroup> = reply.open("server_groups")?;
        groups.extend(page.into_iter().map(|group| (group.id, group)));
        if groups.len() == offset {
            return Ok(groups.into_values().collect());
        }
    }
}
