//! What an event says, in the terms of CADF and as keystonemiddleware's audit filter uses them.

use std::collections::BTreeMap;
use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;

use axum::extract::ConnectInfo;
use axum::http::request::Parts;
use axum::http::{Method, StatusCode, Uri};
use chrono::Utc;
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};
use trefoil_pods::{Identity, Scope};
use trefoil_telemetry::RequestId;
use uuid::Uuid;

use crate::policy::Area;

/// Of a path and of a name from a body, which the client chooses.
const MAX_PATH: usize = 512;
const MAX_NAME: usize = 255;
/// The fields of a body that say which other resource a change is about.
const NAMING: [&str; 7] =
    ["binary", "host", "port_id", "subnet_id", "volumeId", "net_id", "project"];
const UNKNOWN: &str = "unknown";
const SERVICES: &str = "os-services";
const SESSION: &str = "/ui/session";
/// The segment after this one is a secret.
const CONSOLE_TOKENS: &str = "os-console-auth-tokens";

/// Who has asked for what.
#[derive(Clone)]
pub(crate) struct Subject {
    pub(super) identity: Option<Arc<Identity>>,
    address: Option<IpAddr>,
    method: Method,
    uri: Uri,
    /// What is asked of a server or a volume.
    action: Option<String>,
    named: BTreeMap<&'static str, String>,
}

impl Subject {
    pub(crate) fn of(head: &Parts, identity: Option<Arc<Identity>>) -> Self {
        let address = head.extensions.get::<ConnectInfo<SocketAddr>>().map(|it| it.ip());
        let (method, uri) = (head.method.clone(), head.uri.clone());
        Self { identity, address, method, uri, action: None, named: BTreeMap::new() }
    }

    /// Whether the path alone does not say what the change is about.
    pub(super) fn is_told_by_body(&self) -> bool {
        !self.method.is_safe() && matches!(self.resource()[..], [_, _, _] | [SERVICES, _])
    }

    pub(super) fn read(&mut self, body: &[u8]) {
        // The values stay text, since most of them are not needed and a body may have very many.
        type Fields<'a> = BTreeMap<String, &'a RawValue>;
        let Ok(fields) = serde_json::from_slice::<Fields>(body) else { return };
        let clip = |text: &str| clipped(text, MAX_NAME).to_owned();
        self.action = fields
            .keys()
            .next()
            .filter(|_| self.resource().ends_with(&["action"]))
            .map(|it| clip(it));
        // Below `metadata` the keys are the user's own.
        let envelopes = fields.iter().filter(|(key, _)| !key.starts_with("meta"));
        let enveloped =
            envelopes.filter_map(|(_, it)| serde_json::from_str::<Fields>(it.get()).ok());
        for level in enveloped.chain([fields.clone()]) {
            let text = |name| serde_json::from_str::<String>(level.get(name)?.get()).ok();
            self.named.extend(NAMING.iter().filter_map(|&name| Some((name, clip(&text(name)?)))));
        }
    }

    pub(crate) fn path(&self) -> &str {
        without_secret(self.uri.path())
    }

    pub(super) fn is_audited(&self, status: StatusCode) -> bool {
        let path = self.path();
        let is_change = trefoil_pods::is_change(&self.method, path);
        let is_refusal = status.as_u16() >= 400 && path != "/readyz";
        is_change || is_refusal || path.trim_start_matches('/').starts_with(Area::Admin.name())
    }

    pub(super) fn is_creation(&self) -> bool {
        self.method == Method::POST && self.resource().len() == 1
    }

    /// The segments after the API's prefix, its version and any project id.
    fn resource(&self) -> Vec<&str> {
        let is_version =
            |it: &str| it.strip_prefix('v').is_some_and(|it| it.parse::<f32>().is_ok());
        let is_project = |it: &str| {
            Uuid::try_parse(it).is_ok()
                || self.identity.as_ref().is_some_and(|own| own.project_id == it)
        };
        let segments = clipped(self.path(), MAX_PATH).split('/').filter(|it| !it.is_empty());
        let prefix = usize::from(self.path() != "/metrics");
        segments.skip(prefix).skip_while(|it| is_version(it) || is_project(it)).collect()
    }

