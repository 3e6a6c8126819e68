//! `trefoil doctor`

use std::collections::BTreeMap;
use std::time::Duration;

use clap::{Args, value_parser};
use trefoil_diagnosis::Status;
use trefoil_diagnosis::doctor::{
    self, ServiceConfigs, Setup, check_adopted, check_take_over, examine,
};
use trefoil_gateway::{Config, SERVICES};
use trefoil_operator::{Exit, Failure, print, print_json};
use trefoil_pods::{Cloud, Service};
use trefoil_store::table::compute::Limited;
use trefoil_store::value::QuotaResource;

use crate::findings::{count, table};
use crate::{ConfigFile, Outcome, misconfigured, stop_signal};

#[derive(Args)]
#[command(mut_group("ServiceConfigs", |group| group.requires("take_over")))]
pub(crate) struct Arguments {
    #[command(flatten)]
    file: ConfigFile,
    /// How long to wait for each answer
    #[arg(long, value_name = "SECONDS", default_value_t = 10)]
    #[arg(value_parser = value_parser!(u64).range(1..=600))]
    timeout: u64,
    /// Also send real frames between every two pods, on a throw-away network
    #[arg(long)]
    probe: bool,
    /// Also check that this pod's services would work after `trefoil catalog take-over`
    #[arg(long, value_name = "POD")]
    take_over: Option<String>,
    #[command(flatten)]
    configs: ServiceConfigs,
    /// Print a JSON list
    #[arg(long)]
    json: bool,
}

pub(crate) async fn run(arguments: Arguments) -> Outcome {
    let Arguments { file, timeout, probe, take_over, configs, json } = arguments;
    let setup = setup(file.load().map_err(misconfigured)?, Duration::from_secs(timeout));
    let (mut findings, mut is_interrupted) = (examine(&setup).await, false);
    if let Some(region) = take_over {
        let cloud = Cloud::new(setup.credentials.clone(), setup.clients.clone())?;
        findings.extend(check_take_over(&cloud, &region, &configs).await);
        findings.push(check_adopted(&cloud, &setup.database_url, &region).await);
    }
    if probe {
        let signal = stop_signal()?;
        let stop = async {
            signal.await;
            eprintln!("trefoil: deleting the probe's network");
            is_interrupted = true;
        };
        findings.extend(doctor::probe(&setup, stop).await);
    }
    let [ok, warned, unchecked, failed] =
        [Status::Ok, Status::Warning, Status::Unchecked, Status::Failed]
            .map(|it| count(&findings, it));
    let sum = format!("{failed} failed, {warned} with a warning, {unchecked} not checked, {ok} ok");
    if json { print_json(&findings) } else { print(table(&findings)) }?;
    if is_interrupted {
        return Err(Failure::new(Exit::Failed, "the probe was interrupted".to_owned()).into());
    }
    if failed > 0 {
        return Err(Failure::new(Exit::Findings, sum).into());
    }
    if !json {
        let caveat =
            if probe { "" } else { "No frame was sent through the pods: --probe does that.\n" };
        print(format!("\n{caveat}{sum}"))?;
    }
    Ok(())
}

fn setup(config: Config, deadline: Duration) -> Setup {
    let Config { api, database_url, credentials, clients, network, compute, volume, jobs, .. } =
        config;
    let root = api.told_url();
    let url = |path| root.as_ref().map(|root| format!("{root}{path}"));
    let of_volumes =
        volume.terms.quotas.0.iter().map(|(measure, limit)| (&measure.resource, limit));
    // Subnet pools never leave the top.
    let copied = network.quotas.iter().filter(|(kind, _)| **kind != QuotaResource::SubnetPool);
    // Hardly any client injects files, and Nova does not heed its quotas for networks.
    let is_retired = |it| Limited::OF_FILES.contains(it) || Limited::OF_NETWORKS.contains(it);
    let of_servers = compute.quotas.0.iter().filter(|(resource, _)| !is_retired(resource));
    let quotas = [
        (Service::Network, by_name(copied)),
        (Service::Compute, by_name(of_servers)),
        (Service::Volume, by_name(of_volumes)),
    ];
    Setup {
        credentials,
        clients,
        vault: trefoil_xjob::Vault(jobs.credential_key),
        database_url,
        services: SERVICES.iter().map(|&(kind, _, path)| (kind, url(path))).collect(),
        region: api.region,
        quotas: quotas.into(),
        network,
        raises_quotas: jobs.raise_quotas,
        deadline,
    }
}

fn by_name<'a>(
    limits: impl IntoIterator<Item = (impl ToString, &'a i64)>,
) -> BTreeMap<String, i64> {
    limits.into_iter().map(|(resource, &limit)| (resource.to_string(), limit)).collect()
}
