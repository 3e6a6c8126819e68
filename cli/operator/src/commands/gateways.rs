//! `trefoil gateways`

use std::net::IpAddr;
use std::path::{Path, PathBuf};

use clap::builder::BoolishValueParser;
use clap::{Args, Subcommand};
use futures::{StreamExt, TryStreamExt, stream};
use serde::Serialize;
use serde_json::{Map, Value, json};
use trefoil_files::read_text;

use super::wait::{Patience, Watch};
use super::{Out, given, some_change};
use crate::failure::Result;
use crate::names::{Names, gateway_name};
use crate::output::{attributes, cell, items, text};
use crate::{Admin, Exit, Failure, Table, printable};

/// A silent gateway takes seconds to give up on, so they are asked side by side.
const ASKED_AT_ONCE: usize = 32;

#[derive(Subcommand)]
pub enum Action {
    /// List the gateways, and ask each what it carries
    List {
        /// Only those of this pod
        #[arg(long)]
        pod: Option<String>,
    },
    /// Show a gateway, named as POD/HOST, as HOST or by id
    Show { gateway: String },
    /// Register an agent, or with --switch a hardware switch
    #[command(mut_arg("url", |it| it.required_unless_present("join_token")))]
    #[command(mut_arg("tunnel_ip", |it| it.required_unless_present("join_token")))]
    #[command(mut_arg("credential_file", |it| it.required_unless_present_any(["join_token", "switch"])))]
    Add {
        pod: String,
        /// The pod's name for the agent's host, or the name of the Physical_Switch
        #[arg(required_unless_present = "join_token")]
        host: Option<String>,
        #[command(flatten)]
        settings: Settings,
    },
    /// Change a gateway's settings
    Set {
        gateway: String,
        /// The pod's name for the agent's host
        #[arg(long, value_name = "NAME")]
        host: Option<String>,
        #[command(flatten)]
        settings: Settings,
    },
    /// Move a gateway's networks to the pod's other gateways, and wait until it forwards none
    Drain {
        gateway: String,
        /// Return at once
        #[arg(long)]
        no_wait: bool,
        #[command(flatten)]
        patience: Patience,
    },
    /// Have an agent make a new WireGuard key, and wait until the other gateways have it
    RotateKey { gateway: String },
    /// Forget a gateway that is drained or carries nothing
    Remove {
        gateway: String,
        /// Even if networks depend on it, and without calling it
        #[arg(long)]
        force: bool,
    },
}

#[derive(Args, Serialize)]
pub struct Settings {
    /// The token that the agent has printed. It holds all that is needed, and other options override it
    #[arg(long = "join", value_name = "TOKEN")]
    join_token: Option<String>,
    /// The agent's API, or a switch's database as tcp:HOST:PORT
    #[arg(long)]
    url: Option<String>,
    /// The address of the gateway's own host by which other gateways know it
    #[arg(long, value_name = "ADDRESS")]
    tunnel_ip: Option<IpAddr>,
    /// Behind NAT: where other pods reach its WireGuard, or '' for its tunnel address
    #[arg(long, value_name = "ADDRESS:PORT")]
    #[serde(rename = "endpoint")]
    public_endpoint: Option<String>,
    /// A copy of the agent's credential file
    #[arg(long, value_name = "FILE")]
    #[serde(skip)]
    credential_file: Option<PathBuf>,
    /// The authority that has signed the agent's certificate, in PEM, or '' for the system's
    #[arg(long, value_name = "FILE")]
    #[serde(skip)]
    ca_file: Option<String>,
    /// Whether the gateway is told the addresses in other pods
    #[arg(long, value_name = "yes|no", value_parser = BoolishValueParser::new())]
    population: Option<bool>,
    /// Whether it forwards only what no other gateway can
    #[arg(long, value_name = "yes|no", value_parser = BoolishValueParser::new())]
    drained: Option<bool>,
    /// How a switch is cabled, as in {"physical_network": "physnet1", "ports": ["eth7"]}
    #[arg(long, value_name = "JSON", value_parser = |text: &str| text.parse::<Value>())]
    switch: Option<Value>,
}

impl Settings {
    fn attributes(&self, host: Option<String>) -> Result<Map<String, Value>> {
        let read = |path: &Path| {
            let unreadable = |cause| format!("cannot read {}: {cause}", path.display());
            read_text(path).map_err(|cause| Failure::usage(unreadable(cause)))
        };
        let mut attributes = given(self);
        attributes.extend(host.map(|host| ("host".into(), host.into())));
        if let Some(path) = &self.credential_file {
            attributes.insert("credential".into(), read(path)?.trim().into());
        }
        if let Some(path) = &self.ca_file {
            let pem = if path.is_empty() { String::new() } else { read(path.as_ref())? };
            attributes.insert("ca_certificate".into(), pem.into());
        }
        Ok(attributes)
    }
}

