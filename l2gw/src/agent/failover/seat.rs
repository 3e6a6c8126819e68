//! Who forwards one network: in this pod, and in each other. No I/O, and time is counted in ticks.

use std::collections::BTreeMap;
use std::net::IpAddr;

use trefoil_l2gw_protocol::{Role, Wanted};
use uuid::Uuid;

use super::contacts::{Contacts, KeyedClaim, Notice};
use super::{Condition, Steering};

/// The number of the claim of a gateway that finds itself forwarding. Any that is made is greater.
const RESUMED: u64 = 1;
/// How long a gateway must have been fit before it asks for the network back. A host that comes
/// and goes must not take the traffic along each time.
const STEADY: u64 = 25;
/// How long a better gateway has to claim first, and how long the holder may be unfit.
const PATIENCE: u64 = 5;
/// A notice is repeated well within this, unless its sender no longer holds the network.
const NOTICE_LIFE: u64 = 100;

pub(super) struct Seat {
    /// Without its remote MACs.
    pub(super) wanted: Wanted,
    /// `None` until the data plane has been read, as after a restart.
    pub(super) role: Option<Role>,
    built: Option<bool>,
    /// Built, and in touch with its own pod.
    ready: Option<bool>,
    pub(super) claim: Option<KeyedClaim>,
    /// The key that the data plane had when it was first read.
    found_key: Option<u64>,
    replaced_key: u64,
    /// The other pods' claims, by their address among the peers.
    theirs: BTreeMap<IpAddr, KeyedClaim>,
    heard: BTreeMap<IpAddr, Heard>,
    /// Whether the pod must be told again where the remote MACs are.
    pub(super) must_announce: bool,
    /// The peer pods that this gateway exchanges heartbeats with.
    reach: usize,
    fit: Spell,
    outdone: Spell,
    vacant: Spell,
    holder_is_mute: Spell,
    holder_is_deaf: Spell,
    /// Whether the agents that a takeover needs were running when this one was last cut off.
    may_be_replaced: bool,
    unrivalled: Spell,
}

struct Heard {
    notice: Notice,
    at: u64,
    session: u64,
}

/// Since when something has been so without a break.
#[derive(Default)]
struct Spell(Option<u64>);

impl Spell {
    fn lasts(&mut self, holds: bool, now: u64, ticks: u64) -> bool {
        self.0 = holds.then(|| self.0.unwrap_or(now));
        self.has_lasted(now, ticks)
    }

    fn has_lasted(&self, now: u64, ticks: u64) -> bool {
        self.0.is_some_and(|since| now - since >= ticks)
    }
}

impl Seat {
    pub(super) fn new(wanted: Wanted) -> Self {
        Self {
            wanted,
            role: None,
            built: None,
            ready: None,
            claim: None,
            found_key: None,
            replaced_key: 0,
            theirs: BTreeMap::new(),
            heard: BTreeMap::new(),
            must_announce: false,
            reach: 0,
            fit: Spell::default(),
            outdone: Spell::default(),
            vacant: Spell::default(),
            holder_is_mute: Spell::default(),
            holder_is_deaf: Spell::default(),
            may_be_replaced: false,
            unrivalled: Spell::default(),
        }
    }

    /// A claim lasts while its holder is listed, even if its pod now goes by another address.
    pub(super) fn configure(&mut self, wanted: Wanted) {
        self.wanted = wanted;
        self.set_claim(self.claim.filter(|claim| self.wanted.members.contains(&claim.holder)));
        let theirs = self.theirs.values().filter_map(|&c| Some((self.peer_of(c.holder)?, c)));
        self.theirs = theirs.collect();
        let others: Vec<_> = self.others().collect();
        self.heard.retain(|sender, _| others.contains(sender));
    }

    pub(super) fn report(&mut self, Condition { ready, role, key }: Condition) {
        if self.role.is_none() {
            (self.role, self.found_key) = (Some(role), key);
        }
        self.built = Some(ready);
    }

    pub(super) fn others(&self) -> impl Iterator<Item = IpAddr> {
        self.wanted.other_gateways()
    }

    /// Whether any pod has a choice of gateways.
    pub(super) fn is_contested(&self) -> bool {
        !self.is_alone() || !self.wanted.standbys.is_empty()
    }

    pub(super) fn steering(&self) -> Steering {
        let holders = self.theirs.iter().map(|(&peer, claim)| (peer, claim.holder));
        let own = self.claim.filter(|claim| claim.holder == self.wanted.tunnel_ip);
        Steering {
            role: self.role,
            holders: holders.collect(),
            key: own.map(|claim| claim.key),
            replaced_key: self.replaced_key,
        }
    }

