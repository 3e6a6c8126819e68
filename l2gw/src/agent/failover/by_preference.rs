//! An election without heartbeats, for simulated agents.

use std::collections::BTreeMap;

use async_trait::async_trait;
use parking_lot::Mutex;
use trefoil_l2gw_protocol::{Claim, Role, Wanted};

use super::{Arbiter, Condition, Standing, Steering};

/// Takes every gateway to be alive, so that the most preferred is active.
#[derive(Default)]
pub(in crate::agent) struct ByPreference(Mutex<BTreeMap<u32, Wanted>>);

#[async_trait]
impl Arbiter for ByPreference {
    fn configure(&self, wanted: &Wanted) {
        self.0.lock().insert(wanted.vni, wanted.settings());
    }

    fn forget(&self, vni: u32) {
        self.0.lock().remove(&vni);
    }

    fn report(&self, _: u32, _: Condition) {}

    fn announce(&self, _: u32) {}

    fn steering(&self, vni: u32) -> Steering {
        self.0.lock().get(&vni).map_or_else(Steering::default, |wanted| {
            let is_first = wanted.members.first().is_none_or(|&first| first == wanted.tunnel_ip);
            Steering {
                role: Some(if is_first { Role::Active } else { Role::Standby }),
                holders: wanted.peers.iter().map(|&peer| (peer, peer)).collect(),
                ..Steering::default()
            }
        })
    }

    fn standing(&self, vni: u32) -> Standing {
        self.0.lock().get(&vni).map_or_else(Standing::default, |wanted| Standing {
            is_detached: false,
            claim: wanted.siblings().next().map(|_| Claim { number: 1, holder: wanted.members[0] }),
            reachable: wanted.other_gateways().map(|other| (other, true)).collect(),
        })
    }

    async fn turned(&self) -> BTreeMap<u32, bool> {
        std::future::pending().await
    }
}
