//! Trunks. Their ports have been taken in before.

use trefoil_store::table::{PortRow, TrunkRow};
use trefoil_store::value::TrunkId;

use super::{Intake, Taken, follow, locked};
use crate::adoption::estate::{Part, Subport, Trunk};
use crate::network::port::subports;
use crate::network::{trunk, view};
use crate::{Error, Result, ledger};

impl Taken for Trunk {
    async fn insert(&self, intake: &Intake<'_>) -> Result<Self> {
        let (op, standard) = (intake.op, &self.standard);
        let parent = op.lock::<view::Port>(intake.top(self.port_id)).await?;
        if let Some(rival) = parent.trunk_id {
            let message = format!("Trunk {} has a port of the top's trunk {rival}.", self.id());
            return Err(Error::conflict("ParentPortInUse", message));
        }
        let row = TrunkRow {
            id: standard.id.into(),
            project_id: standard.project_id.clone(),
            name: standard.name.clone(),
            port_id: parent.id,
            admin_state_up: self.admin_state_up,
            status: self.status.clone(),
            description: standard.description.clone(),
            revision: standard.revision_number,
            created_at: standard.created_at.into(),
            updated_at: standard.updated_at.into(),
        };
        op.tx.save(PortRow { trunk_id: Some(row.id), ..parent }).await?;
        op.tx.insert(row).await?;
        for subport in &self.sub_ports {
            subport.join(intake, self.id().into()).await?;
        }
        Ok(self.clone())
    }

    async fn merge(&self, old: &Self, intake: &Intake<'_>) -> Result<()> {
        let op = intake.op;
        let Some(before) = locked::<view::Trunk>(op, self.id().into()).await? else {
            return Ok(());
        };
        let mut row = before.clone();
        follow(&mut row.name, &old.standard.name, &self.standard.name);
        follow(&mut row.admin_state_up, &old.admin_state_up, &self.admin_state_up);
        intake.label(&mut row.description, &old.standard, &self.standard).await?;
        for gone in old.sub_ports.difference(&self.sub_ports) {
            let copies =
                ledger::by_bottom_ids(op.db(), intake.pod(), &[gone.port_id.to_string()]).await?;
            for id in copies.iter().filter_map(|it| it.top_id.parse().ok()) {
                let port = locked::<view::Port>(op, id).await?;
                if let Some(port) = port.filter(|it| it.trunk_id == Some(row.id)) {
                    trunk::detach(op, &port).await?;
                }
            }
        }
        for new in self.sub_ports.difference(&old.sub_ports) {
            new.join(intake, row.id).await?;
        }
        intake.save(&mut row, &before).await?;
        if old.sub_ports != self.sub_ports
            && let Some(pod) = op.lock::<view::Port>(row.port_id).await?.pod_id
        {
            subports::enter(op, row.id, pod).await?;
        }
        Ok(())
    }
}

impl Subport {
    /// Unless the top has deleted the port, or has another use for it.
    async fn join(&self, intake: &Intake<'_>, trunk: TrunkId) -> Result<()> {
        let port = locked::<view::Port>(intake.op, intake.top(self.port_id)).await?;
        let Some(port) = port.filter(|it| it.own_trunk().is_none() && it.boot_id.is_none()) else {
            return Ok(());
        };
        // The pod may have handed it from one trunk to another.
        let joined = trunk::as_subport(port, trunk, self.segmentation_id);
        Ok(intake.op.tx.save(joined).await?)
    }
}
