//! Finding the port or the server that an operator means.

use sea_orm::{ColumnTrait, EntityTrait, QueryFilter};
use trefoil_plugin::alias;
use trefoil_plugin::compute::server;
use trefoil_plugin::{Error, Result};
use trefoil_store::Db;
use trefoil_store::table::compute::{Server, server as servers};
use trefoil_store::table::{PortRow, port};
use trefoil_store::value::PortId;
use uuid::Uuid;

use crate::finding::listed;

pub(super) struct Named {
    pub(super) label: String,
    pub(super) ports: Vec<PortRow>,
}

/// An id counts before a name, which any tenant can choose.
pub(super) async fn resolve(db: &Db, text: &str) -> Result<Named> {
    if text.is_empty() {
        return Err(Error::invalid_input("the name of a port or server is empty"));
    }
    if let Ok(id) = text.parse::<Uuid>() {
        if let Some(port) = port::Entity::find_by_id(PortId::from(id)).one(db).await? {
            return of_port(port);
        }
        if let Some(server) = server::find(db, alias::current_id(db, id).await?).await? {
            return of_server(db, &server).await;
        }
    }
    let ports = port::Entity::find().filter(port::Column::Name.eq(text)).all(db).await?;
    let servers = servers::Entity::find().filter(servers::Column::Name.eq(text));
    let servers = servers.filter(servers::Column::ServerId.is_not_null()).all(db).await?;
    match (&ports[..], &servers[..]) {
        ([port], []) => of_port(port.clone()),
        ([], [server]) => of_server(db, server).await,
        ([], []) => {
            Err(Error::not_found("NotFound", format!("No port or server is called '{text}'.")))
        }
        _ => {
            let servers = servers.iter().filter_map(|it| Some(format!("server {}", it.server_id?)));
            let all = listed(servers.chain(ports.iter().map(|port| format!("port {}", port.id))));
            Err(Error::conflict("Ambiguous", format!("'{text}' names {all}. Give an id.")))
        }
    }
}

/// What to call a resource: its name, if it has one.
pub(super) fn label(kind: &str, name: &str, id: impl std::fmt::Display) -> String {
    if name.is_empty() { format!("{kind} {id}") } else { format!("{kind} {name}") }
}

fn of_port(port: PortRow) -> Result<Named> {
    if !port.is_tenants() {
        let why = format!("port {} is a {} port, not a server's", port.id, port.device_owner);
        return Err(Error::invalid_input(why));
    }
    Ok(Named { label: label("port", &port.name, port.id), ports: vec![port] })
}

async fn of_server(db: &Db, server: &Server) -> Result<Named> {
    let mut ports = port::Entity::find().filter(port::Column::BootId.eq(server.id)).all(db).await?;
    ports.sort_by_key(|port| (port.created_at, port.id));
    Ok(Named { label: format!("server {}", server.name), ports })
}
