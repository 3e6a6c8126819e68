//! The groups, QoS policies, trunks and port forwardings that tie a project to others.

use sea_orm::sea_query::ExprTrait;
use sea_orm::{ColumnTrait, EntityTrait, QueryFilter, QuerySelect, QueryTrait};
use trefoil_store::Db;
use trefoil_store::table::{
    Adoption, address_group, copy, floating_ip, membership, network, port, port_forwarding,
    qos_policy, rule, security_group, trunk,
};
use trefoil_store::value::Origin;

use super::{owned, ports};
use crate::Result;

/// A kind of resource, the ids of some, what is wrong with them, and the remedy.
type Tie = (&'static str, Vec<String>, &'static str, &'static str);

const OTHERS_FIRST: &str = "Release the project that owns it first, or delete it.";
const NOT_IN_THE_POD: &str =
    "is another project's, which the pod has only while the top uses it there";
const STOP_USING: &str = "Take this project's resources off it.";

/// With `most` ids for each.
pub(super) async fn ties(db: &Db, adoption: &Adoption, most: u64) -> Result<Vec<Tie>> {
    let (project, mut ties) = (&*adoption.project_id, Vec::new());
    macro_rules! column {
        ($table:ident . $column:ident, $condition:expr) => {
            $table::Entity::find().filter($condition).select_only().column($table::Column::$column)
        };
    }
    macro_rules! tie {
        ($table:ident, $condition:expr, $problem:expr, $remedy:expr) => {
            let ids = column!($table.Id, $condition).limit(most).into_tuple().all(db).await?;
            ties.push((stringify!($table), ids, $problem, $remedy));
        };
    }
    let lasting =
        copy::Column::PodId.eq(adoption.pod_id).and(copy::Column::Origin.ne(Origin::Made));
    let lasting = || column!(copy.TopId, lasting.clone()).into_query();
    macro_rules! borrowed {
        ($table:ident, $used:expr) => {
            let is_foreign = $table::Column::ProjectId
                .ne(project)
                .and($table::Column::Id.not_in_subquery(lasting()));
            tie!(
                $table,
                is_foreign.and($table::Column::Id.in_subquery($used.into_query())),
                NOT_IN_THE_POD,
                STOP_USING
            );
        };
    }
    macro_rules! qos_users {
        ($($table:ident),*) => {$(
            let is_ours = $table::Column::QosPolicyId.in_subquery(owned!(qos_policy, project).into_query());
            let problem = "is another project's, and has one of this project's QoS policies";
            tie!($table, is_ours.and($table::Column::ProjectId.ne(project)), problem, OTHERS_FIRST);
            borrowed!(qos_policy, column!($table.QosPolicyId, $table::Column::ProjectId.eq(project)));
        )*};
    }
    qos_users!(network, port, floating_ip);

    let own_ports = || column!(port.Id, ports(project)).into_query();
    let own_groups = || owned!(security_group, project).into_query();
    borrowed!(
        security_group,
        column!(membership.SecurityGroupId, membership::Column::PortId.in_subquery(own_ports()))
    );
    let own_lists = || owned!(address_group, project).into_query();
    let naming = rule::Column::RemoteAddressGroupId.in_subquery(own_lists());
    let problem = "is another project's, and names one of this project's address groups";
    tie!(
        rule,
        naming.and(rule::Column::SecurityGroupId.not_in_subquery(own_groups())),
        problem,
        OTHERS_FIRST
    );

    let across = "joins this project to another";
    let trunks_of =
        |which| column!(port.TrunkId, port::Column::TrunkId.is_not_null().and(which)).into_query();
    let is_own = trunk::Column::ProjectId.eq(project);
    let has_ours = trunk::Column::Id.in_subquery(trunks_of(ports(project)));
    let has_theirs = trunk::Column::Id.in_subquery(trunks_of(ports(project).not()));
    tie!(
        trunk,
        is_own.clone().and(has_theirs).or(is_own.not().and(has_ours)),
        across,
        "Delete it."
    );
    let is_own = port_forwarding::Column::FloatingIpId
        .in_subquery(owned!(floating_ip, project).into_query());
    let to_ours = port_forwarding::Column::PortId.in_subquery(own_ports());
    tie!(port_forwarding, is_own.not().and(to_ours), across, "Delete it.");
    Ok(ties)
}
