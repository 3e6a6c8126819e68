//! Whether frames get from one pod's copy of a network to another's.

use std::cmp::Reverse;

use serde::Deserialize;
use trefoil_l2gw_protocol::{Observed, Role};
use trefoil_plugin::network::driver::uses_gateways;
use trefoil_store::table::Pod;
use trefoil_store::value::{JobKind, NetworkType, ResourceType};

use super::copies::binding_flaw;
use super::tunnel::{self, Active};
use super::{Crossing, Keeper, Step, Walk};
use crate::finding::{Check, resync};
use crate::trace::bottom::{Member, PodPort, Seen};
use crate::trace::top::Nic;

#[derive(Deserialize)]
struct PodNetwork {
    #[serde(rename = "provider:physical_network")]
    physnet: Option<String>,
    #[serde(rename = "provider:segmentation_id")]
    vlan: Option<i64>,
}

impl<'a> Walk<'a> {
    pub(super) fn gateways(&mut self, crossings: &[Crossing]) -> Step {
        for &crossing in crossings {
            let Crossing { from, to, target, ip } = crossing;
            if !uses_gateways(target.network.driver) {
                self.trunk(crossing)?;
                continue;
            }
            let (Some(near), far) = (self.active(target, from)?, self.active(target, to)?) else {
                continue;
            };
            let subject = format!(
                "{} from {} to {}",
                target.network_label(),
                from.region_name,
                to.region_name
            );
            let (check, repair) = (Check::new("gateways", subject), resync(&from.region_name));
            let keeper = Keeper::new(JobKind::Gateway, target.network.id, from);
            let Some(far) = far.map(|far| far.member) else { continue };

            self.add(self.blamed(tunnel::flooding(&check, near, far, &repair), keeper))?;
            let mac = trefoil_l2gw_protocol::Mac(target.port.mac_address.0);
            self.add(self.blamed(tunnel::entry(&check, near, far, (mac, ip), &repair), keeper))?;
        }
        Ok(())
    }

    /// The gateway that forwards the port's network in a pod. `None` if that is not known.
    fn active(&mut self, target: &Nic, pod: &Pod) -> Step<Option<Active<'a>>> {
        let (network, region) = (&target.network, &pod.region_name);
        let check = Check::new("gateways", format!("{} in {region}", target.network_label()));
        let keeper = Keeper::new(JobKind::Gateway, network.id, pod);
        let Some(members) = self.bottom.sites.get(&(network.id, pod.id)) else {
            return self.add(check.unchecked("the gateways were not asked")).map(|()| None);
        };
        if members.is_empty() {
            let remedy = "Run trefoil-l2gw on one of its hosts, and `trefoil gateways add` it.";
            return Err(self.stop(check.failed("the pod has no L2 gateway", remedy)));
        }
        let holders = members.iter().filter_map(|member| {
            Some(Active { member, seen: member.observed.as_ref().ok()?.as_ref()? })
        });
        let holder = holders.min_by_key(|it| Reverse(it.seen.precedence()));
        let is_active = holder.is_some_and(|it| it.seen.role == Role::Active);
        // Frames flow without an agent, so one that is silent may well be forwarding.
        if !is_active && let Some(why) = members.iter().find_map(|it| it.observed.as_ref().err()) {
            return self.add(check.unchecked(why)).map(|()| None);
        }
        let Some(holder @ Active { member, seen }) = holder else {
            return Err(self.drifted(&check, "no gateway holds the network", keeper));
        };
        let host = &member.host;
        if Some(i64::from(seen.vni)) != network.segmentation_id {
            return Err(self.drifted(
                &check,
                format!("{host} uses the wrong VNI, {}", seen.vni),
                keeper,
            ));
        }
        if member.is_switch {
            if let Some(step) = seen.pending.first().filter(|_| seen.peers.is_empty()) {
                return Err(self.drifted(&check, format!("{host} has yet to {step}"), keeper));
            }
        } else {
            self.gateway_port(&check, member, seen, keeper)?;
        }
        if !is_active || !(seen.ready || member.is_switch) {
            let remedy = format!(
                "See that Neutron's Open vSwitch agent or ovn-controller runs on {host}, and that \
                 the host reaches its pod's network. Then read the gateway's log."
            );
            return Err(
                self.stop(check.failed("no gateway is ready to forward the network", remedy))
            );
        }
        self.add(match seen.pending.first() {
            Some(step) => check.warning(format!("{host} has yet to {step}"), resync(region)),
            None => check.ok(format!("{host} is active, with VNI {}", seen.vni)),
        })?;
        Ok(Some(holder))
    }

    fn gateway_port(
        &mut self,
        check: &Check,
        member: &Member,
        seen: &Observed,
        keeper: Keeper,
    ) -> Step {
        let host = &member.host;
        let flaw = match member
            .port_id
            .as_ref()
            .map(|id| self.bottom.get::<PodPort>(keeper.job.pod, id))
        {
            Some(Seen::Unknown(why)) => {
                return self.add(check.unchecked(format!("its port: {why}")));
            }
            None | Some(Seen::Gone) => Some("is missing".into()),
            Some(Seen::Present(port)) if !port.admin_state_up => {
                Some("is disabled in the pod".into())
            }
            Some(Seen::Present(port)) if port.port_security_enabled => {
                Some("has port security, which drops other pods' frames".into())
            }
            Some(Seen::Present(port)) if seen.port_id != port.id.parse().ok() => {
                Some("is not plugged into the gateway".into())
            }
            Some(Seen::Present(port)) => binding_flaw(&port),
        };
        match flaw {
            Some(flaw) => {
                Err(self.drifted(check, format!("the gateway port of {host} {flaw}"), keeper))
            }
            None => Ok(()),
        }
    }

    fn trunk(&mut self, Crossing { from, to, target, .. }: Crossing) -> Step {
        let (network, label) = (&target.network, target.network_label());
        if network.driver != NetworkType::Vlan {
            let check = Check::new("gateways", label);
            return self.add(
                check.unchecked(format!("trefoil does not join {} networks", network.driver)),
            );
        }
        let physnet = network.physical_network.as_deref().unwrap_or_default();
        let place = format!("VLAN {} of {physnet}", network.segmentation_id.unwrap_or_default());
        for pod in [from, to] {
            let check = Check::new("gateways", format!("{label} in {}", pod.region_name));
            let keeper = Keeper::new(JobKind::Network, network.id, pod);
            let copy =
                self.copy::<PodNetwork>(&check, (ResourceType::Network, network.id), keeper)?;
            match copy.map(|it| {
                it.physnet == network.physical_network && it.vlan == network.segmentation_id
            }) {
                Some(true) => self.add(check.ok(format!("is on {place}")))?,
                Some(false) => {
                    let remedy = "Set the provider attributes of the pod's network back.";
                    self.add(check.failed(format!("is not on {place}"), remedy))?;
                }
                None => {}
            }
        }
        let check = Check::new("gateways", label);
        self.add(check.unchecked(format!("whether the trunk between the pods carries {place}")))
    }
}
