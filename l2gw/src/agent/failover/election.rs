//! All of an agent's seats: what comes in, what changes, and what is to be said. No I/O.
//!
//! A heartbeat carries the notices that have changed lately and a share of the rest in turn, so it
//! stays small however many networks there are.

use std::collections::{BTreeMap, BTreeSet};
use std::mem;
use std::net::IpAddr;

use trefoil_l2gw_protocol::Wanted;

use super::contacts::{Beat, Contacts, KeyedClaim, Notice, Path};
use super::seat::Seat;
use super::{Condition, Standing, Steering};

/// So many fit a packet even with IPv6 addresses.
const NOTICES_IN_A_BEAT: usize = 4;
/// The ticks in which a change is repeated, in case it was lost.
const REPEATS: u8 = 2;
/// Every notice goes out at least once in so many ticks.
const CYCLE: usize = 25;
/// Planned switches in one tick. More would make the last network wait for all the others.
const SWITCHES: usize = 8;

pub(super) struct Election {
    run: u32,
    contacts: Contacts,
    seats: BTreeMap<u32, Seat>,
    switches: usize,
    /// What each seat last told its pod, to notice a change.
    told: BTreeMap<u32, Notice>,
    urgent: BTreeSet<u32>,
    repeats: BTreeMap<u32, u8>,
    /// The last VNI whose turn it was.
    cursor: u32,
    /// The networks whose data plane must follow, and whether to announce their MACs.
    turned: BTreeMap<u32, bool>,
}

impl Election {
    pub(super) fn new(run: u32, restart_ticks: u64, tracks: bool) -> Self {
        Self {
            run,
            contacts: Contacts::new(restart_ticks, tracks),
            seats: BTreeMap::new(),
            switches: SWITCHES,
            told: BTreeMap::new(),
            urgent: BTreeSet::new(),
            repeats: BTreeMap::new(),
            cursor: 0,
            turned: BTreeMap::new(),
        }
    }

    pub(super) fn configure(&mut self, wanted: &Wanted) {
        let former = self.paths_of(wanted.vni);
        let seat = self.seats.entry(wanted.vni).or_insert_with(|| Seat::new(wanted.settings()));
        seat.configure(wanted.settings());
        let paths = self.paths_of(wanted.vni);
        if paths != former {
            self.spread(wanted.vni);
        }
        paths.into_iter().for_each(|path| self.contacts.hold(path));
        former.into_iter().for_each(|path| self.contacts.release(path));
        self.update(wanted.vni, |_, _| {});
    }

    pub(super) fn forget(&mut self, vni: u32) {
        self.paths_of(vni).into_iter().for_each(|path| self.contacts.release(path));
        self.seats.remove(&vni);
        self.told.remove(&vni);
    }

    pub(super) fn report(&mut self, vni: u32, condition: Condition) {
        self.update(vni, |seat, _| seat.report(condition));
    }

    pub(super) fn announce(&mut self, vni: u32) {
        self.update(vni, |seat, _| seat.must_announce = true);
    }

    pub(super) fn steering(&self, vni: u32) -> Steering {
        self.seats.get(&vni).map(Seat::steering).unwrap_or_default()
    }

    pub(super) fn standing(&self, vni: u32) -> Standing {
        let reachable = |path: Path| (path.1, self.contacts.is_mutual(path));
        Standing {
            is_detached: !self.contacts.reaches_pod(),
            claim: self.seats.get(&vni).and_then(|seat| seat.claim).map(KeyedClaim::without_key),
            reachable: self.paths_of(vni).into_iter().map(reachable).collect(),
        }
    }

    pub(super) fn hear(&mut self, path: Path, beat: &Beat) {
        let Some(after_a_break) = self.contacts.hear(path, beat) else { return };
        if after_a_break {
            tracing::info!(gateway = %path.1, "heartbeats arrive");
            self.vnis().into_iter().for_each(|vni| self.spread(vni));
        }
        for &notice in &beat.notices {
            let mut is_news = false;
            if self.seats.get(&notice.vni).is_some_and(|seat| seat.wanted.tunnel_ip == path.0) {
                self.update(notice.vni, |seat, all| is_news = seat.hear(path.1, notice, all));
            }
            self.urgent.extend(is_news.then_some(notice.vni));
        }
    }

    pub(super) fn echo(&mut self, path: Path) {
        self.contacts.echo(path);
    }

    pub(super) fn echo_from_pod(&mut self) {
        self.contacts.echo_from_pod();
    }

