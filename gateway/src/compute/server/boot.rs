//! `POST /servers`.

use axum::http::StatusCode;
use axum::http::header::LOCATION;
use serde_json::json;
use trefoil_plugin::pod::scheduling::Demand;
use trefoil_xjob::flows::compute::{Made, boot};

use super::request;
use crate::compute::refusal;
use crate::error::Fault;
use crate::relay::{Answer, Call, Fields, Outcome};

pub(super) async fn boot(call: &Call) -> Outcome {
    let (wanted, fields) = (request::read(call).await?, Fields::open(&call.body, "server")?);
    let wants_reservation_id = fields.boolean("return_reservation_id")?.unwrap_or(false);
    let Made { id, record, reply, given_password, .. } =
        boot::run(&call.flow, wanted).await.map_err(refusal)?;
    let mut answer = match reply {
        Some(reply) => call.adopt(reply)?,
        None => {
            let path = format!("servers/{id}");
            let mut server = json!({ "id": id, "links": call.links(&path) });
            if let Some(password) = given_password {
                let asked = call.body["server"].get("OS-DCF:diskConfig").cloned();
                server["OS-DCF:diskConfig"] = asked.unwrap_or("MANUAL".into());
                server["adminPass"] = password;
            }
            let mut answer = Answer::new(StatusCode::ACCEPTED, json!({ "server": server }));
            answer.headers.extend(call.link("self", &path).parse().map(|url| (LOCATION, url)));
            answer
        }
    };
    if wants_reservation_id {
        answer.headers.remove(LOCATION);
        answer.body = json!({ "reservation_id": record.reservation_id });
    } else {
        let requested = call.body["server"].get("security_groups").cloned();
        answer.body["server"]["security_groups"] =
            requested.unwrap_or(json!([{ "name": "default" }]));
    }
    Ok(answer)
}

pub(crate) async fn demand(call: &Call) -> Result<Demand, Fault> {
    boot::demand(&call.flow, &request::read(call).await?.request).await.map_err(refusal)
}
