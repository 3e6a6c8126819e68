//! The extensions of Neutron that only some pods have. The top offers what any of them does.

use std::collections::BTreeSet;

use sea_orm::sea_query::Expr;
use sea_orm::{ColumnTrait, EntityTrait, QueryFilter};
use trefoil_store::Db;
use trefoil_store::job::Job;
use trefoil_store::table::{Pod, pod};
use trefoil_store::value::{Extension, JobKind, Json, PodId};

use super::scheduling::Constraint;
use super::zone;
use crate::{Error, Operation, Result};

/// What a resource asks of the pod that is to have it.
#[derive(Clone, Debug)]
pub(crate) struct Need {
    extension: Extension,
    /// Such as "port X has a QoS policy".
    cause: String,
    /// The pod that it was adopted from, where it goes on as before in any case.
    home: Option<PodId>,
}

impl Need {
    pub(crate) fn new(extension: Extension, cause: impl Into<String>) -> Self {
        Self { extension, cause: cause.into(), home: None }
    }

    pub(crate) fn except_in(self, home: Option<PodId>) -> Self {
        Self { home, ..self }
    }

    fn is_met_by(&self, pod: &Pod) -> bool {
        pod.offers(self.extension) || self.home == Some(pod.id)
    }

    /// In words for tenants.
    pub(crate) fn unmet_by(&self, pod: &Pod) -> Option<String> {
        (!self.is_met_by(pod)).then(|| self.reason())
    }

    pub(crate) fn constraint(&self, pods: &[Pod]) -> Constraint {
        let able = pods.iter().filter(|pod| self.is_met_by(pod));
        Constraint::only(able.map(|pod| pod.id), self.reason())
    }

    pub(crate) async fn require_of(&self, db: &Db, pod: PodId) -> Result<()> {
        let pod = zone::pod(db, pod).await?;
        let Some(why) = self.unmet_by(&pod) else { return Ok(()) };
        let message = format!("In zone {}, {why}.", zone::label(&pod));
        Err(Error::conflict("ExtensionNotAvailable", message))
    }

    fn reason(&self) -> String {
        format!("{}, and the pod lacks Neutron's extension {}", self.cause, self.extension)
    }
}

pub fn job(pod: PodId) -> Job {
    Job::new(JobKind::Extensions, pod, pod)
}

pub async fn offered(db: &Db) -> Result<BTreeSet<Extension>> {
    let pods = zone::hosting_pods(db).await?.into_iter();
    Ok(pods.filter_map(|pod| pod.extensions).flat_map(|own| own.0).collect())
}

/// Refuses what no pod could ever have.
pub(crate) async fn require_of_any(db: &Db, extension: Extension) -> Result<()> {
    if offered(db).await?.contains(&extension) {
        return Ok(());
    }
    let message = format!("No zone has Neutron's extension {extension}.");
    Err(Error::invalid("ExtensionNotAvailable", message))
}

/// Unless the pod has come to stand for another region since it was asked.
pub async fn record(op: &Operation, pod: &Pod, seen: &BTreeSet<Extension>) -> Result<()> {
    pod::Entity::update_many()
        .col_expr(pod::Column::Extensions, Expr::value(Json(seen.clone())))
        .filter(pod::Column::Id.eq(pod.id))
        .filter(pod::Column::RegionName.eq(&pod.region_name))
        .exec(op.db())
        .await?;
    Ok(())
}
