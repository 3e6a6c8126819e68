//! `/openapi.json`: the description of this API, which like its version documents needs no token.
//!
//! The schemas come from the types. A test holds the operations to the routes and their answers.

use std::sync::LazyLock;

use axum::Json;
use axum::extract::State;
use axum::routing::get;
use serde_json::{Map, Value, json};
use trefoil_admin::{self as wire, Enveloped};
use utoipa::ToSchema;
use utoipa::openapi::{RefOr, Schema};

use super::PREFIX;
use crate::App;

const PAGING: &str = "limit marker";
const SCOPE: &str = "project_id all_projects";

pub(super) fn routes() -> axum::Router<App> {
    axum::Router::new().route("/v1.0/openapi.json", get(describe))
}

async fn describe(State(app): State<App>) -> Json<Value> {
    static DESCRIPTION: LazyLock<Value> = LazyLock::new(description);
    let mut description = DESCRIPTION.clone();
    description["servers"] = json!([{ "url": format!("{}{PREFIX}", app.public_url) }]);
    Json(description)
}

/// A schema, with those that it refers to.
struct Body(Value, Vec<(String, RefOr<Schema>)>);

/// The method and the path with its query's parameters, the id and summary, and the two bodies.
type Operation = (String, &'static str, Option<Body>, Option<Body>);

#[rustfmt::skip]
fn operations() -> Vec<Operation> {
    use wire::*;
    let (any, at) = (|| Some(Body(json!({"type": "object"}), Vec::new())), str::to_owned);
    let of_gateways = |path| format!("get /v1.0/{path} gateway_id pod_id network_id {PAGING}");
    let of_jobs = |path| format!("get /v1.0/{path} {SCOPE} {PAGING} offset type status kind pod_id resource_id pending request_id");
    vec![
        (at("get /"), "listVersions List the versions of this API", None, any()),
        (at("get /v1.0"), "showVersion Describe this version", None, any()),
        (at("get /v1.0/openapi.json"), "showDescription Get this description", None, any()),
        (at("get /v1.0/pods probe"), "listPods List pods", None, list::<Pod>()),
        (at("post /v1.0/pods"), "createPod Create a pod", one::<PodChange>(), one::<Pod>()),
        (at("get /v1.0/pods/{id}"), "showPod Show a pod", None, one::<Pod>()),
        (at("put /v1.0/pods/{id}"), "updatePod Change a pod", one::<PodChange>(), one::<Pod>()),
        (at("delete /v1.0/pods/{id} force"), "deletePod Delete a pod", None, any()),
        (at("post /v1.0/pods/{id}/abandon"), "abandonPod Give up all that a dead pod holds", None, one::<Losses>()),
        (at("get /v1.0/adoptions pod_id project_id"), "listAdoptions List the projects that are adopted, or on their way", None, list::<Adoption>()),
        (at("post /v1.0/adoptions"), "adopt Adopt what a project has in a pod", one::<NewAdoption>(), one::<Adoption>()),
        (at("get /v1.0/adoptions/{id}"), "showAdoption Show an adoption", None, one::<Adoption>()),
        (at("delete /v1.0/adoptions/{id}"), "release Give a project back to its pod", None, one::<Adoption>()),
        (at("get /v1.0/counterparts pod_id project_id"), "listCounterparts List what stands for projects in pods with their own Keystone", None, list::<Counterpart>()),
        (at("post /v1.0/counterparts"), "mapProject Have one of a pod's own projects stand for a project", one::<NewCounterpart>(), one::<Counterpart>()),
        (at("delete /v1.0/counterparts/{id}"), "unmapProject Undo that", None, any()),
        (at("get /v1.0/pods/{id}/evacuation"), "showEvacuation Show what a pod has that can be moved, and what holds it", None, one::<Evacuation>()),
        (at("post /v1.0/pods/{id}/evacuation"), "evacuate Take the routers and the idle networks out of a drained pod", None, one::<Evacuation>()),
        (at("get /v1.0/moves"), "listMoves List the moves that are under way or have ended lately", None, list::<Move>()),
        (at("post /v1.0/moves"), "createMove Move a server or a volume to another pod", one::<NewMove>(), one::<Move>()),
        (at("get /v1.0/moves/{id}"), "showMove Show a move", None, one::<Move>()),
        (at("post /v1.0/moves/{id}/confirm"), "confirmMove Keep a move, and delete its source", None, one::<Move>()),
        (at("post /v1.0/moves/{id}/revert"), "revertMove Take a move back", None, one::<Move>()),
        (at("get /v1.0/l2_gateways"), "listGateways List gateways", None, list::<Gateway>()),
        (at("post /v1.0/l2_gateways"), "createGateway Create a gateway", one::<GatewayChange>(), Some(bare::<NewGateway>())),
        (at("get /v1.0/l2_gateways/{id}"), "showGateway Show a gateway", None, one::<Gateway>()),
        (at("put /v1.0/l2_gateways/{id}"), "updateGateway Change a gateway", one::<GatewayChange>(), one::<Gateway>()),
        (at("delete /v1.0/l2_gateways/{id} force"), "deleteGateway Delete a gateway", None, any()),
        (at("get /v1.0/l2_gateways/{id}/status"), "showGatewayStatus Ask a gateway which networks it holds", None, one::<GatewayStatus>()),
        (at("post /v1.0/l2_gateways/{id}/key"), "rotateGatewayKey Have an agent make a new WireGuard key", None, one::<Gateway>()),
        (at("get /v1.0/links"), "listLinks Ask the gateways about their links to one another", None, list::<Link>()),
        (at("put /v1.0/links"), "chooseLinks Say whether two pods' links are encrypted", one::<LinkChoice>(), one::<LinkChoice>()),
        (of_gateways("l2_connections"), "listConnections Compare each network at each gateway", None, list::<Connection>()),
        (of_gateways("l2_remote_connections"), "listRemoteConnections Compare each gateway's peers", None, list::<RemoteConnection>()),
        (of_gateways("l2_remote_macs"), "listRemoteMacs Compare each gateway's entries for remote ports", None, list::<RemoteMac>()),
        (format!("get /v1.0/networks {SCOPE} {PAGING} offset name search pod_id"), "listNetworks List all projects' networks", None, list::<NetworkSummary>()),
        (at("get /v1.0/networks/{id} wait_seconds"), "showNetwork Show a network in its pods, asking its gateways", None, one::<Network>()),
        (at("get /v1.0/names project_id resource_id"), "showNames Look up the names of projects and of jobs' resources", None, one::<Names>()),
        (at("get /v1.0/bindings tenant_id project_id pod_id"), "listBindings List bindings", None, list::<Binding>()),
        (at("post /v1.0/bindings"), "createBinding Create a binding", one::<BindingKey>(), one::<Binding>()),
        (at("get /v1.0/bindings/{id}"), "showBinding Show a binding", None, one::<Binding>()),
        (at("delete /v1.0/bindings/{id}"), "deleteBinding Delete a binding", None, any()),
        (format!("get /v1.0/routings {SCOPE} {PAGING} id resource_type top_id bottom_id pod_id created_at updated_at"), "listRoutings List routings", None, list::<Routing>()),
        (at("post /v1.0/routings"), "createRouting Create a routing", one::<RoutingChange>(), one::<Routing>()),
        (at("get /v1.0/routings/{id}"), "showRouting Show a routing", None, one::<Routing>()),
        (at("put /v1.0/routings/{id}"), "updateRouting Change a routing", one::<RoutingChange>(), one::<Routing>()),
        (at("delete /v1.0/routings/{id}"), "deleteRouting Delete a routing", None, None),
        (of_jobs("jobs"), "listJobs List jobs", None, list::<Job>()),
        (of_jobs("jobs/detail"), "listJobsInDetail The same as /jobs", None, list::<Job>()),
        (at("get /v1.0/jobs/schemas"), "listJobSchemas List the types of job", None, list::<JobSchema>()),
        (at("post /v1.0/jobs"), "createJob Create a job", one::<NewJob>(), one::<Job>()),
        (at("get /v1.0/jobs/{id}"), "showJob Show a job", None, one::<Job>()),
        (at("put /v1.0/jobs/{id}"), "redoJob Run a new or failed job now", None, one::<Job>()),
        (at("delete /v1.0/jobs/{id}"), "deleteJob Delete a job", None, any()),
        (at("get /v1.0/routers/{id}"), "showRouter Show which pods do a router's work", None, one::<Router>()),
        (at("put /v1.0/routers/{id}"), "updateRouter Keep a router out of some pods", one::<RouterChange>(), one::<Router>()),
        (at("post /v1.0/pod_choice"), "explainPodChoice Ask where a boot would go", one::<BootQuestion>(), one::<PodChoice>()),
        (at("get /v1.0/trace from to protocol port ip_version"), "trace Find what keeps two ports or servers from talking", None, under("trace", bare::<trefoil_diagnosis::trace::Trace>())),
    ]
}

fn parameter(name: &str) -> Value {
    let (kind, description) = match name {
        "limit" => ("integer", "At most 2000"),
        "marker" => ("string", "The id that the page starts after"),
        "offset" => ("integer", "How many to skip. With it, the answer has a count"),
        "wait_seconds" => ("integer", "How long to wait for each gateway"),
        "probe" => (
            "boolean",
            "Whether to call the pods and their gateways first, so that their health is fresh",
        ),
        "force" => (
            "boolean",
            "Whether to delete a gateway that carries networks, or a pod that cannot be cleared",
        ),
        "pending" => ("boolean", "If true, only jobs that have a change to carry or have failed"),
        "all_projects" => ("boolean", "Otherwise the token's project, and what belongs to none"),
        "search" => ("string", "Part of a name, or the start of its id or its project's"),
        "from" | "to" => ("string", "The name or id of a port or server"),
        "protocol" => ("string", "By default icmp, or tcp if a port is given"),
        "id" | "port" | "ip_version" => ("integer", ""),
        _ => ("string", ""),
    };
    let (required, schema) = (matches!(name, "from" | "to"), json!({"type": kind}));
    json!({"name": name, "in": "query", "required": required, "schema": schema, "description": description})
}

fn description() -> Value {
    let (mut paths, mut schemas) = (json!({}), Map::new());
    let mut content = |Body(schema, named)| {
        schemas.extend(named.into_iter().map(|(name, schema)| (name, json!(schema))));
        json!({"application/json": {"schema": schema}})
    };
    for (line, title, request, answer) in operations() {
        let words = Vec::from_iter(line.split(' '));
        let (method, path, (id, summary)) =
            (words[0], words[1], title.split_once(' ').unwrap_or_default());
        let mut parameters = Vec::from_iter(words[2..].iter().copied().map(parameter));
        if path.contains("{id}") {
            parameters.push(
                json!({"name": "id", "in": "path", "required": true, "schema": {"type": "string"}}),
            );
        }
        let responses = json!({"200": {"description": "Success"}, "default": {"$ref": "#/components/responses/Refusal"}});
        let operation = &mut paths[path][method];
        *operation = json!({"operationId": id, "summary": summary, "parameters": parameters, "responses": responses});
        if let Some(body) = request {
            operation["requestBody"] = json!({"required": true, "content": content(body)});
        }
        if let Some(body) = answer {
            operation["responses"]["200"]["content"] = content(body);
        }
        if matches!(path, "/" | "/v1.0" | "/v1.0/openapi.json") {
            operation["security"] = json!([]);
        }
    }
    let fault = json!({"type": "object", "additionalProperties": {"type": "object"}});
    let refusal = json!({
        "description": "A code and a message, under a key such as badRequest. The 409 and 422 of pods and bindings are plain text.",
        "content": {"application/json": {"schema": fault}, "text/plain": {"schema": {"type": "string"}}},
    });
    let token = json!({"type": "apiKey", "in": "header", "name": "X-Auth-Token", "description": "A Keystone token for a project or the system"});
    let about = "Pods, L2 gateways, networks and jobs. It extends Tricircle's Admin API, and needs the admin role. A reader of the system may read it.";
    json!({
        "openapi": "3.1.0",
        "info": {"title": "Trefoil Admin API", "version": "1.0", "description": about},
        "security": [{"token": []}],
        "paths": paths,
        "components": {"schemas": schemas, "responses": {"Refusal": refusal}, "securitySchemes": {"token": token}},
    })
}

fn bare<T: ToSchema>() -> Body {
    let mut named = vec![(T::name().into(), T::schema())];
    T::schemas(&mut named);
    Body(json!({"$ref": format!("#/components/schemas/{}", T::name())}), named)
}

fn under(key: &str, Body(schema, named): Body) -> Option<Body> {
    Some(Body(json!({"type": "object", "required": [key], "properties": {key: schema}}), named))
}

fn one<T: Enveloped + ToSchema>() -> Option<Body> {
    under(T::KEY, bare::<T>())
}

fn list<T: Enveloped + ToSchema>() -> Option<Body> {
    let (Body(item, named), key) = (bare::<T>(), format!("{}s", T::KEY));
    let mut page = under(&key, Body(json!({"type": "array", "items": item}), named))?;
    let next =
        json!({"type": "array", "description": "The link to the next page, after a full one"});
    page.0["properties"][format!("{key}_links")] = next;
    page.0["properties"]["count"] = json!({"type": "integer", "description": "Of all pages"});
    Some(page)
}
