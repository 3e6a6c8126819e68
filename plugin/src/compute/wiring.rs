//! What the top knows better than a server's pod. Every show and list of servers reads it.

use std::collections::{BTreeMap, HashMap};

use sea_orm::sea_query::Expr;
use sea_orm::{
    ColumnTrait, DbErr, EntityTrait, FromQueryResult, QueryFilter, QueryResult, QuerySelect,
};
use trefoil_store::Db;
use trefoil_store::table::compute::{Server, server};
use trefoil_store::table::{FloatingIpRow, floating_ip};
use trefoil_store::value::{AddressClaim, GroupId, Json, PortId, Text};
use uuid::Uuid;

use crate::{Result, query};

pub struct Wiring {
    pub server: Server,
    /// The name of each port's network, by MAC address.
    pub networks: BTreeMap<String, String>,
    pub security_groups: BTreeMap<GroupId, String>,
    /// The groups' names, once for each port that is in the group.
    pub memberships: Vec<String>,
    /// By MAC address.
    pub floating_ips: BTreeMap<String, Vec<FloatingIpRow>>,
    /// Whether the top has yet to learn an address that the pod was left to choose.
    pub awaits_address: bool,
    /// Whether it was made in its pod, and its project has been adopted from there.
    pub is_adopted: bool,
}

struct Found {
    server: Server,
    /// Each with its MAC address, its network's name, its claim and how many floating IPs it has.
    ports: Vec<(PortId, String, String, Option<AddressClaim>, u64)>,
    groups: Vec<(GroupId, String)>,
    is_adopted: bool,
}

/// By server id, for those of `servers` that have a record.
pub async fn wiring(db: &Db, servers: Vec<Uuid>) -> Result<HashMap<Uuid, Wiring>> {
    let is_wanted = server::Column::ServerId.is_in(servers.into_iter().map(Text));
    let query = server::Entity::find().filter(is_wanted);
    let query = query.expr_as(ports(db), "own_ports").expr_as(groups(db), "own_groups");
    let query = query.expr_as(is_adopted(), "is_adopted");
    let found: Vec<Found> = query.into_model().all(db).await?;

    let ports = found.iter().flat_map(|found| &found.ports);
    let floated: Vec<_> = ports.filter(|(.., count)| *count > 0).map(|port| Some(port.0)).collect();
    let (all, column) = (floating_ip::Entity::find(), floating_ip::Column::PortId);
    let mut floating = query::grouped(db, all, column, &floated, |row| row.port_id).await?;

    let complete = |Found { server, ports, groups, is_adopted }| {
        let (mut networks, mut floating_ips) = (BTreeMap::new(), BTreeMap::new());
        let mut awaits_address = false;
        for (id, mac, network, claim, _) in ports {
            awaits_address |= claim == Some(AddressClaim::Open);
            floating_ips.insert(mac.clone(), floating.take(Some(id)).collect());
            networks.insert(mac, network);
        }
        let memberships = groups.iter().map(|(_, name)| name.clone()).collect();
        let security_groups = groups.into_iter().collect();
        let id = *server.server_id?;
        Some((
            id,
            Wiring {
                server,
                networks,
                security_groups,
                memberships,
                floating_ips,
                awaits_address,
                is_adopted,
            },
        ))
    };
    Ok(found.into_iter().filter_map(complete).collect())
}

fn is_adopted() -> Expr {
    Expr::cust(
        "boots.reservation_id IS NULL AND EXISTS (SELECT 1 FROM adoptions a \
         WHERE a.project_id = boots.project_id AND a.pod_id = boots.pod_id AND a.state <> 'blocked')",
    )
}

fn ports(db: &Db) -> Expr {
    db.rows_as_json(
        "p.id, p.mac_address, n.name, p.address_claim, \
         (SELECT COUNT(*) FROM floating_ips f WHERE f.port_id = p.id)",
        "ports p JOIN networks n ON n.id = p.network_id WHERE p.boot_id = boots.id",
    )
}

/// Another project's group, which an admin may have added, is not shown.
fn groups(db: &Db) -> Expr {
    db.rows_as_json(
        "g.id, g.name",
        "ports p JOIN memberships m ON m.port_id = p.id \
         JOIN security_groups g ON g.id = m.security_group_id AND g.project_id = p.project_id \
         WHERE p.boot_id = boots.id",
    )
}

impl FromQueryResult for Found {
    fn from_query_result(row: &QueryResult, prefix: &str) -> Result<Self, DbErr> {
        let ports: Option<Json<_>> = row.try_get(prefix, "own_ports")?;
        let groups: Option<Json<_>> = row.try_get(prefix, "own_groups")?;
        Ok(Self {
            server: Server::from_query_result(row, prefix)?,
            ports: ports.unwrap_or_default().0,
            groups: groups.unwrap_or_default().0,
            is_adopted: row.try_get(prefix, "is_adopted")?,
        })
    }
}
