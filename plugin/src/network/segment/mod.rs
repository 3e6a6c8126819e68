//! Segments, which only admins see.
//!
//! An admin *declares* those of a routed network, each in one pod. Those of a network that L2
//! gateways join are *registered* by trefoil, one for each pod's copy, and are read-only.

mod declared;
mod inventory;
mod registered;

pub(crate) use declared::declare;
pub use declared::qualify;
pub use inventory::{Inventory, ResourceProvider};
pub(crate) use registered::{drop_segment, register_segment};
use sea_orm::{ColumnTrait, EntityTrait, QueryFilter, QuerySelect};
use trefoil_store::Db;
use trefoil_store::table::Segment as SegmentRow;
use trefoil_store::table::segment::{Column, Entity};
use trefoil_store::value::{NetworkId, PodId};

use super::driver::Provider;
use super::subnet;
use super::view::{Network, Segment};
use crate::resource::assign;
use crate::{Editable, Error, Managed, Operation, Result};

#[derive(Clone, Debug)]
pub struct NewSegment {
    pub network_id: NetworkId,
    /// Its physical network is `<physical network>#<pod>`.
    pub provider: Provider,
    pub attributes: SegmentChange,
}

#[derive(Clone, Debug, Default)]
pub struct SegmentChange {
    pub name: Option<Option<String>>,
    pub description: Option<String>,
}

impl Managed for Segment {
    type New = NewSegment;

    async fn insert(op: &Operation, new: &NewSegment) -> Result<SegmentRow> {
        op.caller.require_admin("create a segment")?;
        let mut network = op.lock::<Network>(new.network_id).await?;
        declared::make_routed(op, &mut network).await?;
        let row = declare(op, &network, &new.provider, &new.attributes).await?;
        subnet::revise_network(op, network).await?;
        Ok(row)
    }

    async fn remove(op: &Operation, row: SegmentRow) -> Result<()> {
        refuse_if_registered(&row)?;
        declared::withdraw(op, row).await
    }
}

impl Editable for Segment {
    type Change = SegmentChange;

    async fn edit(
        op: &Operation,
        mut row: SegmentRow,
        change: &SegmentChange,
    ) -> Result<SegmentRow> {
        refuse_if_registered(&row)?;
        assign(&mut row.name, &change.name);
        assign(&mut row.description, &change.description);
        op.tx.save(row.clone()).await?;
        Ok(row)
    }
}

/// The networks that have declared segments in a pod.
pub async fn routed_networks(db: &Db, pod: PodId) -> Result<Vec<NetworkId>> {
    let declared = Entity::find().filter(Column::PodId.eq(pod)).filter(Column::Declared.eq(true));
    Ok(declared.select_only().column(Column::NetworkId).distinct().into_tuple().all(db).await?)
}

fn refuse_if_registered(SegmentRow { id, declared, .. }: &SegmentRow) -> Result<()> {
    let message = format!(
        "Segment {id} is one pod's part of a stretched network. It comes and goes with that \
         pod's ports, and cannot be changed."
    );
    if *declared { Ok(()) } else { Err(Error::conflict("SegmentIsRegistered", message)) }
}
