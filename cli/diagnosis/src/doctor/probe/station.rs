//! One gateway's part in the probe: getting its two ports up, and sending from the second.

use std::sync::Arc;

use tokio::time::{Instant, sleep};
use trefoil_l2gw_drivers::{Driver, Drivers};
use trefoil_l2gw_protocol::{Mac, ProbeFrame, ProbePort, Role};
use trefoil_store::table::{Gateway, Pod};
use trefoil_xjob::{Clients, Vault};

use super::network::{Network, Port};
use super::trial::Place;
use super::{CHECK, PAUSE};
use crate::Finding;
use crate::finding::Check;

const SEE_JOBS: &str = "Look for the cause in `trefoil jobs list`, while the probe runs.";

/// An agent that answers.
pub(super) struct Candidate<'a> {
    pub(super) pod: &'a Pod,
    gateway: &'a Gateway,
    driver: Arc<dyn Driver>,
    check: Check,
}

/// One whose gateway is ready and whose probe is wired.
pub(super) struct Station<'a> {
    pub(super) candidate: Candidate<'a>,
    pub(super) place: Place,
}

/// What stands in the way of a station, and what to report of it.
enum Obstacle {
    Passing(Box<Finding>),
    Lasting(Box<Finding>),
}

impl<'a> Candidate<'a> {
    pub(super) async fn ask(
        drivers: &Drivers,
        vault: &Vault,
        pod: &'a Pod,
        gateway: &'a Gateway,
    ) -> Result<Self, Box<Finding>> {
        let Gateway { url, credential, ca_certificate, host, .. } = gateway;
        let check = Check::new(CHECK, format!("{}/{host}", pod.region_name));
        let asking = async {
            let driver = drivers.agent(url, &vault.open(credential)?, ca_certificate.as_deref())?;
            driver.networks().await.map(|_| driver)
        };
        match asking.await {
            Ok(driver) => Ok(Self { pod, gateway, driver, check }),
            Err(error) => Err(check.unchecked(error).into()),
        }
    }

    pub(super) async fn set_up(
        self,
        clients: &Clients,
        network: &Network,
        deadline: Instant,
    ) -> Result<Station<'a>, Box<Finding>> {
        let (host, check) = (&self.gateway.host, &self.check);
        let port = network.add_port(host).await.map_err(|error| {
            let remedy = "Remove that cause. The ports count against the service project's quota.";
            check.failed(format!("cannot make a port on the host: {}", error.detail()), remedy)
        })?;
        if port.is_unbindable() {
            return Err(self.unbindable().into());
        }
        loop {
            match self.advance(clients, network, port.mac_address).await {
                Ok(()) => break,
                Err(Obstacle::Passing(_)) if Instant::now() < deadline => sleep(PAUSE * 2).await,
                Err(Obstacle::Passing(finding) | Obstacle::Lasting(finding)) => {
                    return Err(finding);
                }
            }
        }
        let place = Place::new(&self.pod.region_name, host, port.mac_address);
        Ok(Station { candidate: self, place })
    }

    /// Takes every step that can be taken now. Each can be repeated.
    async fn advance(
        &self,
        clients: &Clients,
        network: &Network,
        mac: Mac,
    ) -> Result<(), Obstacle> {
        let (host, check) = (&self.gateway.host, &self.check);
        let waiting =
            |what: &str, remedy: &str| Obstacle::Passing(check.failed(what, remedy).into());
        let unanswered = |why: String| Obstacle::Passing(check.unchecked(why).into());
        let wiring = format!(
            "See that Neutron's Open vSwitch agent or ovn-controller runs on {host}, and that the \
             gateway's --bridge and --track are right."
        );

        let (pod, filter) = (clients.of(self.pod).neutron(), mac.to_string());
        let copies = pod.list::<Port>("ports", &[("mac_address", &filter)]).await;
        let copies = copies.map_err(|error| unanswered(error.detail()))?;
        let Some(copy) = copies.iter().find(|copy| copy.mac_address == mac) else {
            return Err(waiting("the pod has not got the probe's port", SEE_JOBS));
        };
        if copy.is_unbindable() {
            return Err(Obstacle::Lasting(self.unbindable().into()));
        }

        match self.driver.observe(network.id).await.map_err(|it| unanswered(it.to_string()))? {
            None => return Err(waiting("the gateway has not been given the network", SEE_JOBS)),
            Some(seen) if !seen.ready => {
                return Err(waiting("the pod has not wired the gateway's port", &wiring));
            }
            Some(_) => {}
        }

        let port = ProbePort { port_id: copy.id, port_mac: mac };
        let plugged = self.driver.plug_probe(network.id, port).await;
        if !plugged.map_err(|error| unanswered(error.to_string()))? {
            let why = "its port is up, but it sends no frames: it is a simulated agent";
            return Err(Obstacle::Lasting(check.unchecked(why).into()));
        }
        let report = self.driver.probe(network.id, &[]).await;
        if !report.map_err(|error| unanswered(error.to_string()))?.wired || copy.status != "ACTIVE"
        {
            return Err(waiting("the pod has not wired the probe's port", &wiring));
        }
        Ok(())
    }

    fn unbindable(&self) -> Finding {
        self.check.failed(
            format!("the pod cannot bind a port to host {}", self.gateway.host),
            "See that `openstack network agent list` in the pod has that host, alive. Correct the \
             name with `trefoil gateways set --host`.",
        )
    }
}

impl Station<'_> {
    /// Also learns what the host has seen.
    pub(super) async fn send(&mut self, network: &Network, frames: &[ProbeFrame]) {
        // Any beyond these have their turn when some have arrived.
        let frames = &frames[..frames.len().min(ProbeFrame::MOST)];
        match self.candidate.driver.probe(network.id, frames).await {
            Ok(report) => (self.place.seen, self.place.silence) = (report, None),
            Err(error) => self.place.silence = Some(error.to_string()),
        }
    }

    /// Collects the last frames, and learns whether this gateway forwards.
    pub(super) async fn conclude(&mut self, network: &Network) {
        self.send(network, &[]).await;
        match self.candidate.driver.observe(network.id).await {
            Ok(seen) => self.place.is_active = seen.is_some_and(|seen| seen.role == Role::Active),
            Err(error) => self.place.silence = Some(error.to_string()),
        }
    }
}