    /// Lets time pass, and returns a heartbeat or several for every other gateway.
    pub(super) fn tick(&mut self) -> Vec<(Path, Beat)> {
        self.contacts.now += 1;
        self.switches = SWITCHES;
        self.urgent.extend(self.repeats.keys());
        self.repeats.retain(|_, left| {
            *left -= 1;
            *left > 0
        });
        let vnis = self.vnis();
        vnis.iter().for_each(|&vni| self.update(vni, |_, _| {}));
        let (done, waiting) = vnis.split_at(vnis.partition_point(|&vni| vni <= self.cursor));
        let share = vnis.len().div_ceil(CYCLE).max(NOTICES_IN_A_BEAT);
        for &vni in waiting.iter().chain(done).take(share) {
            self.urgent.insert(vni);
            self.cursor = vni;
        }
        self.beats(self.contacts.paths().map(|path| (path, Vec::new())).collect())
    }

    /// What should not wait for the next tick.
    pub(super) fn news(&mut self) -> Vec<(Path, Beat)> {
        self.beats(BTreeMap::new())
    }

    pub(super) fn has_news(&self) -> bool {
        !self.urgent.is_empty()
    }

    /// The gateways whose hosts should be asked for an echo.
    pub(super) fn late(&self) -> Vec<Path> {
        self.contacts.paths().filter(|&path| self.contacts.is_late(path)).collect()
    }

    pub(super) fn tunnel_ips(&self) -> BTreeSet<IpAddr> {
        self.contacts.paths().map(|(local, _)| local).collect()
    }

    pub(super) fn has_turned(&self) -> bool {
        !self.turned.is_empty()
    }

    pub(super) fn take_turned(&mut self) -> BTreeMap<u32, bool> {
        mem::take(&mut self.turned)
    }

    fn beats(&mut self, mut notices: BTreeMap<Path, Vec<Notice>>) -> Vec<(Path, Beat)> {
        let urgent = mem::take(&mut self.urgent);
        for seat in urgent.iter().filter_map(|vni| self.seats.get(vni)) {
            for other in seat.others().filter(|_| seat.is_contested()) {
                let notice = seat.notice_for(other, self.contacts.now);
                notices.entry((seat.wanted.tunnel_ip, other)).or_default().push(notice);
            }
        }
        let mut beats = Vec::new();
        for (path, notices) in notices {
            let heard = |other: &Path| other.0 == path.0 && self.contacts.session(*other).is_some();
            let hears: Vec<_> =
                self.contacts.paths().filter(heard).map(|(_, other)| other).collect();
            let shares = notices.chunks(NOTICES_IN_A_BEAT);
            for share in shares.chain(notices.is_empty().then_some(&[][..])) {
                beats.push((
                    path,
                    Beat { run: self.run, hears: hears.clone(), notices: share.into() },
                ));
            }
        }
        beats
    }

    /// Changes a seat, lets it decide, and passes on what has come of that.
    fn update(&mut self, vni: u32, change: impl FnOnce(&mut Seat, &Contacts)) {
        let Some(seat) = self.seats.get_mut(&vni) else { return };
        let before = seat.steering();
        change(seat, &self.contacts);
        seat.decide(&self.contacts, &mut self.switches);
        let (after, announce) = (seat.steering(), mem::take(&mut seat.must_announce));
        if before.role.is_some() && before.role != after.role {
            let claim = seat.claim.map(KeyedClaim::without_key);
            tracing::info!(vni, role = ?after.role, ?claim, "changing role");
        }
        if announce || (after != before && seat.is_contested()) {
            *self.turned.entry(vni).or_default() |= announce;
        }
        let notice = seat.notice_for(seat.wanted.tunnel_ip, self.contacts.now);
        if self.told.insert(vni, notice) != Some(notice) {
            self.spread(vni);
        }
    }

    fn spread(&mut self, vni: u32) {
        self.urgent.insert(vni);
        self.repeats.insert(vni, REPEATS);
    }

    /// Those that anything is to be said about.
    fn vnis(&self) -> Vec<u32> {
        self.seats.iter().filter(|(_, seat)| seat.is_contested()).map(|(&vni, _)| vni).collect()
    }

    fn paths_of(&self, vni: u32) -> BTreeSet<Path> {
        let Some(seat) = self.seats.get(&vni) else { return BTreeSet::new() };
        seat.others().map(|other| (seat.wanted.tunnel_ip, other)).collect()
    }
}
