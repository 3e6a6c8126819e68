//! Mapping projects to those that a pod with a Keystone of its own has already.

use sea_orm::{ColumnTrait, EntityTrait, PaginatorTrait, QueryFilter, QueryOrder, QueryTrait};
use trefoil_store::table::counterpart::{Column, Entity};
use trefoil_store::table::{Counterpart, Pod, copy};
use trefoil_store::value::{CounterpartKind, CounterpartState as State, Origin};
use uuid::Uuid;

use super::pod::resync;
use super::{Admin, missing};
use crate::foreign::collection;
use crate::foreign::counterpart::{self, Key};
use crate::pod::zone;
use crate::{Error, Result, adoption};

impl Admin {
    pub async fn counterparts(
        &self,
        pod: Option<&str>,
        project: Option<&str>,
    ) -> Result<Vec<Counterpart>> {
        let all = Entity::find()
            .filter(Column::Kind.eq(CounterpartKind::Project))
            .filter(Column::Slot.ne(""))
            .apply_if(pod, |all, pod| all.filter(Column::PodId.eq(pod)))
            .apply_if(project, |all, project| all.filter(Column::TopId.eq(project)));
        Ok(all.order_by_asc(Column::PodId).order_by_asc(Column::TopId).all(self.db()).await?)
    }

    pub async fn map_project(
        &self,
        pod: &Pod,
        project_id: &str,
        foreign_id: &str,
    ) -> Result<Counterpart> {
        self.write(|op| async move {
            counterpart::lock(&op.tx, pod.id).await?;
            let (key, foreign_id) = (Key::project(pod.id, project_id), foreign_id.to_owned());
            match key.find(op.db()).await? {
                Some(same) if same.is_mapped && same.foreign_id.as_ref() == Some(&foreign_id) => {
                    return Ok(same);
                }
                // The pod has not made it, and the job deletes whatever comes of that.
                Some(unmade) if unmade.foreign_id.is_none() => {
                    counterpart::advance(&op.tx, &unmade, State::Leaving).await?;
                }
                Some(other) => {
                    let advice = match other.is_mapped {
                        true => "Unmap it first",
                        false => "Trefoil deletes it once the project has nothing in the pod",
                    };
                    return Err(in_use(format!(
                        "The project has a counterpart there already. {advice}."
                    )));
                }
                None => {}
            }
            let ids = std::slice::from_ref(&foreign_id);
            if let Some(other) = counterpart::by_foreign_ids(op.db(), pod.id, ids).await?.pop() {
                return Err(in_use(match other.is_mapped {
                    true => format!("That one stands for project {} already.", other.top_id),
                    false => "That is one of the projects that trefoil has made there.".into(),
                }));
            }
            // That lists the servers and volumes which it has.
            resync(&op.tx, pod);
            let (foreign_id, state) = (Some(foreign_id), State::Present);
            let row = Counterpart { foreign_id, state, is_mapped: true, ..key.blank(&op.tx) };
            Ok(counterpart::insert(&op.tx, row).await?)
        })
        .await
    }

    /// The pod keeps its project, and all that it had there of its own.
    pub async fn unmap_project(&self, id: Uuid) -> Result<()> {
        self.write(|op| async move {
            let row = counterpart::get(op.db(), id).await?.filter(|it| it.slot.is_some());
            let row = row.filter(|it| it.kind == CounterpartKind::Project);
            let row = row.ok_or_else(|| missing("Counterpart", id))?;
            if !row.is_mapped {
                return Err(in_use(
                    "Trefoil has made it, and deletes it once it is unused.".into(),
                ));
            }
            op.lock_project(&row.top_id).await?;
            if adoption::find(op.db(), row.pod_id, &row.top_id).await?.is_some() {
                return Err(in_use("The project is adopted. Release it first.".into()));
            }
            let copies = copy::Entity::find()
                .filter(copy::Column::PodId.eq(row.pod_id))
                .filter(copy::Column::ProjectId.eq(&row.top_id))
                .filter(copy::Column::Origin.eq(Origin::Made));
            if let made @ 1.. = copies.count(op.db()).await? {
                return Err(in_use(format!("The project still has {made} resources in the pod.")));
            }
            let leave = |it: &mut Counterpart| (it.state, it.foreign_id) = (State::Leaving, None);
            counterpart::change(&op.tx, &row, leave).await?;
            collection::forget_quotas(&op.tx, &row).await?;
            resync(&op.tx, &zone::pod(op.db(), row.pod_id).await?);
            Ok(())
        })
        .await
    }
}

fn in_use(message: String) -> Error {
    Error::conflict("CounterpartInUse", message)
}
