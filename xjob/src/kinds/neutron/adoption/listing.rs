//! One item of a pod's list as the top reads it, or why the top cannot express it.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer};
use serde_json::{Value, json};
use trefoil_admin::Hindrance;
use trefoil_plugin::adoption::estate::{
    AddressGroup, FloatingIp, Forwarding, Group, Network, Policy, Pool, Port, Purpose, QosPolicy,
    Router, Segment, Subnet, Trunk,
};
use trefoil_plugin::network::security_group::protocol_number;
use trefoil_store::table::qos_policy::QosRule;
use trefoil_store::value::SharedObject;
use uuid::Uuid;

use crate::kinds::neutron::{forwarding, owner};

const UNSET: &str = "Unset that in the pod, or delete it.";

pub(super) trait Listable: DeserializeOwned {
    /// As in its URL.
    const COLLECTION: &str;
    const NOUN: &str;
    /// The attributes of extensions that the top does not serve. They must be unset.
    const UNSERVED: &[&str] = &[];

    /// Brings the body into the shape of `Self`. Returns a problem and its remedy, if it has one.
    fn prepare(_body: &mut Value) -> Option<(&'static str, &'static str)> {
        None
    }
}

pub(super) struct Listed<T> {
    pub(super) id: Uuid,
    pub(super) description: String,
    /// `None` if it cannot be read at all.
    pub(super) item: Option<T>,
    pub(super) flaw: Option<Box<Hindrance>>,
}

impl<'de, T: Listable> Deserialize<'de> for Listed<T> {
    fn deserialize<D: Deserializer<'de>>(body: D) -> Result<Self, D::Error> {
        let mut body = Value::deserialize(body)?;
        drop_nulls(&mut body);
        let id = Uuid::deserialize(&body["id"]).map_err(serde::de::Error::custom)?;
        let flaw = |problem: &str, remedy: &str| {
            Hindrance::new(format!("{} {id}", T::NOUN), problem, remedy)
        };
        let own = T::prepare(&mut body).map(|(problem, remedy)| flaw(problem, remedy));
        let unserved = T::UNSERVED.iter().find(|&&name| is_set(&body[name]));
        let unserved =
            unserved.map(|name| flaw(&format!("has {name}, which the top does not serve"), UNSET));
        let description = body["description"].as_str().unwrap_or_default().into();
        let (item, unreadable) = match T::deserialize(body) {
            Ok(item) => (Some(item), None),
            Err(cause) => (
                None,
                Some(flaw(
                    &format!("cannot be read: {cause}"),
                    "Correct that in the pod, or delete it.",
                )),
            ),
        };
        Ok(Self { id, description, item, flaw: own.or(unserved).or(unreadable).map(Box::new) })
    }
}

fn drop_nulls(body: &mut Value) {
    if let Some(attributes) = body.as_object_mut() {
        attributes.retain(|_, value| !value.is_null());
    }
}

fn is_set(value: &Value) -> bool {
    !(value.is_null() || [json!(false), json!(""), json!([]), json!({})].contains(value))
}

impl Listable for Network {
    const COLLECTION: &str = "networks";
    const NOUN: &str = "network";
    const UNSERVED: &[&str] = &["evpn_vni", "pvlan", "qinq", "vlan_transparent"];
}

impl Listable for Segment {
    const COLLECTION: &str = "segments";
    const NOUN: &str = "segment";
}

impl Listable for Subnet {
    const COLLECTION: &str = "subnets";
    const NOUN: &str = "subnet";
    const UNSERVED: &[&str] = &["dns_publish_fixed_ip", "service_types"];

    fn prepare(body: &mut Value) -> Option<(&'static str, &'static str)> {
        let problem = "gets its prefix by delegation, which the top does not serve";
        (body["subnetpool_id"] == "prefix_delegation")
            .then_some((problem, "Replace it with a subnet of a fixed prefix."))
    }
}

impl Listable for Policy {
    const COLLECTION: &str = "rbac-policies";
    const NOUN: &str = "rbac_policy";

    fn prepare(body: &mut Value) -> Option<(&'static str, &'static str)> {
        let problem = "shares a kind of resource that the top does not share";
        SharedObject::deserialize(&body["object_type"]).is_err().then_some((problem, "Delete it."))
    }
}

impl Listable for Pool {
    const COLLECTION: &str = "subnetpools";
    const NOUN: &str = "subnetpool";
    const UNSERVED: &[&str] = &["address_scope_id"];

