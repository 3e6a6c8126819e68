//! What the pods and their gateways really have of the way between two ends.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;

use futures::future::{join_all, try_join_all};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use trefoil_l2gw_protocol::Observed;
use trefoil_plugin::Result;
use trefoil_plugin::network::driver::uses_gateways;
use trefoil_pods::{Neutron, Service};
use trefoil_store::table::{NetworkRow, Pod};
use trefoil_store::value::{LegPurpose, NetworkId, PodId, ResourceType};

use super::Tracer;
use super::top::{End, Nic, Top};

pub(super) struct Bottom {
    answers: Answers,
    /// The gateways of a pod, and what each says of a network.
    pub(super) sites: BTreeMap<(NetworkId, PodId), Vec<Member>>,
}

/// By the pod's id for the resource. The error says why the pod has not told.
type Answers = BTreeMap<(PodId, String), Result<Option<Value>, String>>;

/// What to ask, by the same key: the pod and the collection.
type Questions<'a> = BTreeMap<(PodId, String), (&'a Pod, &'static str)>;

pub(super) enum Seen<T> {
    Present(T),
    Gone,
    Unknown(String),
}

pub(super) struct Member {
    pub(super) host: String,
    pub(super) tunnel_ip: IpAddr,
    pub(super) is_switch: bool,
    /// The pod's id for an agent's port on the network.
    pub(super) port_id: Option<String>,
    /// The error says why the gateway could not be asked.
    pub(super) observed: Result<Option<Observed>, String>,
}

#[derive(Deserialize)]
pub(super) struct PodPort {
    pub(super) id: String,
    pub(super) admin_state_up: bool,
    pub(super) status: String,
    pub(super) mac_address: String,
    pub(super) device_id: String,
    pub(super) fixed_ips: Vec<PodAddress>,
    pub(super) port_security_enabled: bool,
    pub(super) security_groups: Vec<String>,
    #[serde(rename = "binding:host_id")]
    pub(super) host: Option<String>,
    #[serde(rename = "binding:vif_type")]
    pub(super) vif_type: Option<String>,
}

#[derive(Deserialize)]
pub(super) struct PodAddress {
    pub(super) ip_address: IpAddr,
}

