//! Emptying a counterpart, since Keystone deletes a project without telling the other services.

use serde::Deserialize;
use serde_json::Value;
use trefoil_plugin::Error;
use trefoil_plugin::foreign::counterpart;
use trefoil_pods::{PodClient, Service};
use trefoil_store::Db;
use trefoil_store::table::Counterpart;

use crate::error::Result;
use crate::glance;
use crate::kinds::compute::server_groups;

pub(super) struct Project<'a> {
    /// One that uses the pod's own ids.
    pub(super) client: &'a PodClient,
    pub(super) row: &'a Counterpart,
}

#[derive(Deserialize)]
struct Item {
    id: String,
}

impl Project<'_> {
    /// The first kind of which it has something that may be worth keeping.
    pub(super) async fn holding(&self) -> Result<Option<&'static str>> {
        let Some(id) = self.made_id() else { return Ok(None) };
        let own = [("all_tenants", "1"), ("project_id", id)];
        let mut kinds = vec![(self.client.nova(), "servers")];
        if !self.client.lacks(Service::Volume).await {
            kinds.extend(["volumes", "backups"].map(|kind| (self.client.cinder(), kind)));
        }
        for (api, kind) in kinds {
            if !api.list::<Item>(kind, &own).await?.is_empty() {
                return Ok(Some(kind));
            }
        }
        for kind in ["networks", "ports", "routers", "floatingips"] {
            if !self.client.neutron().list::<Item>(kind, &own[1..]).await?.is_empty() {
                return Ok(Some(kind));
            }
        }
        Ok(None)
    }

    pub(super) async fn require_empty(&self) -> Result<()> {
        let Some(kind) = self.holding().await? else { return Ok(()) };
        let id = self.made_id().unwrap_or_default();
        Err(Error::conflict("PodInUse", format!("The pod's project {id} still has {kind}.")).into())
    }

    /// Of a project that is the pod's own, only the stand-ins' key pairs go.
    pub(super) async fn clear(&self, db: &Db) -> Result<()> {
        let (client, nova) = (self.client, self.client.nova());
        for user in counterpart::stand_ins_in(db, self.row)
            .await?
            .into_iter()
            .filter_map(|it| it.foreign_id)
        {
            let owner = [("user_id", &*user)];
            for listed in nova.pages::<Value>(&["os-keypairs"], "keypairs", &owner).await? {
                let name = listed["keypair"]["name"].as_str().unwrap_or_default();
                nova.delete(&["os-keypairs", name], &owner).await?;
            }
        }
        let Some(id) = self.made_id() else { return Ok(()) };
        for group in server_groups(&nova).await?.iter().filter(|it| it.project_id == id) {
            nova.delete(&["os-server-groups", &group.id.to_string()], &[]).await?;
        }
        let images = client.service(Service::Image);
        for image in glance::list(&images, id, &[]).await?.iter().filter(|it| it["owner"] == id) {
            glance::delete(&images, image["id"].as_str().unwrap_or_default()).await?;
        }
        // Neutron makes a default group for any project that it hears of.
        let neutron = client.neutron();
        for group in neutron.list::<Item>("security-groups", &[("project_id", id)]).await? {
            neutron.delete("security-groups", &group.id).await?;
        }
        neutron.delete("quotas", id).await?;
        nova.delete(&["os-quota-sets", id], &[]).await?;
        if !client.lacks(Service::Volume).await {
            client.cinder().delete(&["os-quota-sets", id], &[]).await?;
        }
        Ok(())
    }

    pub(super) async fn delete_accounts(&self, db: &Db) -> Result<()> {
        for user in counterpart::stand_ins_in(db, self.row).await? {
            self.client.delete_account("users", *user.id).await?;
        }
        Ok(self.client.delete_account("projects", *self.row.id).await?)
    }

    fn made_id(&self) -> Option<&str> {
        self.row.foreign_id.as_deref().filter(|_| !self.row.is_mapped)
    }
}
