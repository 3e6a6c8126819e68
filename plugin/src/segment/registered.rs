//! Each pod's part of a network that L2 gateways join.

use sea_orm::{ColumnTrait, EntityTrait, QueryFilter, Select};
use trefoil_store::Db;
use trefoil_store::table::segment::{Column, Entity};
use trefoil_store::table::{NetworkRow, Segment as SegmentRow};
use trefoil_store::value::{NetworkId, PodId, SegmentId};

use crate::network::Provider;
use crate::{Operation, Record, Result, copy};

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
            declared: false,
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
            // A switch must let go of the former VLAN, which the pod may now give to anybody.
            copy::refresh_gateways(&self.tx, network.id, &network.project_id).await?;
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

/// The pods whose copies of a network are to be joined.
pub(crate) async fn pods(db: &Db, network: NetworkId) -> Result<Vec<PodId>> {
    Ok(of_network(network).all(db).await?.into_iter().map(|row| row.pod_id).collect())
}

async fn find(db: &Db, network: NetworkId, pod: PodId) -> Result<Option<SegmentRow>> {
    Ok(of_network(network).filter(Column::PodId.eq(pod)).one(db).await?)
}

fn of_network(network: NetworkId) -> Select<Entity> {
    Entity::find().filter(Column::NetworkId.eq(network)).filter(Column::Declared.eq(false))
}
