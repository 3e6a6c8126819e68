//! Segments: each pod's part of a network that L2 gateways join. Only admins see them.

use sea_orm::{ColumnTrait, Condition, EntityTrait, QueryFilter};
use trefoil_store::Db;
use trefoil_store::table::segment::{Column, Entity};
use trefoil_store::table::{NetworkRow, Segment as SegmentRow};
use trefoil_store::value::{NetworkId, PodId, SegmentId};
use uuid::Uuid;

use crate::listing::nothing;
use crate::network::Provider;
use crate::resource::assign;
use crate::{Caller, Editable, Operation, Record, Resource, Result, copy};

#[derive(Clone, Debug)]
pub struct Segment {
    pub row: SegmentRow,
}

#[derive(Clone, Debug, Default)]
pub struct SegmentChange {
    pub name: Option<Option<String>>,
    pub description: Option<String>,
}

impl Resource for Segment {
    type Id = SegmentId;
    type Entity = Entity;

    const NAME: &str = "Segment";
    const NOT_FOUND: &str = "SegmentNotFound";
    const HAS_TAGS: bool = false;
    const COLUMNS: &[&str] = &["network_id", "network_type", "physical_network", "segmentation_id"];

    fn visible_to(_: &Caller) -> Condition {
        nothing()
    }

    async fn load(_: &Db, _: &Caller, rows: Vec<SegmentRow>) -> Result<Vec<Self>> {
        Ok(rows.into_iter().map(|row| Self { row }).collect())
    }

    fn guard(row: &SegmentRow) -> Uuid {
        row.network_id.into()
    }
}

impl Editable for Segment {
    type Change = SegmentChange;

    async fn edit(
        op: &Operation,
        mut row: SegmentRow,
        change: &SegmentChange,
    ) -> Result<SegmentRow> {
        assign(&mut row.name, &change.name);
        assign(&mut row.description, &change.description);
        op.tx.save(row.clone()).await?;
        Ok(row)
    }
}

impl Operation {
    /// Records what a pod has made its copy of. The network must be locked.
    pub(crate) async fn register_segment(
        &self,
        network: &NetworkRow,
        pod_id: PodId,
        bottom: &Provider,
    ) -> Result<()> {
        let physnet = bottom.physical_network.as_deref().unwrap_or_default();
        let seen = SegmentRow {
            id: SegmentId::random(),
            network_id: network.id,
            pod_id,
            name: None,
            network_type: bottom.network_type.clone().unwrap_or_default(),
            physical_network: format!("{physnet}#{pod_id}"),
            segmentation_id: bottom.segmentation_id.map(i64::from),
            description: String::new(),
            revision: 0,
            created_at: self.tx.now(),
            updated_at: self.tx.now(),
        };
        let Some(known) = find(self.db(), network.id, pod_id).await? else {
            self.tx.insert(seen).await?;
            return copy::refresh_gateways(&self.tx, network.id, &network.project_id).await;
        };
        let SegmentRow { network_type, physical_network, segmentation_id, .. } = seen;
        let mut row =
            SegmentRow { network_type, physical_network, segmentation_id, ..known.clone() };
        if row != known {
            row.touch(self.tx.now());
            self.tx.save(row).await?;
        }
        Ok(())
    }

    /// Takes a pod out of a network, which must be locked.
    pub(crate) async fn drop_segment(
        &self,
        network: NetworkId,
        pod: PodId,
        project_id: &str,
    ) -> Result<()> {
        if let Some(row) = find(self.db(), network, pod).await? {
            // While the segment is still there, so that its own gateway is told too.
            copy::refresh_gateways(&self.tx, network, project_id).await?;
            self.tx.delete(row).await?;
        }
        Ok(())
    }
}

pub(crate) async fn pods(db: &Db, network: NetworkId) -> Result<Vec<PodId>> {
    let rows = Entity::find().filter(Column::NetworkId.eq(network)).all(db).await?;
    Ok(rows.into_iter().map(|row| row.pod_id).collect())
}

async fn find(db: &Db, network: NetworkId, pod: PodId) -> Result<Option<SegmentRow>> {
    let of_network = Entity::find().filter(Column::NetworkId.eq(network));
    Ok(of_network.filter(Column::PodId.eq(pod)).one(db).await?)
}
