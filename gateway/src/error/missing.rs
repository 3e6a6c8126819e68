//! What a refusal says is missing, for whoever may know better where it is.

use axum::response::{IntoResponse, Response};
use trefoil_plugin::Reason;
use trefoil_pods::Service;
use uuid::Uuid;

/// The code of an error, and where a pod would have what it misses.
const KINDS: [(&str, Service, &str); 15] = [
    ("NetworkNotFound", Service::Network, "networks"),
    ("SubnetNotFound", Service::Network, "subnets"),
    ("SubnetPoolNotFound", Service::Network, "subnetpools"),
    ("PortNotFound", Service::Network, "ports"),
    ("RouterNotFound", Service::Network, "routers"),
    ("FloatingIPNotFound", Service::Network, "floatingips"),
    ("SecurityGroupNotFound", Service::Network, "security-groups"),
    ("SecurityGroupRuleNotFound", Service::Network, "security-group-rules"),
    ("AddressGroupNotFound", Service::Network, "address-groups"),
    ("AddressScopeNotFound", Service::Network, "address-scopes"),
    ("RbacPolicyNotFound", Service::Network, "rbac-policies"),
    ("QosPolicyNotFound", Service::Network, "qos/policies"),
    ("TrunkNotFound", Service::Network, "trunks"),
    ("KeypairNotFound", Service::Compute, "os-keypairs"),
    ("InstanceGroupNotFound", Service::Compute, "os-server-groups"),
];

/// What a refused request has named. It travels with the response.
#[derive(Clone, Debug)]
pub(crate) struct Missing {
    pub(crate) service: Service,
    pub(crate) collection: &'static str,
    pub(crate) id: String,
}

impl Missing {
    pub(crate) fn of(reason: &Reason) -> Option<Box<Self>> {
        let (_, service, collection) = KINDS.into_iter().find(|it| it.0 == reason.code)?;
        // Clients try a name as an id first.
        let id = reason.missing.clone();
        let id = id.filter(|id| collection == "os-keypairs" || id.parse::<Uuid>().is_ok())?;
        Some(Box::new(Self { service, collection, id }))
    }

    pub(crate) fn attach(missing: Option<Box<Self>>, answer: impl IntoResponse) -> Response {
        (missing.map(|it| axum::Extension(*it)), answer).into_response()
    }
}