    pub(super) fn notice_for(&self, receiver: IpAddr, now: u64) -> Notice {
        let (me, holder) = (self.wanted.tunnel_ip, self.claim.map(|claim| claim.holder));
        Notice {
            vni: self.wanted.vni,
            ours: self.claim,
            yours: self.peer_of(receiver).and_then(|peer| self.theirs.get(&peer).copied()),
            ready: self.ready == Some(true),
            reach: self.reach,
            asks: self.fit.has_lasted(now, STEADY) && holder.is_some_and(|h| self.prefers(me, h)),
            forwarding: self.role == Some(Role::Active),
        }
    }

    /// True if it is news, which the sender may be waiting for an answer to.
    pub(super) fn hear(&mut self, sender: IpAddr, notice: Notice, contacts: &Contacts) -> bool {
        let about_us = match self.peer_of(sender) {
            Some(peer) => {
                let theirs = notice.ours.filter(|claim| self.peer_of(claim.holder) == Some(peer));
                let newest = self.theirs.get(&peer).copied().max(theirs);
                self.theirs.extend(newest.map(|claim| (peer, claim)));
                notice.yours
            }
            None if self.wanted.members.contains(&sender) => {
                // While it forwarded too, it may have drawn the pod's frames to itself.
                let did = self.heard.get(&sender).is_some_and(|heard| heard.notice.forwarding);
                self.must_announce |= did && !notice.forwarding;
                notice.ours
            }
            None => return false,
        };
        let about_us = about_us.filter(|claim| self.wanted.members.contains(&claim.holder));
        self.set_claim(self.claim.max(about_us));
        let is_news = self.notice_of(sender, contacts) != Some(&notice);
        let session = contacts.session((self.wanted.tunnel_ip, sender)).unwrap_or_default();
        self.heard.insert(sender, Heard { notice, at: contacts.now, session });
        is_news
    }

    /// `switches` is how many more planned switches may begin in this tick.
    pub(super) fn decide(&mut self, contacts: &Contacts, switches: &mut usize) {
        let (me, before) = (self.wanted.tunnel_ip, self.role);
        let answers =
            |other| self.notice_of(other, contacts).is_some() && contacts.is_mutual((me, other));
        let peers = self.wanted.peers.iter();
        self.reach = peers.filter(|&&peer| self.wanted.pod_of(peer).any(answers)).count();
        let ready = self.built.map(|built| built && contacts.reaches_pod());
        // What was announced while it was not ready went nowhere.
        self.must_announce |= (self.ready, ready) == (Some(false), Some(true)) && !self.is_alone();
        self.ready = ready;
        if self.is_alone() {
            (self.claim, self.role) = (None, Some(Role::Active));
        } else {
            self.contest(contacts, switches);
        }
        self.must_announce |= before == Some(Role::Standby);
        self.must_announce &= self.role == Some(Role::Active);
    }

    fn contest(&mut self, contacts: &Contacts, switches: &mut usize) {
        let me = self.wanted.tunnel_ip;
        // Whoever has spoken of the network lately has also told us of any newer claim.
        let informed = self.others().any(|other| self.notice_of(other, contacts).is_some());
        self.fit.lasts(self.ready == Some(true) && informed, contacts.now, 0);
        if self.claim.is_none() && self.role == Some(Role::Active) {
            let key = self.found_key.take().unwrap_or_else(new_key);
            self.claim = Some(KeyedClaim { number: RESUMED, holder: me, key });
        }
        let successor = self.successor(contacts, switches);
        let next = if self.may_claim(contacts, informed) { Some(me) } else { successor };
        if let Some(holder) = next {
            let number = self.claim.map_or(RESUMED, |claim| claim.number).saturating_add(1);
            self.set_claim(Some(KeyedClaim { number, holder, key: new_key() }));
        }
        // Cut off, it would still answer ARP for the remote MACs, and draw their frames to itself.
        let cut_off = self.others().all(|other| contacts.is_lost((me, other)));
        let resumes = self.resumes_unheard(contacts, cut_off);
        self.role = match (self.claim, self.role) {
            (Some(claim), _) if claim.holder != me => Some(Role::Standby),
            (Some(_), Some(_)) if cut_off => Some(Role::Standby),
            (Some(_), Some(_)) if informed || resumes => Some(Role::Active),
            (_, unchanged) => unchanged,
        };
    }

    /// A key is announced only once its claim is void, so to replay it stops nobody.
    fn set_claim(&mut self, new: Option<KeyedClaim>) {
        let keeps = [Some(self.wanted.tunnel_ip), new.map(|claim| claim.holder)];
        if let Some(lost) = self.claim.filter(|old| !keeps.contains(&Some(old.holder))) {
            self.replaced_key = lost.key;
        }
        self.claim = new;
    }

