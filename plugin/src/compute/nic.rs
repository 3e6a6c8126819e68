//! A server's part in the top's networks.

use std::collections::BTreeSet;
use std::time::Duration;

use sea_orm::sea_query::any;
use sea_orm::{ColumnTrait, EntityTrait, QueryFilter, QueryOrder, Select};
use trefoil_store::job::Job;
use trefoil_store::table::compute::{Change, Server};
use trefoil_store::table::{GroupRow, NetworkRow, Pod, network, port, security_group};
use trefoil_store::value::{
    AddressClaim, Grant, GroupId, IpAllocation, JobKind, NetworkId, NetworkType, PodId, PortId,
};
use trefoil_store::{Db, Written};
use uuid::Uuid;

use super::ports::{self, Socket};
use super::routed::HostLimits;
use super::{Nic, server};
use crate::network::port::PortChange;
use crate::network::view::{self, Network, Port};
use crate::network::{lookup, supply};
use crate::pod::zone;
use crate::resource::{complete, find};
use crate::{Caller, Editable, Error, Operation, Plugin, Result};

/// The project's own networks and those shared with it.
async fn usable_networks(db: &Db, project_id: &str) -> Result<Vec<NetworkRow>> {
    let is_shared = db.is_among(network::Column::Id, view::granted(project_id, &[Grant::Shared]));
    let usable =
        sea_orm::Condition::any().add(network::Column::ProjectId.eq(project_id)).add(is_shared);
    Ok(network::Entity::find().filter(usable).order_by_asc(network::Column::Id).all(db).await?)
}

/// The network of a server that names none.
pub async fn only_network(db: &Db, project_id: &str) -> Result<Option<NetworkId>> {
    match &usable_networks(db, project_id).await?[..] {
        [] => Ok(None),
        [network] => Ok(Some(network.id)),
        _ => Err(Error::conflict(
            "NetworkAmbiguous",
            "Multiple possible networks found, use a Network ID to be more specific.",
        )),
    }
}

/// Empty if `names` asks for no more than a port gets by itself.
pub(super) async fn security_groups(op: &Operation, names: &[String]) -> Result<Vec<GroupId>> {
    if names.iter().all(|name| name == "default") {
        return Ok(Vec::new());
    }
    let mut groups = BTreeSet::new();
    for name in names {
        groups.insert(security_group(op, &op.caller.project_id, name).await?.id);
    }
    Ok(groups.into_iter().collect())
}

async fn security_group(op: &Operation, project_id: &str, name: &str) -> Result<GroupRow> {
    crate::network::security_group::ensure_default_group(op, project_id).await?;
    let mut groups = usable_groups(op.db(), project_id, &[name.into()]).all(op.db()).await?;
    // Another project cannot make a name ambiguous by sharing a group.
    if groups.iter().any(|group| group.project_id == project_id) {
        groups.retain(|group| group.project_id == project_id);
    }
    match groups.pop() {
        Some(group) if groups.is_empty() => Ok(group),
        Some(_) => Err(Error::conflict(
            "NoUniqueMatch",
            format!("Several security groups are named '{name}'. Use an id."),
        )),
        None => Err(Error::not_found(
            "SecurityGroupNotFound",
            format!("Security group {name} not found."),
        )),
    }
}

/// Those with one of `names` as their name or id, of the project's own and those shared with it.
pub(super) fn usable_groups(
    db: &Db,
    project_id: &str,
    names: &[String],
) -> Select<security_group::Entity> {
    use security_group::Column;
    let is_shared = db.is_among(Column::Id, view::granted(project_id, &[Grant::Shared]));
    security_group::Entity::find()
        .filter(any![Column::ProjectId.eq(project_id), is_shared])
        .filter(any![Column::Name.is_in(names), Column::Id.is_in(names)])
}

/// Adds a group to all of a server's ports, or takes it from them.
pub async fn set_security_group(
    plugin: &Plugin,
    caller: &Caller,
    server: &Server,
    name: &str,
    is_member: bool,
) -> Result<Written<()>> {
    caller.require_owner(&server.project_id, "change a server")?;
    let change = async |op: Operation| {
        server::lock_existing(&op, server).await?;
        let group = security_group(&op, &server.project_id, name).await?.id;
        let mut is_changed = false;
        for port in ports::ports_of(op.db(), server.id).await? {
            let row = op.revise::<Port>(port.id, None).await?;
            if is_member && !row.port_security_enabled {
                let message = format!("Security groups need port security on port {}.", port.id);
                return Err(Error::invalid("SecurityGroupCannotBeApplied", message));
            }
            let mut groups = lookup::groups_of(op.db(), port.id).await?;
            if if is_member { groups.insert(group) } else { groups.remove(&group) } {
                let security_groups = Some(groups.into_iter().collect());
                Port::edit(&op, row, &PortChange { security_groups, ..PortChange::default() })
                    .await?;
                is_changed = true;
            }
        }
        if is_member || is_changed {
            return Ok(());
        }
        let message = format!("Security group {name} is not associated with the server.");
        Err(Error::not_found("SecurityGroupNotFound", message))
    };
    plugin.write(caller, change).await
}

