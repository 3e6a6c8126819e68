//! Segments, which only admins see.
//!
//! An admin *declares* those of a routed network, each in one pod. Those of a network that L2
//! gateways join are *registered* by trefoil, one for each pod's copy, and are read-only.

mod declared;
mod inventory;
mod plan;
mod registered;
mod supply;

use sea_orm::{
    ColumnTrait, Condition, EntityTrait, QueryFilter, QueryOrder, QuerySelect, QueryTrait,
};
use trefoil_store::Db;
use trefoil_store::table::segment::{Column, Entity};
use trefoil_store::table::{Segment as SegmentRow, SegmentHost, SubnetRow, segment_host, subnet};
use trefoil_store::value::{NetworkId, PodId, SegmentId};
use uuid::Uuid;

pub(crate) use declared::{declare, in_pod, obstacle, of_network};
pub use declared::{physnet, qualify};
pub use inventory::{Inventory, ResourceProvider};
pub(crate) use plan::{Choice, HostLimits, Options};
pub(crate) use registered::pods;
pub(crate) use supply::{Supply, open_claims, supplies};

use crate::listing::{grouped, nothing};
use crate::network::{Network, Provider};
use crate::resource::assign;
use crate::{Caller, Editable, Error, Managed, Operation, Resource, Result};

#[derive(Clone, Debug)]
pub struct Segment {
    pub row: SegmentRow,
    /// By name. Empty unless the segment is declared.
    pub hosts: Vec<SegmentHost>,
    /// What keeps it from serving its ports, in words for the operator.
    pub warnings: Vec<&'static str>,
}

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

impl Resource for Segment {
    type Id = SegmentId;
    type Entity = Entity;

    const NAME: &str = "Segment";
    const NOT_FOUND: &str = "SegmentNotFound";
    const HAS_TAGS: bool = false;
    const COLUMNS: &[&str] = &["network_id", "network_type", "physical_network", "segmentation_id"];

    fn visible_to(_: &Db, _: &Caller) -> Condition {
        nothing()
    }

    fn filter(_: &Caller, name: &str, values: &[String]) -> Result<Option<Condition>> {
        let reached = segment_host::Entity::find()
            .filter(segment_host::Column::Host.is_in(values))
            .select_only()
            .column(segment_host::Column::SegmentId);
        let reached = Condition::all().add(Column::Id.in_subquery(reached.into_query()));
        Ok((name == "host").then_some(reached))
    }

    async fn load(db: &Db, _: &Caller, rows: Vec<SegmentRow>) -> Result<Vec<Self>> {
        let ids: Vec<_> = rows.iter().filter(|row| row.declared).map(|row| row.id).collect();
        let hosts = segment_host::Entity::find().order_by_asc(segment_host::Column::Host);
        let mut hosts =
            grouped(db, hosts, segment_host::Column::SegmentId, &ids, |row| row.segment_id).await?;
        let (all, keys) = (subnet::Entity::find(), Vec::from_iter(ids.into_iter().map(Some)));
        let mut subnets =
            grouped(db, all, subnet::Column::SegmentId, &keys, |row| row.segment_id).await?;
        let complete = |row: SegmentRow| {
            let hosts: Vec<_> = hosts.take(row.id).collect();
            let subnets = subnets.take(Some(row.id));
            let warnings =
                if row.declared { warnings(&hosts, subnets.as_slice()) } else { Vec::new() };
            Self { row, hosts, warnings }
        };
        Ok(rows.into_iter().map(complete).collect())
    }

    fn guard(row: &SegmentRow) -> Uuid {
        row.network_id.into()
    }
}

impl Managed for Segment {
    type New = NewSegment;

    async fn insert(op: &Operation, new: &NewSegment) -> Result<SegmentRow> {
        op.caller.require_admin("create a segment")?;
        let mut network = op.lock::<Network>(new.network_id).await?;
        declared::make_routed(op, &mut network).await?;
        let row = declare(op, &network, &new.provider, &new.attributes).await?;
        op.revise_network(network).await?;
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

pub(crate) fn warnings(hosts: &[SegmentHost], subnets: &[SubnetRow]) -> Vec<&'static str> {
    let lacks_dhcp = subnets.iter().any(|subnet| subnet.enable_dhcp)
        && !hosts.iter().any(|host| host.serves_dhcp);
    let lacks_servers = !hosts.is_empty() && !hosts.iter().any(|host| host.runs_servers);
    let warnings = [
        (hosts.is_empty(), "No host reaches the segment."),
        (lacks_servers, "No compute host reaches the segment."),
        (lacks_dhcp, "No DHCP service reaches the segment."),
    ];
    warnings.into_iter().filter_map(|(holds, warning)| holds.then_some(warning)).collect()
}
