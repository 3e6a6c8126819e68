//! What the agent knows of its links, and what follows from that for the host.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;
use std::time::{Duration, Instant};

use trefoil_l2gw_protocol::{ObservedLink, ObservedLinks, Wanted};

use super::record::{Record, Stage};
use super::tunnel::{Session, Status};
use crate::agent::Fault;
use crate::agent::catalog::Catalog;
use crate::agent::plan::Options;
use crate::agent::state::StateFile;

/// Clear packets are taken for this long after a link has switched, since its other end may be later.
const OVERLAP: Duration = Duration::from_secs(3);

/// Which packets must not pass outside WireGuard.
#[derive(Clone, Debug, Default, PartialEq)]
pub(in crate::agent) struct Closure {
    pub(in crate::agent) tunnel_ips: BTreeSet<IpAddr>,
    /// Those of VXLAN and the heartbeats.
    pub(in crate::agent) udp_ports: BTreeSet<u16>,
    pub(in crate::agent) to: BTreeSet<IpAddr>,
    pub(in crate::agent) from: BTreeSet<IpAddr>,
    /// The gateways that are not in `from`.
    pub(in crate::agent) clear: BTreeSet<IpAddr>,
}

/// The agent's UDP ports.
#[derive(Clone, Copy)]
pub(in crate::agent) struct Ports {
    pub(in crate::agent) vxlan: u16,
    pub(in crate::agent) heartbeat: u16,
    pub(in crate::agent) wireguard: u16,
}

/// What the networks may be using. It shrinks only while all of them are as wanted.
#[derive(Default)]
pub(in crate::agent) struct Coverage {
    tunnel_ips: BTreeSet<IpAddr>,
    udp_ports: BTreeSet<u16>,
    pub(super) gateways: BTreeSet<IpAddr>,
}

pub(super) struct State {
    pub(super) record: Record,
    /// Without one, nothing outlives the process.
    file: Option<StateFile>,
    pub(super) ports: Ports,
    pub(super) coverage: Coverage,
    /// As last made.
    pub(super) closure: Option<Closure>,
    pub(super) status: Option<Status>,
    switched_at: BTreeMap<IpAddr, Instant>,
}

impl State {
    pub(super) fn new(
        record: Record,
        file: Option<StateFile>,
        coverage: Coverage,
        ports: Ports,
    ) -> Self {
        let (closure, status, switched_at) = Default::default();
        Self { record, file, ports, coverage, closure, status, switched_at }
    }

    pub(super) fn save(&mut self, record: Record) -> Result<(), Fault> {
        let is_news =
            Record { generation: self.record.generation, ..record.clone() } != self.record;
        if let Some(file) = self.file.as_ref().filter(|_| is_news) {
            file.save(&record)?;
        }
        self.record = record;
        Ok(())
    }

    pub(super) fn wanted_closure(&self) -> Closure {
        let Self { record, coverage, ports, .. } = self;
        let gateways = || coverage.gateways.iter().chain(record.links.keys()).copied();
        let from_stage = |least| gateways().filter(|&it| record.stage(it) >= least).collect();
        Closure {
            tunnel_ips: coverage.tunnel_ips.iter().copied().chain(record.tunnel_ip).collect(),
            udp_ports: &coverage.udp_ports | &[ports.vxlan, ports.heartbeat].into(),
            to: from_stage(Stage::Switching),
            from: from_stage(Stage::Encrypted),
            clear: gateways().filter(|&it| record.stage(it) < Stage::Encrypted).collect(),
        }
    }

    /// Takes links that were clear a stage further. Returns whether any has moved.
    pub(super) fn advance(&mut self) -> Result<bool, Fault> {
        let mut record = self.record.clone();
        self.switched_at.retain(|&address, _| record.stage(address) == Stage::Switching);
        for (&address, link) in &mut record.links {
            if link.stage == Stage::Waiting && self.link(address).has_session() {
                link.stage = Stage::Switching;
            }
            if link.stage == Stage::Switching
                && self.switched_at.entry(address).or_insert_with(Instant::now).elapsed() >= OVERLAP
            {
                tracing::info!(peer = %address, "the link is encrypted now");
                link.stage = Stage::Encrypted;
            }
        }
        let has_moved = record != self.record;
        self.save(record).map(|()| has_moved)
    }

    pub(super) fn link(&self, address: IpAddr) -> ObservedLink {
        let session = self.status.as_ref().and_then(|status| status.session_with(address));
        ObservedLink {
            state: self.record.stage(address).into(),
            endpoint: session.map(|it| it.peer.endpoint),
            handshake_seconds: session.and_then(Session::age).map(|age| age.as_secs()),
        }
    }

    pub(super) fn report(&self) -> ObservedLinks {
        ObservedLinks {
            public_key: self.record.private_key.public(),
            port: self.ports.wireguard,
            implementation: self.status.as_ref().map(|status| status.implementation),
            peers: self.record.links.keys().map(|&address| (address, self.link(address))).collect(),
        }
    }
}

impl Ports {
    pub(in crate::agent) const DEFAULT: Self =
        Self { vxlan: Options::DEFAULT.udp_port, heartbeat: 9797, wireguard: 9798 };
}

impl Coverage {
    pub(in crate::agent) fn of(catalog: &Catalog) -> Self {
        let mut coverage = Self::default();
        catalog.each(|_, network| coverage.add(network));
        coverage
    }

    pub(super) fn add(&mut self, network: &Wanted) {
        self.tunnel_ips.insert(network.tunnel_ip);
        self.udp_ports.extend(network.udp_port);
        self.gateways.extend(network.other_gateways());
    }
}