    /// Whether a holder that was cut off may forward again although no agent says so: another
    /// pod's host answers, and either nobody could have taken over or no sibling's host answers.
    fn resumes_unheard(&mut self, contacts: &Contacts, cut_off: bool) -> bool {
        let (me, wanted) = (self.wanted.tunnel_ip, &self.wanted);
        if self.role == Some(Role::Active) {
            let ran = |other| contacts.was_running((me, other));
            self.may_be_replaced =
                !cut_off || wanted.siblings().any(ran) && wanted.remote_gateways().any(ran);
        }
        let answers = |other| !contacts.is_lost((me, other));
        let unrivalled = wanted.remote_gateways().any(answers)
            && !(self.may_be_replaced && wanted.siblings().any(answers));
        self.unrivalled.lasts(unrivalled, contacts.now, STEADY)
    }

    /// The gateway that the holder passes the network to. Nobody takes it from a holder that can.
    fn successor(&mut self, contacts: &Contacts, switches: &mut usize) -> Option<IpAddr> {
        let me = self.wanted.tunnel_ip;
        let holds = self.claim.is_some_and(|claim| claim.holder == me);
        let Some(ready) = self.ready.filter(|_| holds) else {
            self.outdone = Spell::default();
            return None;
        };
        let abler = self.sibling(contacts, |_, it| !ready || (self.reach == 0 && it.reach > 0));
        if self.outdone.lasts(abler.is_some(), contacts.now, PATIENCE) {
            return abler;
        }
        // Both must have been told of a new order, or they would pass the network to and fro.
        let better =
            |other, it: &Notice| it.asks && it.reach >= self.reach && self.prefers(other, me);
        let better =
            self.sibling(contacts, better).filter(|_| self.peers_would_follow(contacts))?;
        *switches = switches.checked_sub(1)?;
        Some(better)
    }

    /// A peer whose agent is away, or was never told of our standby, would go on sending to us.
    fn peers_would_follow(&self, contacts: &Contacts) -> bool {
        self.wanted.peers.iter().all(|peer| {
            let active = self.theirs.get(peer).map_or(*peer, |claim| claim.holder);
            self.notice_of(active, contacts).is_some()
                || contacts.is_lost((self.wanted.tunnel_ip, active))
        })
    }

    fn may_claim(&mut self, contacts: &Contacts, informed: bool) -> bool {
        let (me, now) = (self.wanted.tunnel_ip, contacts.now);
        let (vacant, wait) = match self.claim.map(|claim| claim.holder) {
            Some(holder) if holder == me => (false, 0),
            Some(holder) => {
                let mute = contacts.session((me, holder)).is_some()
                    && self.notice_of(holder, contacts).is_none();
                // One that is heard but hears nobody has stopped, and knows of no successor.
                let deaf = !contacts.is_mutual((me, holder))
                    && self
                        .notice_of(holder, contacts)
                        .is_some_and(|it| !it.forwarding && it.reach == 0);
                let deaf = self.holder_is_deaf.lasts(deaf, now, PATIENCE);
                let gone = self.holder_is_mute.lasts(mute, now, STEADY)
                    || deaf
                    || contacts.is_gone(me, holder, self.others());
                let better =
                    self.sibling(contacts, |other, it| it.reach > 0 && self.prefers(other, me));
                // Without a peer to agree, it may as well be this gateway that is cut off.
                (gone && self.reach > 0, if better.is_some() { PATIENCE } else { 0 })
            }
            None => (informed, if self.wanted.members.first() == Some(&me) { 0 } else { STEADY }),
        };
        self.vacant.lasts(vacant && self.ready == Some(true), now, wait)
    }

    /// The most preferred of this pod's other gateways that is ready and passes the test.
    fn sibling(
        &self,
        contacts: &Contacts,
        test: impl Fn(IpAddr, &Notice) -> bool,
    ) -> Option<IpAddr> {
        self.wanted.siblings().find(|&other| {
            self.notice_of(other, contacts)
                .is_some_and(|notice| notice.ready && test(other, notice))
        })
    }

    /// What was said before a break in the heartbeats no longer counts.
    fn notice_of(&self, sender: IpAddr, contacts: &Contacts) -> Option<&Notice> {
        let Heard { notice, at, session } = self.heard.get(&sender)?;
        let unbroken = contacts.session((self.wanted.tunnel_ip, sender)) == Some(*session);
        (unbroken && contacts.now - at < NOTICE_LIFE).then_some(notice)
    }

    fn prefers(&self, one: IpAddr, other: IpAddr) -> bool {
        let rank = |gateway| self.wanted.members.iter().position(|&member| member == gateway);
        rank(one) < rank(other)
    }

    fn peer_of(&self, gateway: IpAddr) -> Option<IpAddr> {
        let mut peers = self.wanted.peers.iter().copied();
        peers.find(|&peer| self.wanted.pod_of(peer).any(|other| other == gateway))
    }

    fn is_alone(&self) -> bool {
        self.wanted.members.len() < 2
    }
}

/// 62 random bits, and never 0.
fn new_key() -> u64 {
    Uuid::new_v4().as_u64_pair().1
}
