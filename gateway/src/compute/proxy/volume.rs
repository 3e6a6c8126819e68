//! `/os-volumes` and `/os-snapshots`.

use axum::http::{Method, StatusCode};
use serde_json::{Map, Value, json};

use super::page;
use crate::error::Fault;
use crate::relay::{Answer, Call, Fields, Outcome};
use crate::volume;

pub(super) struct Kind {
    one: &'static str,
    many: &'static str,
    /// What a request may set, as Nova and as Cinder call it.
    settable: &'static [(&'static str, &'static str)],
    /// What is shown besides the common fields.
    own: fn(&Value) -> Value,
}

const NAME: (&str, &str) = ("display_name", "name");
const DESCRIPTION: (&str, &str) = ("display_description", "description");

pub(super) const VOLUMES: Kind = Kind {
    one: "volume",
    many: "volumes",
    settable: &[
        NAME,
        DESCRIPTION,
        ("availability_zone", "availability_zone"),
        ("metadata", "metadata"),
        ("size", "size"),
        ("snapshot_id", "snapshot_id"),
        ("volume_type", "volume_type"),
    ],
    own: |it| {
        // Nova shows only the first, and an empty one for none.
        let attachment = it["attachments"].get(0).map_or(json!({}), |first| {
            let (id, server, device) = (&it["id"], &first["server_id"], &first["device"]);
            json!({"id": id, "volumeId": id, "serverId": server, "device": device})
        });
        json!({
            "attachments": [attachment],
            "availabilityZone": it["availability_zone"],
            "metadata": it["metadata"],
            "snapshotId": it["snapshot_id"],
            "volumeType": it["volume_type"],
        })
    },
};

pub(super) const SNAPSHOTS: Kind = Kind {
    one: "snapshot",
    many: "snapshots",
    settable: &[NAME, DESCRIPTION, ("force", "force"), ("volume_id", "volume_id")],
    own: |it| json!({ "volumeId": it["volume_id"] }),
};

pub(super) async fn serve(call: &Call, kind: &Kind, path: &[&str]) -> Outcome {
    let &Kind { one, many, .. } = kind;
    let cinder = async |below: &[&str], body| {
        call.ask(&volume::API, call.method.clone(), &[&[many], below].concat(), body).await
    };
    let shown = match (&call.method, path) {
        (&Method::GET, [] | ["detail"]) => {
            let listed = cinder(&["detail"], Value::Null).await?.body[many].take();
            let all = page(call, listed.as_array().map_or(&[], Vec::as_slice))?;
            return Ok(Answer::ok(json!({ many: all.map(|it| kind.view(it)).collect::<Value>() })));
        }
        (&Method::GET, [_]) => cinder(path, Value::Null).await?,
        (&Method::POST, []) => cinder(&[], json!({ one: kind.read(call)? })).await?,
        (&Method::DELETE, [_]) => {
            return cinder(path, Value::Null).await.map(|_| Answer::empty(StatusCode::ACCEPTED));
        }
        _ => return Err(Fault::no_such_resource()),
    };
    Ok(Answer::ok(json!({ one: kind.view(&shown.body[one]) })))
}

impl Kind {
    /// The request in Cinder's form.
    fn read(&self, call: &Call) -> Result<Map<String, Value>, Fault> {
        let known = Vec::from_iter(self.settable.iter().map(|&(novas, _)| novas));
        let fields = Fields::open(&call.body, self.one)?.only(&known)?;
        let rename =
            |&(novas, cinders): &(_, &str)| Some((cinders.into(), fields.get(novas)?.clone()));
        Ok(self.settable.iter().filter_map(rename).collect())
    }

    fn view(&self, item: &Value) -> Value {
        let mut view = (self.own)(item);
        for (novas, cinders) in [
            ("id", "id"),
            ("status", "status"),
            ("size", "size"),
            ("createdAt", "created_at"),
            ("displayName", "name"),
            ("displayDescription", "description"),
        ] {
            view[novas] = item[cinders].clone();
        }
        view
    }
}
