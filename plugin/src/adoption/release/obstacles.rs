//! What stops a release.

use sea_orm::sea_query::ExprTrait;
use sea_orm::{ColumnTrait, EntityTrait, QueryFilter, QuerySelect, QueryTrait};
use trefoil_admin::Hindrance;
use trefoil_store::Db;
use trefoil_store::table::compute::server_group;
use trefoil_store::table::{
    Adoption, address_scope, copy, membership, network, port, rule, security_group, subnet,
    subnet_pool,
};
use trefoil_store::value::{Origin, PortRole, ResourceType};

use crate::Result;
use crate::ledger::{self};
use crate::network::lookup;
use crate::pod::zone;

use ResourceType as Kind;

use super::{networks, owned, ports, sharing, vacated};

/// So many of each kind of obstacle are named.
const EXAMPLES: u64 = 20;

/// What keeps the project from being whole in its pod alone.
pub async fn obstacles(db: &Db, adoption: &Adoption) -> Result<Vec<Hindrance>> {
    let (project, pod, mut found) = (&*adoption.project_id, adoption.pod_id, Vec::new());
    for other in vacated::others(db, adoption).await? {
        if let Some(held) = vacated::holding(db, &other).await? {
            let region = zone::pod(db, other.pod_id).await?.region_name;
            let (kind, id) = (held.resource_type, held.top_id);
            let problem = format!("is adopted from {region} too, where it has {kind} {id}");
            let remedy = "Only a project that is in one pod can be released. Empty one of the two.";
            return Ok(vec![Hindrance::new(format!("project {project}"), problem, remedy)]);
        }
    }
    let mut note = |kind: &str, ids: Vec<String>, problem: &str, remedy: &str| {
        found.extend(ids.iter().map(|id| Hindrance::new(format!("{kind} {id}"), problem, remedy)));
    };
    macro_rules! ids {
        ($select:expr) => {
            $select.limit(EXAMPLES).into_tuple().all(db).await?
        };
    }
    let (elsewhere, delete) = ("is in another pod", "Delete it.");
    let own = copy::Entity::find().filter(copy::Column::ProjectId.eq(project));
    let own = own.filter(copy::Column::BottomId.is_not_null()).filter(copy::Column::PodId.ne(pod));
    for kind in [Kind::Server, Kind::Volume, Kind::Snapshot, Kind::Backup, Kind::VolumeGroup] {
        let made = own.clone().filter(copy::Column::ResourceType.eq(kind));
        let made = made.filter(copy::Column::Origin.eq(Origin::Made));
        note(
            kind.as_str(),
            ids!(made.select_only().column(copy::Column::BottomId)),
            elsewhere,
            delete,
        );
    }
    let away = owned!(port, project).filter(port::Column::PodId.ne(pod));
    let away = away
        .filter(port::Column::BootId.is_null())
        .filter(port::Column::Role.is_in(PortRole::TENANTS));
    note("port", ids!(away), elsewhere, "Unbind or delete it.");

    let others =
        port::Entity::find().select_only().column(port::Column::Id).filter(ports(project).not());
    let others = others.filter(port::Column::Role.ne(PortRole::Leg));
    let guests = others.clone().filter(port::Column::NetworkId.in_subquery(networks(project)));
    let first = "Release the project that owns it first, or delete it.";
    note("port", ids!(guests), "is another project's, on one of this project's networks", first);
    let members = membership::Entity::find().select_only().column(membership::Column::PortId);
    let groups = || owned!(security_group, project).into_query();
    let members = members.filter(membership::Column::SecurityGroupId.in_subquery(groups()));
    let members = others.filter(port::Column::Id.in_subquery(members.into_query()));
    note("port", ids!(members), "is another project's, in one of this project's groups", first);
    let naming = rule::Entity::find().select_only().column(rule::Column::Id);
    let naming = naming.filter(rule::Column::RemoteGroupId.in_subquery(groups()));
    let naming = naming.filter(rule::Column::SecurityGroupId.not_in_subquery(groups()));
    note(
        "security_group_rule",
        ids!(naming),
        "is another project's, and names one of this project's groups",
        first,
    );
    let carved = subnet::Entity::find().select_only().column(subnet::Column::Id);
    let carved = carved.filter(
        subnet::Column::SubnetpoolId.in_subquery(owned!(subnet_pool, project).into_query()),
    );
    let carved = carved.filter(subnet::Column::NetworkId.not_in_subquery(networks(project)));
    note("subnet", ids!(carved), "is another project's, from one of this project's pools", first);
    let scoped = owned!(subnet_pool, project);
    let scoped = scoped.filter(subnet_pool::Column::AddressScopeId.is_not_null());
    let problem = "is in an address scope, which only the top has";
    note("subnetpool", ids!(scoped), problem, "Take it out of the scope.");
    note("address_scope", ids!(owned!(address_scope, project)), "is only at the top", delete);

    for (kind, ids, problem, remedy) in sharing::ties(db, adoption, EXAMPLES).await? {
        note(kind, ids, problem, remedy);
    }
    let used =
        port::Entity::find().select_only().column(port::Column::NetworkId).filter(ports(project));
    let foreign =
        network::Entity::find().filter(network::Column::Id.in_subquery(used.into_query()));
    for network in
        foreign.filter(network::Column::Id.not_in_subquery(networks(project))).all(db).await?
    {
        let copies = ledger::all(db, Kind::Network, network.id).await?;
        if !matches!(&copies[..], [only] if only.pod_id == pod && only.origin != Origin::Made) {
            let problem = "is used by the project, and gets its addresses from the top";
            note(
                "network",
                vec![network.id.to_string()],
                problem,
                "Wait until it has left the other pods, or take the project's ports, gateways and \
                 floating IPs off it.",
            );
        }
    }
    let own = network::Entity::find().filter(network::Column::Id.in_subquery(networks(project)));
    let row = zone::pod(db, pod).await?;
    for network in own.all(db).await? {
        let segments = lookup::declared_segments(db, network.id).await?;
        if network.home_pod_id.is_some_and(|home| home != pod)
            || !zone::covers(&network.availability_zone_hints, &row)
            || segments.iter().any(|it| it.pod_id != pod)
        {
            note("network", vec![network.id.to_string()], "belongs in another pod", delete);
        }
    }
    let copied =
        ledger::in_pod(pod, &[Kind::ServerGroup]).select_only().column(copy::Column::TopId);
    let unused = owned!(server_group, project)
        .filter(server_group::Column::Id.not_in_subquery(copied.into_query()));
    let problem = "is not in the pod, which makes one only for the project's own users";
    note("server_group", ids!(unused), problem, "Delete it, or boot a server in it there.");
    Ok(found)
}
