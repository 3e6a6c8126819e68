//! Which gateways carry a network, and in what order of preference.

use std::collections::BTreeMap;

use sea_orm::EntityTrait;
use trefoil_store::Db;
use trefoil_store::table::gateway::{Handover, Wiring};
use trefoil_store::table::{Gateway, NetworkRow, Segment, network};
use trefoil_store::value::{GatewayId, NetworkId, PodId};
use uuid::Uuid;

use crate::Result;
use crate::network::lookup;
use crate::pod::links::ClearLinks;

/// A pod's part in a stretched network.
pub struct Link {
    pub network: NetworkRow,
    pub bottom_network_id: String,
    pub(super) segment: Segment,
    /// The pod's gateways that carry the network, most preferred first.
    pub members: Vec<Gateway>,
    /// Those of each other pod, by tunnel address. The first stands for its pod, so that a change
    /// of preference there is no change here.
    pub peers: Vec<Vec<Gateway>>,
    /// The pods left out of `peers`, since a switch needs a clear link and they have none.
    pub barred: Vec<PodId>,
    pub has_switch: bool,
    /// The port that some gateway has been given already. The network keeps it after its last
    /// switch has left, since a change would interrupt it between the other pods.
    pub udp_port: Option<i64>,
}

/// How a network gets from the pod to a switch.
pub enum Attachment<'a> {
    /// It is on the switch's trunk already.
    Vlan(i64),
    Handover(&'a Handover),
}

impl Link {
    /// `gateways` are those of all the network's pods.
    pub(super) async fn read(
        db: &Db,
        segment: &Segment,
        bottom_network_id: String,
        gateways: &[Gateway],
        udp_port: Option<i64>,
    ) -> Result<Option<Self>> {
        let id = segment.network_id;
        let has_switch = gateways.iter().any(|gateway| gateway.switch.is_some());
        let mut by_pod = BTreeMap::<_, Vec<_>>::new();
        for gateway in gateways {
            by_pod.entry(gateway.pod_id).or_default().push(gateway.clone());
        }
        for members in by_pod.values_mut() {
            members.sort_by_key(|gateway| (gateway.drained, rank(id, gateway.id)));
            // A switch would not notice a takeover, so it must only ever know one for each pod.
            members.truncate(if has_switch { 1 } else { usize::MAX });
        }
        let network = network::Entity::find_by_id(id).one(db).await?;
        let Some((members, network)) = by_pod.remove(&segment.pod_id).zip(network) else {
            return Ok(None);
        };

        let mut barred = Vec::new();
        if has_switch {
            let clear = ClearLinks::read(db).await?;
            let lacking =
                by_pod.extract_if(.., |_, peers| clear.are_lacking(&members[0], &peers[0]));
            barred.extend(lacking.map(|(pod, _)| pod));
        }
        by_pod.values_mut().for_each(|peers| peers.sort_by_key(|peer| peer.tunnel_ip));
        let peers = by_pod.into_values().collect();
        Ok(Some(Self {
            network,
            bottom_network_id,
            segment: segment.clone(),
            members,
            peers,
            barred,
            has_switch,
            udp_port,
        }))
    }

    /// The error says why a switch so wired cannot carry the network.
    pub fn attachment<'a>(&self, wiring: &'a Wiring) -> Result<Attachment<'a>, String> {
        let Segment { network_type, segmentation_id, .. } = &self.segment;
        let physnet = lookup::physnet(&self.segment);
        match (network_type.as_str(), segmentation_id, &wiring.l2gw) {
            ("vlan", Some(vlan), _) if physnet == wiring.physical_network => {
                Ok(Attachment::Vlan(*vlan))
            }
            // The same tag on the switch's own trunk would be some other network.
            ("vlan", ..) => Err(format!("the pod has the network on {physnet}, not on its trunk")),
            ("vxlan", _, Some(handover)) => Ok(Attachment::Handover(handover)),
            ("vxlan", ..) => Err("a VXLAN network needs the switch's l2gw setting".into()),
            (other, ..) => Err(format!("the pod's network is {other}, and not VLAN or VXLAN")),
        }
    }
}

/// Rendezvous hashing: networks spread evenly, and a gateway that comes or goes moves only its own
/// share. Changing this function would move networks between hosts.
fn rank(network: NetworkId, gateway: GatewayId) -> u64 {
    let words = [Uuid::from(network).as_u64_pair(), Uuid::from(gateway).as_u64_pair()];
    words.into_iter().flat_map(<[u64; 2]>::from).fold(0, |state, word| {
        let round = |bits: u64, odd: u64| (bits ^ bits >> 30).wrapping_mul(odd);
        let mixed = round(round(state ^ word, 0xbf58_476d_1ce4_e5b9), 0x94d0_49bb_1331_11eb);
        mixed ^ mixed >> 31
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn networks_spread_evenly_even_if_ids_are_alike() {
        let gateways = [1, 2, 3].map(|number| GatewayId::from(Uuid::from_u128(number)));
        let mut shares = [0; 3];
        for network in (0..3000).map(|number| NetworkId::from(Uuid::from_u128(number))) {
            shares[(0..3).min_by_key(|&index| rank(network, gateways[index])).unwrap()] += 1;
        }
        assert!(shares.iter().all(|share| (900..1100).contains(share)), "{shares:?}");
    }
}
