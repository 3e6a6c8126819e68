//! `trefoil catalog`

use clap::{Args, Subcommand};
use secrecy::ExposeSecret;
use trefoil_diagnosis::Status;
use trefoil_diagnosis::doctor::{ServiceConfigs, check_adopted, check_take_over};
use trefoil_gateway::{Config, StartError, register_catalog, take_over_catalog};
use trefoil_operator::{Exit, Failure, print, printable};
use trefoil_plugin::pod::zone;
use trefoil_pods::Cloud;
use trefoil_store::Store;

use crate::findings::{count, table};
use crate::{ConfigFile, Outcome};

#[derive(Subcommand)]
pub(crate) enum Action {
    /// Add trefoil's region and endpoints, or correct them
    Register(ConfigFile),
    /// Point a pod's public endpoints at trefoil, so that its region's clients come here
    TakeOver {
        #[command(flatten)]
        of: OfPod,
        #[command(flatten)]
        configs: ServiceConfigs,
        /// Even if projects that are not adopted then lose sight of their networks
        #[arg(long)]
        allow_unadopted: bool,
    },
    /// Give a pod its public endpoints back
    HandBack(OfPod),
}

#[derive(Args)]
pub(crate) struct OfPod {
    /// Its region
    pod: String,
    #[command(flatten)]
    file: ConfigFile,
}

pub(crate) async fn run(action: Action) -> Outcome {
    match action {
        Action::Register(file) => register(&file.load()?).await.map(drop),
        Action::TakeOver { of, configs, allow_unadopted } => {
            take_over(&of.file.load()?, &of.pod, &configs, allow_unadopted).await
        }
        Action::HandBack(OfPod { pod, file }) => hand_back(&file.load()?, &pod).await,
    }
}

/// Returns the URL that it has registered.
async fn register(config: &Config) -> Result<String, Box<dyn std::error::Error>> {
    let api = &config.api;
    let Some(url) = api.told_url() else {
        return Err(format!("clients cannot reach {}; set api.public_url", api.listen).into());
    };
    let changes = register_catalog(&cloud(config)?, &api.region, &url).await;
    for change in changes.map_err(|error| error.detail())? {
        print(change)?;
    }
    print(format!("Region {} is served by {url}.", api.region))?;
    Ok(url)
}

async fn take_over(
    config: &Config,
    wanted: &str,
    configs: &ServiceConfigs,
    allow_unadopted: bool,
) -> Outcome {
    let store = Store::open_read_only(config.database_url.expose_secret())
        .await
        .map_err(StartError::from)?;
    let mut pods = zone::hosting_pods(store.read()).await?.into_iter();
    let pod =
        pods.find(|it| it.region_name.eq_ignore_ascii_case(wanted) || it.id.to_string() == wanted);
    let pod =
        pod.ok_or_else(|| Failure::new(Exit::NotFound, format!("there is no pod '{wanted}'")))?;
    if pod.is_foreign() {
        let why = "has a Keystone of its own, whose users cannot log in at the top";
        return Err(Failure::new(Exit::Conflict, format!("pod {wanted} {why}")).into());
    }
    let (region, cloud) = (pod.region_name, cloud(config)?);
    let mut findings = check_take_over(&cloud, &region, configs).await;
    if !allow_unadopted {
        findings.push(check_adopted(&cloud, &config.database_url, &region).await);
    }
    print(table(&findings))?;
    if count(&findings, Status::Failed) > 0 {
        return Err(Failure::new(Exit::Findings, "the catalog is unchanged".to_owned()).into());
    }
    // Trefoil knows an endpoint that it has taken over by the URL of its own.
    let url = register(config).await?;
    for change in take_over_catalog(&cloud, &region, &url).await? {
        print(change)?;
    }
    Ok(print(printable(&format!(
        "Region {region} is served by {url} too, for clients that log in from now on."
    )))?)
}

/// It needs no database, since it is the way out when trefoil is broken.
async fn hand_back(config: &Config, wanted: &str) -> Outcome {
    let cloud = cloud(config)?;
    if cloud.endpoints_of(wanted).await.map_err(|error| error.detail())?.is_empty() {
        return Err(
            Failure::new(Exit::NotFound, format!("the catalog has no region '{wanted}'")).into()
        );
    }
    for change in cloud.hand_back(wanted).await.map_err(|error| error.detail())? {
        print(change)?;
    }
    Ok(print(printable(&format!("Region {wanted} is served by its pod.")))?)
}

fn cloud(config: &Config) -> Result<Cloud, trefoil_pods::SetupError> {
    Cloud::new(config.credentials.clone(), config.clients.clone())
}
