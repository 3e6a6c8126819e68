//! What gateways say to one another, and which of them are alive.

use std::collections::BTreeMap;
use std::net::IpAddr;

use serde::{Deserialize, Serialize};
use trefoil_l2gw_protocol::Claim;

/// Ticks of silence after which a gateway's host is also sent ICMP echo requests.
const LATE: u64 = 2;
/// After these it counts as unreachable.
const SILENT: u64 = 5;
/// After these without an echo either, a holder that hears nobody else stops forwarding.
const LOST: u64 = 6;
/// After these another takes its networks, which a holder that is cut off has let go of by then.
const GONE: u64 = 8;

/// This gateway's tunnel address, and another's.
pub(super) type Path = (IpAddr, IpAddr);

/// One UDP datagram, as JSON. Fields that a later version adds are ignored.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Beat {
    /// Another number with each start of the sender.
    pub(super) run: u32,
    /// The gateways that the sender hears.
    pub(super) hears: Vec<IpAddr>,
    pub(super) notices: Vec<Notice>,
}

/// A [`Claim`] as gateways know it. The greater is the newer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) struct KeyedClaim {
    pub(super) number: u64,
    pub(super) holder: IpAddr,
    /// What stops the holder's kernel.
    pub(super) key: u64,
}

impl KeyedClaim {
    pub(super) fn without_key(self) -> Claim {
        Claim { number: self.number, holder: self.holder }
    }
}

/// Where the sender stands on one network.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Notice {
    pub(super) vni: u32,
    /// The newest claim that it knows of in its own pod.
    pub(super) ours: Option<KeyedClaim>,
    /// The same for the receiver's pod, if that is another.
    pub(super) yours: Option<KeyedClaim>,
    pub(super) ready: bool,
    /// How many other pods it exchanges heartbeats with.
    pub(super) reach: usize,
    /// Whether it is preferred to the holder, and has been fit for long enough.
    pub(super) asks: bool,
    pub(super) forwarding: bool,
}

pub(super) struct Contacts {
    /// Counts this process's own ticks, so that its being held up is not taken for others' silence.
    pub(super) now: u64,
    /// For how many ticks a host whose agent is silent is trusted to go on forwarding.
    restart: u64,
    all: BTreeMap<Path, Contact>,
    /// When an address in the pod's own network last answered. `None` if none is tracked.
    last_from_pod: Option<u64>,
}

#[derive(Default)]
struct Contact {
    networks: usize,
    /// `None` until it is first heard.
    run: Option<u32>,
    /// Goes up with each break in its heartbeats.
    session: u64,
    hears: Vec<IpAddr>,
    last_beat: u64,
    /// A heartbeat or an echo.
    last_sign: u64,
}

impl Contacts {
    pub(super) fn new(restart: u64, tracks: bool) -> Self {
        Self { now: 0, restart, all: BTreeMap::new(), last_from_pod: tracks.then_some(0) }
    }

    /// Counts one more network that uses the path.
    pub(super) fn hold(&mut self, path: Path) {
        let new = Contact { last_beat: self.now, last_sign: self.now, ..Contact::default() };
        self.all.entry(path).or_insert(new).networks += 1;
    }

    pub(super) fn release(&mut self, path: Path) {
        self.all.entry(path).and_modify(|contact| contact.networks -= 1);
        if self.all.get(&path).is_some_and(|contact| contact.networks == 0) {
            self.all.remove(&path);
        }
    }

    pub(super) fn paths(&self) -> impl Iterator<Item = Path> {
        self.all.keys().copied()
    }

    /// Whether the heartbeat is the first after a break. `None` if the sender is a stranger.
    pub(super) fn hear(&mut self, path: Path, beat: &Beat) -> Option<bool> {
        let unbroken = self.heard(path).is_some_and(|contact| contact.run == Some(beat.run));
        let contact = self.all.get_mut(&path)?;
        contact.session += u64::from(!unbroken);
        (contact.run, contact.last_beat, contact.last_sign) = (Some(beat.run), self.now, self.now);
        contact.hears.clone_from(&beat.hears);
        Some(!unbroken)
    }

    pub(super) fn echo(&mut self, path: Path) {
        self.all.entry(path).and_modify(|contact| contact.last_sign = self.now);
    }

    pub(super) fn echo_from_pod(&mut self) {
        self.last_from_pod = Some(self.now);
    }

    /// Heartbeats cross the WAN, and so say nothing of the host's link to its own pod.
    pub(super) fn reaches_pod(&self) -> bool {
        self.last_from_pod.is_none_or(|last| self.now - last < SILENT)
    }

    /// `None` while it is silent.
    pub(super) fn session(&self, path: Path) -> Option<u64> {
        self.heard(path).map(|contact| contact.session)
    }

    pub(super) fn is_mutual(&self, path: Path) -> bool {
        self.heard(path).is_some_and(|contact| contact.hears.contains(&path.0))
    }

    pub(super) fn is_late(&self, path: Path) -> bool {
        self.all.get(&path).is_some_and(|contact| self.now - contact.last_beat >= LATE)
    }

    /// Whether its agent was still heard shortly before a silence that has just made it lost.
    pub(super) fn was_running(&self, path: Path) -> bool {
        self.all.get(&path).is_some_and(|it| it.run.is_some() && self.now - it.last_beat < 2 * LOST)
    }

    pub(super) fn is_lost(&self, path: Path) -> bool {
        self.all.get(&path).is_none_or(|contact| self.now - contact.last_sign >= LOST)
    }

    /// Whether neither we nor any witness hears the holder. If its kernel still answers, its agent
    /// may only be restarting while the frames go on flowing.
    pub(super) fn is_gone(
        &self,
        me: IpAddr,
        holder: IpAddr,
        mut witnesses: impl Iterator<Item = IpAddr>,
    ) -> bool {
        let silent = self.all.get(&(me, holder)).is_some_and(|contact| {
            self.now - contact.last_sign >= GONE
                || self.now - contact.last_beat >= self.restart.max(GONE)
        });
        let vouches =
            |witness| self.heard((me, witness)).is_some_and(|w| w.hears.contains(&holder));
        silent && !witnesses.any(vouches)
    }

    fn heard(&self, path: Path) -> Option<&Contact> {
        self.all.get(&path).filter(|it| it.run.is_some() && self.now - it.last_beat < SILENT)
    }
}