pub(super) async fn run(action: Action, admin: &Admin, out: Out) -> Result {
    let pods = admin.pod_names().await?;
    let report = |verb: &str, gateway: &Value| {
        out.say(gateway, &format!("{verb} gateway {}.", gateway_name(gateway, &pods)))
    };
    match action {
        Action::List { pod } => {
            let mut gateways = admin.list("l2_gateways", &[]).await?;
            for (filter, id) in admin.filters(pod.as_deref(), None).await? {
                gateways.retain(|gateway| gateway[filter] == id);
            }
            gateways.sort_by_cached_key(|gateway| gateway_name(gateway, &pods));
            let asking = stream::iter(gateways).map(|gateway| with_status(admin, gateway));
            let gateways: Vec<_> = asking.buffered(ASKED_AT_ONCE).try_collect().await?;
            let header =
                ["GATEWAY", "DRIVER", "TUNNEL IP", "DRAINED", "NETWORKS", "ACTIVE", "STATE"];
            out.show(&gateways, Table::of(header, gateways.iter().map(|it| row(it, &pods))))
        }
        Action::Show { gateway } => {
            let gateway = with_status(admin, admin.gateway(&gateway).await?).await?;
            let mut shown = gateway.clone();
            shown["pod"] = pods.of(&gateway["pod_id"]).into();
            shown["ca_certificate"] = gateway["ca_certificate"].is_string().into();
            out.show(&gateway, attributes(&shown))
        }
        Action::Add { pod, host, settings } => {
            let mut new = Value::from(settings.attributes(host)?);
            new["pod_id"] = admin.pod(&pod).await?["pod_id"].take();
            new["driver"] = if settings.switch.is_some() { "vtep" } else { "linux" }.into();
            let added = admin.post(&["l2_gateways"], json!({ "l2_gateway": new })).await?;
            for warning in items(&added["warnings"]) {
                eprintln!("trefoil: {}", printable(text(warning)));
            }
            report("Registered", &added["l2_gateway"])
        }
        Action::RotateKey { gateway } => {
            let gateway = admin.gateway(&gateway).await?;
            let rotated =
                admin.post(&["l2_gateways", text(&gateway["id"]), "key"], json!({})).await?;
            report("Rotated the key of", &rotated["l2_gateway"])
        }
        Action::Set { gateway, host, settings } => report(
            "Changed",
            &change(admin, &gateway, some_change(settings.attributes(host)?)?).await?,
        ),
        Action::Drain { gateway, no_wait, patience } => {
            let gateway = change(admin, &gateway, json!({"drained": true})).await?;
            if no_wait {
                return report("Draining", &gateway);
            }
            report("Drained", &until_idle(admin, gateway, patience).await?)
        }
        Action::Remove { gateway, force } => {
            let gateway = admin.gateway(&gateway).await?;
            let path = ["l2_gateways", text(&gateway["id"])];
            let removal = admin.delete(&path, &[("force", &force.to_string())]).await;
            removal
                .map_err(|it| Failure::new(it.exit, it.message.replace("force=true", "--force")))?;
            report("Removed", &gateway)
        }
    }
}

async fn change(admin: &Admin, gateway: &str, change: Value) -> Result<Value> {
    let gateway = admin.gateway(gateway).await?;
    let path = ["l2_gateways", text(&gateway["id"])];
    Ok(admin.put(&path, json!({ "l2_gateway": change })).await?["l2_gateway"].clone())
}

async fn with_status(admin: &Admin, mut gateway: Value) -> Result<Value> {
    let answer = admin.get(&["l2_gateways", text(&gateway["id"]), "status"], &[]).await?;
    gateway["status"] = answer["status"].clone();
    Ok(gateway)
}

async fn until_idle(admin: &Admin, mut gateway: Value, patience: Patience) -> Result<Value> {
    let mut watch = Watch::start(patience);
    loop {
        gateway = with_status(admin, gateway).await?;
        let status = &gateway["status"];
        let Some(active) = status["observed"]["active"].as_u64() else {
            let cause = text(&status["error"]);
            let message = format!("the gateway is marked as drained, but cannot be asked: {cause}");
            return Err(Failure::new(Exit::Findings, message));
        };
        if active == 0 {
            return Ok(gateway);
        }
        let state = format!("networks that it still forwards: {active}");
        if !watch.pause(active, &state).await {
            return Err(Failure::new(Exit::TimedOut, format!("the time is up; {state}")));
        }
    }
}

fn row(gateway: &Value, pods: &Names) -> [String; 7] {
    let (status, observed) = (&gateway["status"], &gateway["status"]["observed"]);
    let state = match ["not_ready", "missing", "stray"].map(|key| items(&observed[key]).len()) {
        _ if observed.is_null() => cell(&status["error"]),
        [0, 0, 0] => "ok".into(),
        [not_ready, 0, 0] => format!("{not_ready} not ready"),
        [0, missing, stray] => format!("{missing} missing, {stray} stray"),
        [not_ready, missing, stray] => {
            format!("{missing} missing, {stray} stray, {not_ready} not ready")
        }
    };
    [
        gateway_name(gateway, pods),
        cell(&gateway["driver"]),
        cell(&gateway["tunnel_ip"]),
        cell(&gateway["drained"]),
        cell(&status["wanted"]["networks"]),
        cell(&observed["active"]),
        state,
    ]
}
