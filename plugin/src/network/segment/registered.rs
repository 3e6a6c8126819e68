//! Each pod's part of a network that L2 gateways join.

use sea_orm::{ColumnTrait, QueryFilter};
use trefoil_store::Db;
use trefoil_store::table::segment::Column;
use trefoil_store::table::{NetworkRow, Segment as SegmentRow};
use trefoil_store::value::{NetworkId, PodId, SegmentId};

use crate::network::driver::Provider;
use crate::network::{lookup, refresh};
use crate::{Operation, Record, Result};

/// Records what a pod has made its copy of. The network must be locked.
pub(crate) async fn register_segment(
    op: &Operation,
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
        created_at: op.tx.now(),
        updated_at: op.tx.now(),
    };
    let Some(known) = find(op.db(), network.id, pod_id).await? else {
        op.tx.insert(seen).await?;
        return refresh::gateways(&op.tx, network.id, &network.project_id).await;
    };
    let SegmentRow { network_type, physical_network, segmentation_id, .. } = seen;
    let mut row = SegmentRow { network_type, physical_network, segmentation_id, ..known.clone() };
    if row != known {
        row.touch(op.tx.now());
        op.tx.save(row).await?;
        // A switch must let go of the former VLAN, which the pod may now give to anybody.
        refresh::gateways(&op.tx, network.id, &network.project_id).await?;
    }
    Ok(())
}

/// Takes a pod out of a network, which must be locked.
pub(crate) async fn drop_segment(
    op: &Operation,
    network: NetworkId,
    pod: PodId,
    project_id: &str,
) -> Result<()> {
    if let Some(row) = find(op.db(), network, pod).await? {
        // While the segment is still there, so that its own gateway is told too.
        refresh::gateways(&op.tx, network, project_id).await?;
        op.tx.delete(row).await?;
    }
    Ok(())
}

async fn find(db: &Db, network: NetworkId, pod: PodId) -> Result<Option<SegmentRow>> {
    Ok(lookup::registered_segments(network).filter(Column::PodId.eq(pod)).one(db).await?)
}
