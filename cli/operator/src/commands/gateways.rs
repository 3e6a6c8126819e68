//! `trefoil gateways`

use std::net::IpAddr;
use std::path::{Path, PathBuf};

use clap::builder::BoolishValueParser;
use clap::{Args, Subcommand};
use futures::{StreamExt, TryStreamExt, stream};
use serde::Serialize;
use serde_json::json;
use trefoil_admin::{Gateway, GatewayChange, GatewayStatus, Name, NewGateway, Switch};
use trefoil_files::read_text;
use trefoil_pods::Method;

use super::wait::{Patience, Watch};
use super::{Out, require_some};
use crate::admin::parse;
use crate::failure::Result;
use crate::names::Names;
use crate::output::{attributes, cell};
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
    #[command(mut_arg("url", |it| it.required_unless_present("token")))]
    #[command(mut_arg("tunnel_ip", |it| it.required_unless_present("token")))]
    #[command(mut_arg("credential_file", |it| it.required_unless_present_any(["token", "switch"])))]
    Add {
        pod: String,
        /// The pod's name for the agent's host, or the name of the Physical_Switch
        #[arg(required_unless_present = "token")]
        host: Option<Name>,
        #[command(flatten)]
        settings: Settings,
    },
    /// Change a gateway's settings
    Set {
        gateway: String,
        /// The pod's name for the agent's host
        #[arg(long, value_name = "NAME")]
        host: Option<Name>,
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

#[derive(Args)]
pub struct Settings {
    /// The token that the agent has printed. It holds all that is needed, and other options override it
    #[arg(long = "join", value_name = "TOKEN", group = "token")]
    join_token: Option<String>,
    /// A file with that token, which so stays out of the shell's history
    #[arg(long, value_name = "FILE", group = "token")]
    join_file: Option<PathBuf>,
    /// The agent's API, or a switch's database as tcp:HOST:PORT
    #[arg(long)]
    url: Option<Name>,
    /// The address of the gateway's own host by which other gateways know it
    #[arg(long, value_name = "ADDRESS")]
    tunnel_ip: Option<IpAddr>,
    /// Behind NAT: where other pods reach its WireGuard, or '' for its tunnel address
    #[arg(long, value_name = "ADDRESS:PORT")]
    public_endpoint: Option<String>,
    /// A copy of the agent's credential file
    #[arg(long, value_name = "FILE")]
    credential_file: Option<PathBuf>,
    /// The authority that has signed the agent's certificate, in PEM, or '' for the system's
    #[arg(long, value_name = "FILE")]
    ca_file: Option<String>,
    /// Whether the gateway is told the addresses in other pods
    #[arg(long, value_name = "yes|no", value_parser = BoolishValueParser::new())]
    population: Option<bool>,
    /// Whether it forwards only what no other gateway can
    #[arg(long, value_name = "yes|no", value_parser = BoolishValueParser::new())]
    drained: Option<bool>,
    /// How a switch is cabled, as in {"physical_network": "physnet1", "ports": ["eth7"]}
    #[arg(long, value_name = "JSON", value_parser = |text: &str| serde_json::from_str::<Switch>(text))]
    switch: Option<Switch>,
}

impl Settings {
    fn change(self, host: Option<Name>) -> Result<GatewayChange> {
        let read = |path: &Path| {
            let unreadable = |cause| format!("cannot read {}: {cause}", path.display());
            read_text(path).map_err(|cause| Failure::usage(unreadable(cause)))
        };
        let pem = |path: String| if path.is_empty() { Ok(path) } else { read(path.as_ref()) };
        let credential = self.credential_file.as_deref().map(read).transpose()?;
        Ok(GatewayChange {
            join_token: self.join_token.or(self.join_file.as_deref().map(read).transpose()?),
            url: self.url,
            credential: credential.map(|text| text.trim().into()),
            host,
            tunnel_ip: self.tunnel_ip,
            endpoint: self.public_endpoint,
            population: self.population,
            drained: self.drained,
            ca_certificate: self.ca_file.map(pem).transpose()?,
            switch: self.switch,
            ..GatewayChange::default()
        })
    }
}

/// A gateway, with what it says of itself.
#[derive(Serialize)]
struct Asked {
    #[serde(flatten)]
    gateway: Gateway,
    status: GatewayStatus,
}

pub(super) async fn run(action: Action, admin: &Admin, out: Out) -> Result {
    let pods = admin.pod_names().await?;
    let name = |gateway: &Gateway| pods.gateway(gateway.pod_id, &gateway.host);
    let report =
        |verb, gateway: Gateway| out.say(&gateway, &format!("{verb} gateway {}.", name(&gateway)));
    match action {
        Action::List { pod } => {
            let mut gateways: Vec<Gateway> = admin.list("l2_gateways", &[]).await?;
            if let Some(pod) = pod {
                let pod_id = admin.pod(&pod).await?.pod_id;
                gateways.retain(|gateway| gateway.pod_id == pod_id);
            }
            gateways.sort_by_cached_key(name);
            let asking = stream::iter(gateways).map(|gateway| ask(admin, gateway));
            let asked: Vec<_> = asking.buffered(ASKED_AT_ONCE).try_collect().await?;
            let header =
                ["GATEWAY", "DRIVER", "TUNNEL IP", "DRAINED", "NETWORKS", "ACTIVE", "STATE"];
            out.show(&asked, Table::of(header, asked.iter().map(|it| row(it, &pods))))
        }
        Action::Show { gateway } => {
            let asked = ask(admin, admin.gateway(&gateway).await?).await?;
            let mut shown = json!(asked);
            shown["pod"] = pods.of(asked.gateway.pod_id).into();
            shown["ca_certificate"] = asked.gateway.ca_certificate.is_some().into();
            out.show(&asked, attributes(&shown))
        }
        Action::Add { pod, host, settings } => {
            let mut new = settings.change(host)?;
            new.pod_id = Some(admin.pod(&pod).await?.pod_id.into());
            new.driver = if new.switch.is_some() { "vtep" } else { "linux" }.parse().ok();
            let added =
                admin.act(Method::POST, &["l2_gateways"], json!({ "l2_gateway": new })).await?;
            let NewGateway { l2_gateway, warnings } = parse(&added)?;
            warnings.iter().for_each(|warning| eprintln!("trefoil: {}", printable(warning)));
            report("Registered", l2_gateway)
        }
        Action::RotateKey { gateway } => {
            let path = ["l2_gateways", &admin.gateway(&gateway).await?.id.to_string(), "key"];
            let rotated = admin.act(Method::POST, &path, json!({})).await?;
            report("Rotated the key of", parse(&rotated["l2_gateway"])?)
        }
        Action::Set { gateway, host, settings } => {
            let wanted = settings.change(host)?;
            require_some(&wanted)?;
            report("Changed", change(admin, &gateway, wanted).await?)
        }
        Action::Drain { gateway, no_wait, patience } => {
            let drained = GatewayChange { drained: Some(true), ..GatewayChange::default() };
            let gateway = change(admin, &gateway, drained).await?;
            if no_wait {
                return report("Draining", gateway);
            }
            let idle = until_idle(admin, gateway, patience).await?;
            out.say(&idle, &format!("Drained gateway {}.", name(&idle.gateway)))
        }
        Action::Remove { gateway, force } => {
            let gateway = admin.gateway(&gateway).await?;
            let path = ["l2_gateways", &gateway.id.to_string()];
            let removal = admin.delete(&path, &[("force", &force.to_string())]).await;
            removal
                .map_err(|it| Failure::new(it.exit, it.message.replace("force=true", "--force")))?;
            report("Removed", gateway)
        }
    }
}

async fn change(admin: &Admin, gateway: &str, change: GatewayChange) -> Result<Gateway> {
    let id = admin.gateway(gateway).await?.id.to_string();
    admin.write(Method::PUT, &["l2_gateways", &id], &change).await
}

async fn ask(admin: &Admin, gateway: Gateway) -> Result<Asked> {
    let status = admin.show(&["l2_gateways", &gateway.id.to_string(), "status"]).await?;
    Ok(Asked { gateway, status })
}

async fn until_idle(admin: &Admin, gateway: Gateway, patience: Patience) -> Result<Asked> {
    let mut watch = Watch::start(patience);
    loop {
        let asked = ask(admin, gateway.clone()).await?;
        let Some(active) = asked.status.observed.as_ref().map(|held| held.active as u64) else {
            let cause = asked.status.error.unwrap_or_default();
            let message = format!("the gateway is marked as drained, but cannot be asked: {cause}");
            return Err(Failure::new(Exit::Findings, message));
        };
        if active == 0 {
            return Ok(asked);
        }
        let state = format!("networks that it still forwards: {active}");
        if !watch.pause(active, &state).await {
            return Err(Failure::new(Exit::TimedOut, format!("the time is up; {state}")));
        }
    }
}

fn row(Asked { gateway, status }: &Asked, pods: &Names) -> [String; 7] {
    let held = status.observed.as_ref();
    let state = match held.map(|it| [&it.not_ready, &it.missing, &it.stray].map(Vec::len)) {
        None => cell(&status.error),
        Some([0, 0, 0]) => "ok".into(),
        Some([not_ready, 0, 0]) => format!("{not_ready} not ready"),
        Some([0, missing, stray]) => format!("{missing} missing, {stray} stray"),
        Some([not_ready, missing, stray]) => {
            format!("{missing} missing, {stray} stray, {not_ready} not ready")
        }
    };
    [
        pods.gateway(gateway.pod_id, &gateway.host),
        cell(&gateway.driver),
        cell(&gateway.tunnel_ip),
        cell(&gateway.drained),
        cell(&status.wanted.networks),
        cell(&held.map(|it| it.active)),
        state,
    ]
}
