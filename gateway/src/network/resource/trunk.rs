use axum::routing::{get, put};
use axum::{Json, Router};
use serde_json::{Map, Value, json};
use trefoil_plugin::Caller;
use trefoil_plugin::network::trunk::{NewTrunk, SubportRequest, TrunkChange};
use trefoil_plugin::network::view::{Subport, Trunk};
use trefoil_store::value::{PortId, TrunkId};

use crate::App;
use crate::error::neutron::Result;
use crate::network::wire::collection::member;
use crate::network::wire::convert::*;
use crate::network::wire::view::{merged, project, standard};
use crate::network::wire::{Attributes, Call, Created, Shown, Updated};

const SUBPORT_KEYS: [&str; 3] = ["port_id", "segmentation_type", "segmentation_id"];

impl Shown for Trunk {
    const PATH: &str = "trunks";
    const ENVELOPE: &str = "trunk";
    const FIXED: &[&str] = &["port_id", "status", "sub_ports"];

    fn view(&self, _: &Caller) -> Value {
        let row = &self.row;
        let own = json!({
            "name": row.name,
            "port_id": row.port_id,
            "admin_state_up": row.admin_state_up,
            "status": row.status,
            "sub_ports": self.subports.iter().map(subport_view).collect::<Value>(),
            "tags": self.tags,
        });
        merged([own, standard!(row), project(&row.project_id)])
    }
}

fn subport_view(it: &Subport) -> Value {
    json!({"port_id": it.port_id, "segmentation_type": "vlan", "segmentation_id": it.vlan})
}

/// What a parent port shows of its trunk.
pub(super) fn details(id: TrunkId, subports: &[Subport]) -> Value {
    let with_mac = |it| merged([subport_view(it), json!({"mac_address": it.mac_address})]);
    json!({"trunk_id": id, "sub_ports": subports.iter().map(with_mac).collect::<Value>()})
}

impl Created for Trunk {
    fn read_new(body: &mut Attributes) -> Result<NewTrunk> {
        let add = body.or_default("sub_ports", list(subport))?;
        Ok(NewTrunk {
            project_id: body.project()?,
            port_id: body.require("port_id", id)?,
            attributes: TrunkChange { add, ..Self::read_change(body)? },
        })
    }

    async fn complete_new(call: &Call, _: &mut NewTrunk) -> Result<()> {
        call.await_extensions().await
    }
}

impl Updated for Trunk {
    fn read_change(body: &mut Attributes) -> Result<TrunkChange> {
        Ok(TrunkChange {
            name: body.get("name", text)?,
            description: body.get("description", text)?,
            admin_state_up: body.get("admin_state_up", boolean)?,
            ..TrunkChange::default()
        })
    }
}

pub(super) fn actions() -> Router<App> {
    let action = |name| format!("{}/{name}", member::<Trunk>());
    Router::new()
        .route(&action("get_subports"), get(get_subports))
        .route(&action("add_subports"), put(add_subports))
        .route(&action("remove_subports"), put(remove_subports))
}

async fn get_subports(mut call: Call) -> Result<Json<Value>> {
    call.authorize::<Trunk>(&["get_subports"], Map::new()).await?;
    let trunk = call.app.plugin.show::<Trunk>(&call.caller, call.id::<Trunk>()?).await?;
    Ok(Json(json!({"sub_ports": trunk.subports.iter().map(subport_view).collect::<Value>()})))
}

async fn add_subports(call: Call) -> Result<Json<Value>> {
    let add = named(&call, list(subport))?;
    act(call, "add_subports", TrunkChange { add, ..TrunkChange::default() }).await
}

async fn remove_subports(call: Call) -> Result<Json<Value>> {
    let remove = named(&call, set(port_of))?;
    act(call, "remove_subports", TrunkChange { remove, ..TrunkChange::default() }).await
}

fn named<T>(call: &Call, read: impl Fn(&Value) -> Read<T>) -> Result<T> {
    let mut body = Attributes::of(&call.json()?, "body")?;
    let subports =
        body.require("sub_ports", |it| read(it).map_err(|why| why.of_type("InvalidInput")))?;
    body.finish(|_| None).map(|()| subports)
}

/// The answer has no envelope.
async fn act(mut call: Call, rule: &str, change: TrunkChange) -> Result<Json<Value>> {
    call.authorize::<Trunk>(&[rule], Map::new()).await?;
    let trunk = Trunk::apply(&call, call.id::<Trunk>()?, &change, call.revision()?).await?;
    Ok(Json(trunk.view(&call.caller)))
}

fn port_of(value: &Value) -> Read<PortId> {
    let [port, ..] = partial_record(value, SUBPORT_KEYS)?;
    id(port.ok_or_else(|| Refusal::new("A subport needs a port_id"))?)
}

fn subport(value: &Value) -> Read<SubportRequest> {
    let (port_id, [_, kind, number]) = (port_of(value)?, partial_record(value, SUBPORT_KEYS)?);
    let vlan = match (kind.and_then(Value::as_str), number.map(integer)) {
        (Some("inherit"), _) => None,
        (Some("vlan"), Some(Ok(vlan @ 1..=4094))) => Some(vlan),
        _ => {
            let why = "A subport needs the segmentation_type inherit, or vlan with a segmentation_id from 1 to 4094";
            return Err(Refusal::new(why).of_type("InvalidInput"));
        }
    };
    Ok(SubportRequest { port_id, vlan })
}
