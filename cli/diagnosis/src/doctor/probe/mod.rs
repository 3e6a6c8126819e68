//! Real frames between every two pods, on a network that is made for the purpose.
//!
//! The network is asked of the top's API, so it is stretched as a tenant's would be. On each
//! gateway's host it gets one more port, which that host's agent plugs like a server's. A frame so
//! passes the first pod's switches, its active gateway, the WAN, and the same in the second pod.

mod network;
mod station;
mod trial;

use std::collections::BTreeSet;
use std::time::Duration;

use futures::future::join_all;
use network::Network;
use station::{Candidate, Station};
use tokio::time::{Instant, sleep, timeout};
use trefoil_l2gw_drivers::Drivers;
use trefoil_l2gw_protocol::ProbeFrame;
use trefoil_plugin::intent::PROBE_LIFETIME;
use trefoil_pods::{Cloud, Options};
use trefoil_xjob::Clients;
use trial::{Place, Trial};

use super::Setup;
use super::database::{self, Records};
use crate::Finding;
use crate::finding::Check;

const CHECK: &str = "probe";
const PAUSE: Duration = Duration::from_millis(500);
/// The top answers a change only once the pods have it, or after ten seconds.
const CHANGE_DEADLINE: Duration = Duration::from_secs(60);

/// Gives up when `stop` resolves. In any case it then deletes what it has made.
pub async fn probe(setup: &Setup, stop: impl Future<Output = ()>) -> Vec<Finding> {
    let check = Check::new(CHECK, "all");
    let (_, Some(records)) = database::read(setup).await else {
        return vec![check.unchecked("the gateways are listed in the database")];
    };
    let (candidates, mut findings) = candidates(setup, &records).await;
    if !spans_pods(&candidates) {
        findings.push(check.unchecked("it needs two pods with an agent that answers"));
        return findings;
    }
    let options = Options { timeout: CHANGE_DEADLINE.max(setup.deadline), ..setup.clients.clone() };
    let cloud = match Cloud::new(setup.credentials.clone(), options) {
        Ok(cloud) => cloud,
        Err(error) => return vec![check.unchecked(error)],
    };
    // Not interrupted, or the network might appear after it has been looked for.
    let network = match Network::create(setup, &cloud).await {
        Ok(network) => network,
        Err(error) => {
            let remedy = "See that `trefoil serve` runs, and that the catalog has its endpoints.";
            findings
                .push(check.failed(format!("cannot make a network: {}", error.detail()), remedy));
            return findings;
        }
    };
    let clients = records.clients(setup, &cloud);
    findings.extend(tokio::select! {
        found = exercise(setup, &clients, &network, candidates) => found,
        () = stop => vec![check.unchecked("it was interrupted")],
    });
    if let Err(error) = network.delete().await {
        findings.push(check.warning(
            format!("network {} is left: {}", network.id, error.detail()),
            "Wait: trefoil deletes it within ten minutes.",
        ));
    }
    findings
}

/// The agents that answer, and why the other gateways and pods take no part.
async fn candidates<'a>(setup: &Setup, records: &'a Records) -> (Vec<Candidate<'a>>, Vec<Finding>) {
    let drivers = Drivers::new(setup.deadline);
    let (mut asking, mut findings) = (Vec::new(), Vec::new());
    for pod in &records.pods {
        let check = Check::new(CHECK, &pod.region_name);
        let own = Vec::from_iter(records.mesh.gateways.iter().filter(|it| it.pod_id == pod.id));
        if own.is_empty() {
            findings.push(check.unchecked("it has no L2 gateway"));
        } else if own.iter().any(|gateway| gateway.switch.is_some()) {
            findings.push(check.unchecked(
                "its gateway is a hardware switch, which can neither send nor see a probe's frames",
            ));
        } else {
            asking.extend(
                own.into_iter().map(|gateway| Candidate::ask(&drivers, &setup.vault, pod, gateway)),
            );
        }
    }
    let (candidates, silent) = split(join_all(asking).await);
    (candidates, [findings, silent].concat())
}

async fn exercise(
    setup: &Setup,
    clients: &Clients,
    network: &Network,
    candidates: Vec<Candidate<'_>>,
) -> Vec<Finding> {
    // Both together end before the top takes the network to be abandoned.
    let for_ports = (setup.deadline * 6).min(PROBE_LIFETIME * 3 / 5);
    let for_frames = (setup.deadline * 2).min(PROBE_LIFETIME / 5);

    let deadline = Instant::now() + for_ports;
    let setting_up = candidates.into_iter().map(|it| it.set_up(clients, network, deadline));
    let (mut stations, mut findings) = split(join_all(setting_up).await);
    if !spans_pods(stations.iter().map(|station| &station.candidate)) {
        findings.push(Check::new(CHECK, "all").unchecked("no frame was sent: it needs two pods"));
        return findings;
    }

    let trials = trial::plan(&places(&stations), network.mtu);
    // When the time is up, the frames that are missing are the finding.
    let _ = timeout(for_frames, send_until_all_arrive(network, &mut stations, &trials)).await;
    join_all(stations.iter_mut().map(|station| station.conclude(network))).await;
    findings.extend(trial::judge(&places(&stations), &trials, network.mtu));
    findings
}

/// A pod takes some seconds to install its flows and to elect a gateway, so frames are repeated.
async fn send_until_all_arrive(network: &Network, stations: &mut [Station<'_>], trials: &[Trial]) {
    loop {
        let (places, mut frames) =
            (places(stations), vec![Vec::<ProbeFrame>::new(); stations.len()]);
        for trial in trials.iter().filter(|trial| !trial.has_arrived(&places)) {
            if !frames[trial.from].contains(&trial.frame) {
                frames[trial.from].push(trial.frame);
            }
        }
        if frames.iter().all(Vec::is_empty) {
            return;
        }
        join_all(stations.iter_mut().zip(&frames).map(|(it, frames)| it.send(network, frames)))
            .await;
        sleep(PAUSE).await;
    }
}

fn places(stations: &[Station]) -> Vec<Place> {
    stations.iter().map(|station| station.place.clone()).collect()
}

fn spans_pods<'a, 'b: 'a>(candidates: impl IntoIterator<Item = &'a Candidate<'b>>) -> bool {
    BTreeSet::from_iter(candidates.into_iter().map(|it| it.pod.id)).len() > 1
}

fn split<T>(outcomes: Vec<Result<T, Box<Finding>>>) -> (Vec<T>, Vec<Finding>) {
    let (mut sound, mut findings) = (Vec::new(), Vec::new());
    for outcome in outcomes {
        match outcome {
            Ok(it) => sound.push(it),
            Err(finding) => findings.push(*finding),
        }
    }
    (sound, findings)
}
