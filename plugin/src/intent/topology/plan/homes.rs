//! The choice of homes: as few as the hints allow, and otherwise those that there are.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use trefoil_store::value::{PodId, PortId};

use super::{Interface, Pods, Situation};

type Homes = BTreeMap<PortId, PodId>;

/// An interface that can be in no pod gets no home.
pub(super) fn choose(situation: &Situation) -> Homes {
    let still_valid = situation.active().filter_map(|interface| {
        let home = *situation.current.homes.get(&interface.id)?;
        candidates(situation, interface).contains(&home).then_some((interface.id, home))
    });
    let still_valid: Homes = still_valid.collect();
    let mut homes = complete(situation, still_valid.clone(), &still_valid);
    // Gateways move only if that saves a pod. The loop makes the result a fixed point.
    loop {
        let afresh = complete(situation, Homes::new(), &homes);
        if pods(situation, &afresh).len() >= pods(situation, &homes).len() {
            return homes;
        }
        homes = afresh;
    }
}

/// Gives the remaining interfaces homes: in pods that have a part of the router anyway, and then
/// in whichever pod takes the most. That finds a single home whenever there is one.
fn complete(situation: &Situation, mut homes: Homes, former: &Homes) -> Homes {
    loop {
        let taken = pods(situation, &homes);
        let mut takers = BTreeMap::<PodId, Vec<&Interface>>::new();
        for interface in situation.active().filter(|interface| !homes.contains_key(&interface.id)) {
            for pod in candidates(situation, interface) {
                takers.entry(pod).or_default().push(interface);
            }
        }
        let best = takers.into_iter().max_by_key(|(pod, interfaces)| {
            let staying = interfaces.iter().filter(|i| former.get(&i.id) == Some(pod)).count();
            let with_servers = interfaces.iter().filter(|i| i.used.contains(pod)).count();
            let is_hub = situation.hub == Some(*pod);
            (is_hub, taken.contains(pod), interfaces.len(), staying, with_servers, Reverse(*pod))
        });
        let Some((pod, interfaces)) = best else { return homes };
        homes.extend(interfaces.into_iter().map(|interface| (interface.id, pod)));
    }
}

fn candidates(situation: &Situation, interface: &Interface) -> Pods {
    let used = &interface.reach & &interface.used;
    let all = if interface.expands || used.is_empty() { interface.reach.clone() } else { used };
    let others = &all - &situation.avoided;
    if others.is_empty() { all } else { others }
}

fn pods(situation: &Situation, homes: &Homes) -> Pods {
    homes.values().copied().chain(situation.hub).collect()
}