/// The hosts that a server's addresses let it move to. `None` if they tie it to no segment.
pub async fn possible_hosts(plugin: &Plugin, server: &Server) -> Result<Option<BTreeSet<String>>> {
    let (system, mut hosts) = (Caller::system(), None::<BTreeSet<_>>);
    for row in ports::ports_of(plugin.db(), server.id).await? {
        let network = find::<Network>(plugin.db(), &system, row.network_id).await?;
        let supplies = supply::supplies(plugin.db(), &network).await?;
        if supplies.is_empty() {
            continue;
        }
        let port: Port = complete(plugin.db(), &system, row).await?;
        if let Some(supply) = supplies.into_iter().find(|it| Some(it.segment) == port.segment_id) {
            let own = supply.compute_hosts;
            hosts = Some(hosts.map(|others| &others & &own).unwrap_or(own));
        }
    }
    Ok(hosts)
}

/// The jobs that a port needs in `pod` besides its own.
#[derive(Default)]
pub struct Companions {
    /// That of its trunk, which must be there before the port is bound.
    pub trunk: Option<Job>,
    /// Those of the routers on its network.
    pub routers: Vec<Job>,
}

pub async fn companions(db: &Db, port: PortId, pod: PodId) -> Result<Companions> {
    let Some(port) = port::Entity::find_by_id(port).one(db).await? else {
        return Ok(Companions::default());
    };
    let routers = lookup::routers_on(db, port.network_id).await?.into_iter();
    Ok(Companions {
        trunk: port.own_trunk().map(|trunk| Job::new(JobKind::Trunk, trunk, pod)),
        routers: routers.map(|router| Job::new(JobKind::Router, router, pod)).collect(),
    })
}

/// Checks that a server's port on a routed network still has the address that it was promised.
pub async fn check_address(plugin: &Plugin, id: PortId, nic: Option<&Nic>) -> Result<()> {
    let system = Caller::system();
    let row = find::<Port>(plugin.db(), &system, id).await?;
    let network = find::<Network>(plugin.db(), &system, row.network_id).await?;
    if network.driver != NetworkType::Routed
        || row.ip_allocation == IpAllocation::None
        || row.address_claim == Some(AddressClaim::Open)
    {
        return Ok(());
    }
    let port: Port = complete(plugin.db(), &system, row).await?;
    if let Some(&Nic::Network { fixed_ip, .. }) = nic {
        port.check_got(fixed_ip)?;
    }
    port.check_has_address()
}

/// Gives a running server a port, which its job takes back after `term` unless the pod has it.
pub async fn attach(
    plugin: &Plugin,
    caller: &Caller,
    server: &Server,
    pod: &Pod,
    nic: Nic,
    term: Duration,
) -> Result<PortId> {
    caller.require_owner(&server.project_id, "change a server")?;
    let attach = async |op: Operation| {
        let mut server = server::lock_existing(&op, server).await?;
        let socket = Socket { boot: server.id, project_id: &server.project_id, pod, groups: &[] };
        let only = Some(server.host.clone()).filter(|host| !host.is_empty());
        let mut limits = HostLimits { only, ..HostLimits::default() };
        let port = ports::plug(&op, &[nic], socket, &mut limits, 1).await?[0];
        server::add_pending(&op, &mut server, Change::Attach(port), term);
        server::save(&op, server).await?;
        Ok(port)
    };
    Ok(plugin.write(caller, attach).await?.value)
}

/// Starts the `term` anew, just before the pod is asked. Making the port ready may have used it up.
pub async fn renew_attach(
    plugin: &Plugin,
    server: &Server,
    port: PortId,
    term: Duration,
) -> Result<()> {
    let renew = async |op: Operation| {
        let mut server = server::lock_existing(&op, server).await?;
        if ports::ports_of(op.db(), server.id).await?.iter().all(|row| row.id != port) {
            return Err(Error::expired("attachment"));
        }
        server.pending.0.retain(|pending| pending.change != Change::Attach(port));
        server::add_pending(&op, &mut server, Change::Attach(port), term);
        server::save(&op, server).await
    };
    plugin.write(&Caller::system(), renew).await.map(drop)
}

/// The pod has answered the request to attach `port`.
pub async fn end_attach(
    plugin: &Plugin,
    server: &Server,
    port: PortId,
    is_attached: bool,
) -> Result<Written<()>> {
    let end = async |op: Operation| {
        server::end_pending(&op, server, Change::Attach(port)).await?;
        match ports::ports_of(op.db(), server.id).await?.iter().find(|row| row.id == port) {
            Some(row) if !is_attached => ports::unplug(&op, row, Duration::ZERO).await?,
            _ => op.tx.enqueue(server::port_job(port, server.pod_id), &server.project_id),
        }
        Ok(())
    };
    plugin.write(&Caller::system(), end).await
}

/// Records that a free port is in fact a server's. False if there is no such server.
pub async fn reattach(op: &Operation, id: PortId, pod: &Pod, server_id: Uuid) -> Result<bool> {
    let Some(server) = server::find(op.db(), server_id).await? else { return Ok(false) };
    op.lock_project(&server.project_id).await?;
    let socket = Socket { boot: server.id, project_id: &server.project_id, pod, groups: &[] };
    ports::plug_one(op, Nic::Port(id), socket).await?;
    ports::attach(op, server.id, &server_id.to_string(), &zone::of_server(pod, &server)).await?;
    Ok(true)
}

pub async fn exists(db: &Db, id: PortId) -> Result<bool> {
    Ok(port::Entity::find_by_id(id).one(db).await?.is_some())
}
