//! Removes a pod's copies of key pairs and server groups that have been deleted.

use std::collections::BTreeMap;

use serde::Deserialize;
use trefoil_plugin::compute::copy;
use trefoil_pods::{Error, Method, Versioned};
use trefoil_store::value::ResourceType;

use crate::JobError;
use crate::runner::run::Run;

pub(super) async fn reconcile(run: &Run, nova: &Versioned) -> Result<(), JobError> {
    for leftover in copy::leftovers(run.db(), run.pod.id).await? {
        match leftover.resource_type {
            ResourceType::KeyPair => {
                let owner = [("user_id", leftover.parent_id.as_deref().unwrap_or_default())];
                nova.delete(&["os-keypairs", &leftover.name], &owner).await?;
            }
            // By name, since a lost reply may have left more than the one that is recorded.
            _ => {
                for id in groups_named(nova, &leftover.name).await? {
                    nova.delete(&["os-server-groups", &id], &[]).await?;
                }
            }
        }
        run.write(async |op| Ok(op.tx.delete(leftover.clone()).await?)).await?;
    }
    Ok(())
}

async fn groups_named(nova: &Versioned, name: &str) -> Result<Vec<String>, Error> {
    #[derive(Deserialize)]
    struct Group {
        id: String,
        name: String,
    }

    let mut names = BTreeMap::new();
    loop {
        let offset = names.len();
        let query = [("all_projects", "1".into()), ("offset", offset.to_string())];
        let reply = nova.request(Method::GET, &["os-server-groups"]).query(&query).send().await?;
        let page: Vec<Group> = reply.open("server_groups")?;
        names.extend(page.into_iter().map(|group| (group.id, group.name)));
        if names.len() == offset {
            names.retain(|_, own| own == name);
            return Ok(names.into_keys().collect());
        }
    }
}