    /// Neutron shows these numbers as text.
    fn prepare(body: &mut Value) -> Option<(&'static str, &'static str)> {
        for name in ["min_prefixlen", "max_prefixlen", "default_prefixlen", "default_quota"] {
            if let Some(number) = body[name].as_str().and_then(|text| text.parse::<i64>().ok()) {
                body[name] = number.into();
            }
        }
        None
    }
}

impl Listable for AddressGroup {
    const COLLECTION: &str = "address-groups";
    const NOUN: &str = "address_group";
}

impl Listable for Group {
    const COLLECTION: &str = "security-groups";
    const NOUN: &str = "security_group";

    fn prepare(body: &mut Value) -> Option<(&'static str, &'static str)> {
        let mut rules =
            Vec::<Value>::deserialize(body["security_group_rules"].take()).unwrap_or_default();
        rules.iter_mut().for_each(drop_nulls);
        rules.sort_by_key(|rule| rule["id"].to_string());
        let is_unknown = |rule: &Value| {
            let ethertype = Deserialize::deserialize(&rule["ethertype"]).ok();
            rule["protocol"]
                .as_str()
                .zip(ethertype)
                .is_some_and(|(it, of)| protocol_number(it, of).is_none())
        };
        let unknown = rules.iter().any(is_unknown).then_some((
            "has a rule for a protocol that the top does not know",
            "Give that rule the protocol's number.",
        ));
        body["rules"] = rules.into();
        body["is_stateless"] = json!(body["stateful"] == false);
        unknown
    }
}

impl Listable for QosPolicy {
    const COLLECTION: &str = "qos/policies";
    const NOUN: &str = "qos_policy";

    fn prepare(body: &mut Value) -> Option<(&'static str, &'static str)> {
        let problem =
            "has a rule other than a bandwidth limit or a DSCP mark, which the top does not serve";
        let is_unknown = |rule: &mut Value| QosRule::deserialize(&*rule).is_err();
        let unknown = body["rules"].as_array_mut()?.extract_if(.., is_unknown).count();
        (unknown > 0).then_some((problem, "Delete that rule."))
    }
}

impl Listable for Trunk {
    const COLLECTION: &str = "trunks";
    const NOUN: &str = "trunk";
}

impl Listable for Forwarding {
    const COLLECTION: &str = "port_forwardings";
    const NOUN: &str = "port_forwarding";

    fn prepare(body: &mut Value) -> Option<(&'static str, &'static str)> {
        for side in ["external", "internal"] {
            body[format!("{side}_port_range")] = json!(forwarding::range_of(body, side));
        }
        None
    }
}

impl Listable for Port {
    const COLLECTION: &str = "ports";
    const NOUN: &str = "port";
    const UNSERVED: &[&str] =
        &["device_profile", "dns_domain", "hardware_offload_type", "hints", "numa_affinity_policy"];

    fn prepare(body: &mut Value) -> Option<(&'static str, &'static str)> {
        let device_owner = body["device_owner"].as_str().unwrap_or_default().to_owned();
        let has_device = is_set(&body["device_id"]);
        body["purpose"] = json!(match device_owner.as_str() {
            it if owner::is_automatic(it) => Purpose::Service,
            it if owner::is_router_interface(it) && has_device => Purpose::Interface,
            owner::FLOATING_IP | owner::ROUTER_GATEWAY if has_device => Purpose::External,
            _ => Purpose::Tenant,
        });
        None
    }
}

impl Listable for Router {
    const COLLECTION: &str = "routers";
    const NOUN: &str = "router";
    const UNSERVED: &[&str] = &[
        "enable_default_route_bfd",
        "enable_default_route_ecmp",
        "enable_ndp_proxy",
        "evpn_vni",
        "flavor_id",
    ];

    fn prepare(body: &mut Value) -> Option<(&'static str, &'static str)> {
        if body["distributed"] == true {
            let remedy = "Disable it, run `openstack router set --centralized`, and enable it again. Its traffic stops meanwhile.";
            Some(("is distributed, so no other pod could reach it", remedy))
        } else if body["external_gateways"].as_array().is_some_and(|all| all.len() > 1) {
            Some(("has several gateways, which the top does not serve", "Remove all but one."))
        } else {
            let has_qos = is_set(&body["external_gateway_info"]["qos_policy_id"]);
            has_qos
                .then_some(("has a QoS policy on its gateway, which the top does not serve", UNSET))
        }
    }
}

impl Listable for FloatingIp {
    const COLLECTION: &str = "floatingips";
    const NOUN: &str = "floatingip";
    const UNSERVED: &[&str] = &["dns_domain", "dns_name"];
}