impl Bottom {
    /// In two rounds, since the pods' ports name their groups and the gateways' records their ports.
    pub(super) async fn observe(
        tracer: &Tracer<'_>,
        top: &Top,
        ends: [End<'_>; 2],
    ) -> Result<Self> {
        let (mut questions, places) = first_questions(top, ends);
        let mut visits = Vec::new();
        for (&place @ (network, _), (row, _)) in &places {
            let is_stretched = places.keys().filter(|other| other.0 == network).count() > 1;
            if is_stretched && uses_gateways(row.driver) {
                visits.push(async move { tracer.site(place).await.map(|site| (place, site)) });
            }
        }
        let (answers, sites) = tokio::join!(tracer.ask(&questions), try_join_all(visits));
        let mut bottom = Self { answers, sites: sites?.into_iter().collect() };

        questions.clear();
        for (place, members) in &bottom.sites {
            let pod = places[place].1;
            for id in members.iter().filter_map(|member| member.port_id.clone()) {
                questions.insert((pod.id, id), (pod, "ports"));
            }
        }
        for End { nic, .. } in ends {
            if let Some(pod) = &nic.pod
                && let Some(id) = top.copy_of(ResourceType::Port, nic.port.id, pod.id)
                && let Seen::Present(port) = bottom.get::<PodPort>(pod.id, id)
            {
                for group in port.security_groups {
                    questions.insert((pod.id, group), (pod, "security-groups"));
                }
            }
        }
        for End { nic, .. } in ends {
            let Some(pod) = &nic.pod else { continue };
            let named = top.address_groups_in(pod.id);
            questions.extend(named.map(|id| ((pod.id, id.into()), (pod, "address-groups"))));
        }
        // A pod that has answered nothing is not waited for again.
        let answered = bottom.answers.iter().filter(|(_, answer)| answer.is_ok());
        let alive: BTreeSet<_> = answered.map(|((pod, _), _)| *pod).collect();
        questions.retain(|(pod, _), _| alive.contains(pod));
        bottom.answers.extend(tracer.ask(&questions).await);
        Ok(bottom)
    }

    pub(super) fn get<T: DeserializeOwned>(&self, pod: PodId, id: &str) -> Seen<T> {
        match self.answers.get(&(pod, id.into())) {
            Some(Ok(Some(body))) => match T::deserialize(body) {
                Ok(resource) => Seen::Present(resource),
                Err(cause) => Seen::Unknown(format!("the pod's answer is unreadable: {cause}")),
            },
            Some(Ok(None)) => Seen::Gone,
            Some(Err(cause)) => Seen::Unknown(cause.clone()),
            None => Seen::Unknown("the pod was not asked".into()),
        }
    }
}

/// Each network in each pod that the packets may pass.
type Places<'a> = BTreeMap<(NetworkId, PodId), (&'a NetworkRow, &'a Pod)>;

fn first_questions<'a>(top: &'a Top, ends: [End<'a>; 2]) -> (Questions<'a>, Places<'a>) {
    let (mut questions, mut places) = (Questions::new(), Places::new());
    let mut nics: Vec<(&Nic, Option<String>)> = ends.iter().map(|end| (end.nic, None)).collect();
    if ends[0].subnet.id != ends[1].subnet.id {
        let routes = top.routers.iter().flat_map(|router| router.row.routes.iter());
        let mut targets: Vec<_> = routes.map(|route| route.nexthop).collect();
        targets.extend(ends.map(|end| end.ip));
        let matters = |nic: &&Nic| {
            nic.purpose == Some(LegPurpose::Bridge)
                || targets.iter().any(|&ip| nic.reach(ip).is_some())
        };
        for router in &top.routers {
            let own = router.nics.iter().filter(matters);
            nics.extend(own.map(|nic| (nic, Some(router.part_with(nic)))));
        }
    }
    for (nic, part) in nics {
        let Some(pod) = &nic.pod else { continue };
        places.insert((nic.network.id, pod.id), (&nic.network, pod));
        let mut wanted = vec![
            ("ports", top.copy_of(ResourceType::Port, nic.port.id, pod.id)),
            ("networks", top.copy_of(ResourceType::Network, nic.network.id, pod.id)),
        ];
        let trunk = nic.port.trunk_id.filter(|_| nic.port.is_subport());
        wanted.push(("trunks", trunk.and_then(|id| top.copy_of(ResourceType::Trunk, id, pod.id))));
        match part {
            Some(part) => wanted.push(("routers", top.copy_of(ResourceType::Router, part, pod.id))),
            None => wanted.extend(nic.addresses.iter().map(|(_, subnet)| {
                ("subnets", top.copy_of(ResourceType::Subnet, subnet.id, pod.id))
            })),
        }
        let server = nic.server.as_ref().and_then(|it| it.server_id).map(|id| id.to_string());
        for (collection, id) in wanted.into_iter().chain([("servers", server.as_deref())]) {
            questions.extend(id.map(|id| ((pod.id, id.into()), (pod, collection))));
        }
    }
    (questions, places)
}

impl Tracer<'_> {
    async fn ask(&self, questions: &Questions<'_>) -> Answers {
        let mut calls = Vec::new();
        for (key, &(pod, collection)) in questions {
            calls.push(async move { (key.clone(), self.show(pod, collection, &key.1).await) });
        }
        join_all(calls).await.into_iter().collect()
    }

    async fn show(&self, pod: &Pod, collection: &str, id: &str) -> Result<Option<Value>, String> {
        let service = if collection == "servers" { Service::Compute } else { Service::Network };
        // Nova shows a server as Neutron does a port.
        let api = Neutron::new(self.clients.of(pod).service(service));
        match tokio::time::timeout(self.deadline, api.show(collection, id)).await {
            Ok(shown) => shown.map_err(|error| error.to_string()),
            Err(_) => Err(format!("{service} in {} did not answer in time.", pod.region_name)),
        }
    }

    async fn site(&self, (network, pod): (NetworkId, PodId)) -> Result<Vec<Member>> {
        let intent = self.plugin.gateway_intent(network, pod).await?;
        let inspections = self.inspector.inspect(intent.connections.clone()).await?;
        let members = intent.gateways.iter().map(|gateway| {
            let own = inspections.iter().find(|it| it.connection.gateway_id == gateway.id);
            let port = intent.part_of(gateway.id).filter(|_| gateway.switch.is_none());
            Member {
                host: gateway.host.clone(),
                tunnel_ip: *gateway.tunnel_ip,
                is_switch: gateway.switch.is_some(),
                port_id: port.and_then(|port| port.bottom_id.clone()),
                observed: own.map_or(Ok(None), |inspection| inspection.observed.clone()),
            }
        });
        Ok(members.collect())
    }
}
