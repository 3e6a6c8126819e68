//! Telling a tenant that what the top does not know is in a pod, and has yet to be adopted.
//!
//! That is a 409. After a 404, Terraform would drop the resource from its state and make another.

use std::time::Duration;

use axum::RequestPartsExt;
use axum::extract::{Request, State};
use axum::http::StatusCode;
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use futures::future::join_all;
use serde_json::Value;
use trefoil_plugin::compute::server;
use trefoil_plugin::pod::zone;
use trefoil_plugin::{adoption, ledger};
use trefoil_store::table::Pod;

use crate::App;
use crate::error::neutron::NeutronError;
use crate::error::{Fault, Missing};
use crate::http::{Authenticated, NEUTRON_PREFIX};

/// With more pods than this, only those are asked where the project has servers.
const MOST_PODS: usize = 8;
const DEADLINE: Duration = Duration::from_secs(2);

pub(crate) async fn explain(State(app): State<App>, request: Request, next: Next) -> Response {
    let (mut head, body) = request.into_parts();
    let user = head.extract_with_state::<Authenticated, _>(&app).await;
    let is_neutrons = head.uri.path().starts_with(NEUTRON_PREFIX);
    let response = next.run(Request::from_parts(head, body)).await;
    let (Ok(user), Some(missing)) = (user, response.extensions().get::<Missing>()) else {
        return response;
    };
    if !user.identity.has_project() {
        return response;
    }
    let Ok(Some(pod)) = Box::pin(holder(&app, &user, missing)).await else { return response };
    let message = format!(
        "{} is in region {}, from where its project has not been adopted yet. Ask the cloud's \
         operator to adopt it.",
        missing.id, pod.region_name
    );
    match is_neutrons {
        true => NeutronError::http(StatusCode::CONFLICT, message)
            .of_type("ProjectNotAdopted")
            .into_response(),
        false => Fault::conflict(message).into_response(),
    }
}

async fn holder(
    app: &App,
    user: &Authenticated,
    missing: &Missing,
) -> trefoil_plugin::Result<Option<Pod>> {
    let (db, project_id) = (app.plugin.db(), &user.identity.project_id);
    let mut pods = zone::hosting_pods(db).await?;
    if pods.len() > MOST_PODS {
        let used = server::pods_of(db, project_id).await?;
        pods.retain(|pod| used.contains(&pod.id));
    }
    let found = join_all(pods.iter().map(|pod| is_unadopted_in(app, user, pod, missing))).await;
    Ok(pods.into_iter().zip(found).find(|(_, is)| matches!(is, Ok(true))).map(|(pod, _)| pod))
}

/// The user's own token asks, so the answer tells nothing that the pod would not.
async fn is_unadopted_in(
    app: &App,
    user: &Authenticated,
    pod: &Pod,
    missing: &Missing,
) -> trefoil_plugin::Result<bool> {
    let (db, client) = (app.plugin.db(), app.jobs.client(pod));
    let is_hidden = adoption::find(db, pod.id, &user.identity.project_id)
        .await?
        .is_some_and(|it| it.is_incomplete());
    if !client.is_healthy(missing.service)
        || !is_hidden && ledger::knows(db, pod.id, &missing.id).await?
    {
        return Ok(false);
    }
    let asking = user
        .client(&client, missing.service)
        .get(&Vec::from_iter(missing.collection.split('/').chain([&*missing.id])));
    // The call keeps its own deadline, so that a slow pod does not count as a dead one.
    let Ok(Ok(Value::Object(body))) = tokio::time::timeout(DEADLINE, asking.json()).await else {
        return Ok(false);
    };
    let shown = body.values().next().unwrap_or(&Value::Null);
    let is_copy =
        shown["description"].as_str().is_some_and(|it| app.jobs.markers().read(it).is_some());
    let owner = shown["project_id"]
        .as_str()
        .filter(|it| !it.is_empty())
        .unwrap_or(&user.identity.project_id);
    Ok(!is_copy && adoption::find(db, pod.id, owner).await?.is_none_or(|it| it.is_incomplete()))
}
