//! Starting a project's adoption or its release, and following either.

use sea_orm::{ColumnTrait, EntityTrait, PaginatorTrait, QueryFilter, QueryOrder, QueryTrait};
use serde_json::json;
use trefoil_admin as wire;
use trefoil_store::table::adoption::{Column, Entity};
use trefoil_store::table::{Adoption, copy};
use trefoil_store::value::{AdoptionId, AdoptionState, Json, Origin, PodId};

use super::{Admin, missing};
use crate::adoption::{self, release};
use crate::{Error, Result, ledger};

impl Admin {
    pub async fn adoptions(
        &self,
        pod: Option<&str>,
        project: Option<&str>,
    ) -> Result<Vec<wire::Adoption>> {
        let all = Entity::find()
            .apply_if(pod, |all, pod| all.filter(Column::PodId.eq(pod)))
            .apply_if(project, |all, project| all.filter(Column::ProjectId.eq(project)));
        let mut shown = Vec::new();
        for row in
            all.order_by_asc(Column::CreatedAt).order_by_asc(Column::Id).all(self.db()).await?
        {
            shown.push(self.show_adoption(row).await?);
        }
        Ok(shown)
    }

    pub async fn adoption(&self, id: AdoptionId) -> Result<wire::Adoption> {
        let row = adoption::get(self.db(), id).await?.ok_or_else(|| missing("Adoption", id))?;
        self.show_adoption(row).await
    }

    /// For a project that is adopted already, takes in what has changed in the pod.
    pub async fn adopt(&self, pod_id: PodId, project_id: &str) -> Result<wire::Adoption> {
        let adopt = |op: crate::Operation| async move {
            op.lock_project(project_id).await?;
            let (id, now) = (AdoptionId::random(), op.tx.now());
            let row = match adoption::find(op.db(), pod_id, project_id).await? {
                Some(row) if row.state == AdoptionState::Releasing => {
                    let message = format!(
                        "Project {project_id} is being released. Adopt it when that has ended."
                    );
                    return Err(Error::conflict("AdoptionInProgress", message));
                }
                Some(row) if row.state == AdoptionState::Blocked => {
                    let row = Adoption { state: AdoptionState::Adopting, updated_at: now, ..row };
                    op.tx.save(row.clone()).await.map(|()| row)?
                }
                Some(row) => row,
                None => {
                    let (project_id, report) = (project_id.into(), Json(json!({})));
                    let state = AdoptionState::Adopting;
                    let row = Adoption {
                        id,
                        pod_id,
                        project_id,
                        state,
                        report,
                        created_at: now,
                        updated_at: now,
                    };
                    op.tx.insert(row.clone()).await.map(|()| row)?
                }
            };
            op.tx.enqueue(row.job(), project_id);
            Ok(row)
        };
        let row = self.write(adopt).await?;
        Ok(wire::Adoption { is_busy: true, ..shown(&row) })
    }

    /// Starts the release, unless something is in the way. An adoption that has recorded nothing
    /// just ends.
    pub async fn release(&self, id: AdoptionId) -> Result<wire::Adoption> {
        let release = |op: crate::Operation| async move {
            let find =
                async || adoption::get(op.db(), id).await?.ok_or_else(|| missing("Adoption", id));
            op.lock_project(&find().await?.project_id).await?;
            let row = find().await?;
            let mut report = wire::AdoptionReport {
                remaining: 0,
                notes: Vec::new(),
                ..adoption::report_of(&row)
            };
            if row.is_incomplete() {
                let recorded = ledger::in_neutron()
                    .filter(copy::Column::ProjectId.eq(&row.project_id))
                    .filter(copy::Column::PodId.eq(row.pod_id))
                    .filter(copy::Column::Origin.eq(Origin::Adopted));
                if row.state == AdoptionState::Adopting || recorded.count(op.db()).await? > 0 {
                    let message =
                        format!("Project {} is half adopted. Finish that first.", row.project_id);
                    return Err(Error::conflict("AdoptionInProgress", message));
                }
                op.tx.delete(row.clone()).await?;
                report.obstacles.clear();
                return Ok(wire::Adoption {
                    report,
                    state: AdoptionState::Releasing.to_string(),
                    ..shown(&row)
                });
            }
            report.obstacles = release::obstacles(op.db(), &row).await?;
            if !report.obstacles.is_empty() {
                return Ok(wire::Adoption { report, ..shown(&row) });
            }
            adoption::advance(&op, &row, AdoptionState::Releasing, &report).await?;
            op.tx.enqueue(row.job(), &row.project_id);
            Ok(wire::Adoption { is_busy: true, ..shown(&find().await?) })
        };
        self.write(release).await
    }

    async fn show_adoption(&self, row: Adoption) -> Result<wire::Adoption> {
        // The job first: once that has ended, the row has all that it found.
        let job = row.job().record(self.db()).await?;
        let row = adoption::get(self.db(), row.id).await?.unwrap_or(row);
        let is_under_way = matches!(row.state, AdoptionState::Adopting | AdoptionState::Releasing);
        let is_busy = is_under_way || job.as_ref().is_some_and(|job| job.is_outstanding());
        Ok(wire::Adoption { is_busy, error: job.and_then(|job| job.error), ..shown(&row) })
    }
}

fn shown(row: &Adoption) -> wire::Adoption {
    wire::Adoption {
        id: Some(row.id.into()),
        pod_id: row.pod_id.into(),
        project_id: row.project_id.clone(),
        state: row.state.to_string(),
        is_busy: false,
        error: None,
        report: adoption::report_of(row),
    }
}