    pub(super) fn event(&self, status: StatusCode, id: Option<&str>) -> Value {
        let (resource, area) = (self.resource(), Area::of(self.path()));
        let named = resource.get(1).copied().filter(|it| *it != "detail");
        let host = self.named.get("host").filter(|_| resource.first() == Some(&SERVICES));
        let attachments = self.named.iter().map(|(name, content)| {
            json!({ "typeURI": "mime:text/plain", "name": name, "content": content })
        });
        let service = match area {
            Area::Volume => "service/storage/block".into(),
            Area::Admin => "service/oss/configuration".into(),
            area => format!("service/{}", area.name()),
        };
        let outcome = match status.as_u16() {
            ..400 => "success",
            500 | 502 | 504 if !self.method.is_safe() => UNKNOWN,
            _ => "failure",
        };
        let request_id = RequestId::current().map(|id| id.to_string());
        json!({
            "typeURI": "http://schemas.dmtf.org/cloud/audit/1.0/event",
            "eventType": "activity",
            "id": Uuid::new_v4(),
            "eventTime": Utc::now().format("%FT%T%.6f%z").to_string(),
            "action": self.action(named.is_some()),
            "outcome": outcome,
            "reason": { "reasonType": "HTTP", "reasonCode": status.as_str() },
            "initiator": self.initiator(request_id.as_deref()),
            "target": {
                "typeURI": format!("{service}/{}", resource.first().unwrap_or(&UNKNOWN)),
                "id": id.or(host.map(String::as_str)).or(named).unwrap_or(UNKNOWN),
            },
            "observer": { "typeURI": service, "id": "trefoil" },
            "attachments": Value::from_iter(attachments),
            "requestPath": clipped(self.path(), MAX_PATH),
            "tags": Vec::from_iter(request_id.map(|id| format!("correlation_id?value={id}"))),
        })
    }

    fn action(&self, is_of_one: bool) -> String {
        let verb = match (self.method.as_str(), &self.action) {
            ("POST", Some(name)) => return format!("update/{name}"),
            ("POST", _) if self.path() == SESSION => "authenticate/login",
            ("DELETE", _) if self.path() == SESSION => "authenticate/logout",
            ("GET", _) if trefoil_pods::is_change(&self.method, self.path()) => "update",
            ("GET" | "HEAD", _) if is_of_one => "read",
            ("GET" | "HEAD", _) => "read/list",
            ("POST", _) if !is_of_one => "create",
            // What is added below a resource, or taken from there, changes it.
            ("DELETE", _) if self.resource().len() <= 2 => "delete",
            ("POST" | "PUT" | "PATCH" | "DELETE", _) => "update",
            _ => UNKNOWN,
        };
        verb.into()
    }

    fn initiator(&self, request_id: Option<&str>) -> Value {
        let mut initiator = json!({
            "typeURI": "service/security/account/user",
            "id": UNKNOWN,
            "host": { "address": self.address },
            "request_id": request_id,
        });
        let Some(user) = &self.identity else { return initiator };
        (initiator["id"], initiator["name"]) = (json!(user.user_id), json!(user.user_name));
        match &user.scope {
            Scope::Project { .. } => initiator["project_id"] = json!(user.project_id),
            Scope::Domain { id } => initiator["domain_id"] = json!(id),
            Scope::System => initiator["system_scope"] = json!("all"),
        }
        if let Some(credential) = &user.application_credential {
            initiator["application_credential_id"] = json!(credential.id);
        }
        initiator
    }
}

pub(crate) fn without_secret(path: &str) -> &str {
    path.find(CONSOLE_TOKENS).map_or(path, |start| &path[..start + CONSOLE_TOKENS.len()])
}

/// Those of the resources that an answer holds under its envelope.
pub(super) fn ids_in(answer: &[u8]) -> Vec<String> {
    /// A pod has no `id`, and a key pair only its name.
    #[derive(Deserialize)]
    struct Created {
        id: Option<Value>,
        pod_id: Option<Value>,
        name: Option<Value>,
    }

    let envelopes: BTreeMap<String, &RawValue> = serde_json::from_slice(answer).unwrap_or_default();
    let created = envelopes.values().flat_map(|content| match content.get().starts_with('[') {
        true => serde_json::from_str::<Vec<Created>>(content.get()).unwrap_or_default(),
        false => Vec::from_iter(serde_json::from_str(content.get()).ok()),
    });
    let ids = created.filter_map(|it| it.id.or(it.pod_id).or(it.name));
    ids.map(|id| id.as_str().map_or_else(|| id.to_string(), String::from)).collect()
}

fn clipped(text: &str, most: usize) -> &str {
    &text[..text.floor_char_boundary(most)]
}
