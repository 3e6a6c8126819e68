//! Acting in the move's project, where only a member can make a server or a volume.

use trefoil_plugin::Caller;
use trefoil_plugin::moves::roles;
use trefoil_pods::{Actor, Microversion, Principal, Role, Service};
use trefoil_store::table::BorrowedRole;

use super::mover::{Mover, blocked};
use crate::JobError;
use crate::error::Result;
use crate::flows::Flow;

impl Mover<'_> {
    /// Calls as the service user in the project. That has no more rights than the tenant, so
    /// nothing that the tenant has put into an image can reach another project's data.
    pub(super) async fn as_member(&mut self, service: Service) -> Result<Flow> {
        // Only an admin may name a host.
        let role = if self.row.host.is_some() { Role::Admin } else { Role::Member };
        let user_id = self.run.jobs.cloud().service_identity().await?.user_id.clone();
        let user = Principal { project_id: self.row.project_id.clone(), user_id, role };
        let actor = match self.token.clone() {
            _ if self.run.pod.is_foreign() => Actor::StandIn(user),
            Some(token) => Actor::user(token, user),
            None => {
                self.borrow_role(&role.to_string()).await?;
                // Keystone's refusal may only mean that another move has just returned the role.
                let token = self.run.jobs.cloud().token_in(&self.row.project_id).await;
                let token = token.map_err(|it| JobError::Failed(it.detail()))?;
                Actor::user(self.token.insert(token).clone(), user)
            }
        };
        let (jobs, row) = (self.run.jobs.clone(), &self.row);
        let caller = Caller::new(&row.project_id, &row.user_id, &["member"]);
        let version =
            if service == Service::Volume { Microversion(3, 13) } else { Microversion(2, 90) };
        Ok(Flow { jobs, caller, actor, service, version })
    }

    pub(super) async fn return_roles(&self) -> Result<()> {
        for role in &roles::unneeded(self.run.db(), &self.row.project_id).await? {
            self.run.jobs.cloud().give_up_role(&role.project_id, &role.role_id).await?;
            self.run.write(async |op| roles::returned(&op, role).await).await?;
        }
        Ok(())
    }

    /// One that the service user has anyway is not recorded, and so stays.
    async fn borrow_role(&self, name: &str) -> Result<()> {
        let (cloud, project_id) = (self.run.jobs.cloud(), self.row.project_id.clone());
        let role_id = cloud.role_id(name).await?;
        let role_id = role_id.ok_or_else(|| blocked(format!("Keystone has no role {name}")))?;
        let role = &BorrowedRole { project_id, role_id };
        if !cloud.has_role(&role.project_id, &role.role_id).await? {
            self.run.write(async |op| roles::borrow(&op, role).await).await?;
            cloud.take_role(&role.project_id, &role.role_id).await?;
        }
        Ok(())
    }
}
