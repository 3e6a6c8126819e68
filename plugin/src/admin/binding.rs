//! An operator's say in which pods projects are bound to.

use sea_orm::{ColumnTrait, EntityTrait, QueryFilter, QueryOrder, QueryTrait};
use trefoil_admin::BindingKey;
use trefoil_store::Db;
use trefoil_store::table::scheduling::Binding;
use trefoil_store::table::scheduling::binding::{Column, Entity};
use trefoil_store::value::Text;
use uuid::Uuid;

use super::{Admin, missing, pod, unprocessable};
use crate::pod::scheduling;
use crate::{Error, Result};

impl Admin {
    pub async fn bindings(&self, filter: &BindingKey) -> Result<Vec<Binding>> {
        matching(self.db(), filter.tenant_id.as_deref(), filter.pod_id.as_deref()).await
    }

    pub async fn binding(&self, id: Uuid) -> Result<Binding> {
        find(self.db(), id).await
    }

    /// Replaces the project's binding in each of the pod's zones, among the pods with its affinity tag.
    pub async fn bind(&self, new: &BindingKey) -> Result<Binding> {
        let fields = new.tenant_id.as_deref().zip(new.pod_id.as_deref());
        let (project_id, pod_id) = fields
            .filter(|(project_id, pod_id)| !project_id.is_empty() && !pod_id.is_empty())
            .ok_or_else(|| unprocessable("Tenant_id and pod_id can not be empty".into()))?;
        self.write(|op| async move {
            let pod = pod::hosting(op.db(), pod_id, unprocessable).await?;
            let earlier = matching(op.db(), Some(project_id), Some(&pod.id.to_string())).await?;
            if earlier.iter().any(|binding| binding.active && binding.zones.is_none()) {
                return Err(Error::conflict("BindingExists", "Pod binding already exists"));
            }
            Ok(scheduling::bind(&op.tx, project_id, &pod, None).await?)
        })
        .await
    }

    pub async fn unbind(&self, id: Uuid) -> Result<()> {
        self.write(|op| async move { Ok(op.tx.delete(find(op.db(), id).await?).await?) }).await
    }
}

async fn find(db: &Db, id: Uuid) -> Result<Binding> {
    Entity::find_by_id(Text(id)).one(db).await?.ok_or_else(|| missing("Pod binding", id))
}

async fn matching(db: &Db, project: Option<&str>, pod: Option<&str>) -> Result<Vec<Binding>> {
    let bindings = Entity::find()
        .apply_if(project, |all, project| all.filter(Column::ProjectId.eq(project)))
        .apply_if(pod, |all, pod| all.filter(Column::PodId.eq(pod)));
    Ok(bindings.order_by_asc(Column::CreatedAt).order_by_asc(Column::Id).all(db).await?)
}
