//! The checker. It is a function of a [`Snapshot`], and uses no code of the product.

mod acknowledged;
mod copies;
mod extensions;
mod gateways;
mod groups;
mod holdings;
mod routers;

use std::collections::BTreeSet;
use std::fmt::{self, Debug, Display};

use serde_json::Value;

use super::snapshot::{Cloud, Snapshot};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Promise {
    /// No request is a 500, and without faults none that is in order fails.
    Answers,
    JobsEnd,
    /// What was acknowledged is there, and what was refused is not.
    Acknowledged,
    HeldOnce,
    PodsEqualIntent,
    GatewaysEqualIntent,
    NoOrphan,
    /// The pools have given out what is in use, and no more.
    PoolsExact,
    QuotasExact,
    NothingLeft,
}

#[derive(Debug)]
pub(super) struct Finding {
    pub(super) promise: Promise,
    text: String,
}

#[derive(Default)]
struct Findings(Vec<Finding>);

/// For when the faults have stopped and the jobs have ended.
pub(super) fn settled(snapshot: &Snapshot) -> Vec<Finding> {
    let mut findings = Findings::default();
    findings.0.extend(snapshot.internal_errors.iter().map(|it| Promise::Answers.broken(it)));
    acknowledged::check(snapshot, &mut findings);
    holdings::check(snapshot, &mut findings);
    copies::check(snapshot, &mut findings);
    extensions::check(snapshot, &mut findings);
    groups::check(snapshot, &mut findings);
    routers::check(snapshot, &mut findings);
    gateways::check(snapshot, &mut findings);
    findings.0
}

/// For when everything has been deleted. Only default security groups stay.
pub(super) fn empty(snapshot: &Snapshot) -> Vec<Finding> {
    let mut left = Vec::new();
    for (place, cloud) in [("the top".into(), &snapshot.top)].into_iter().chain(pods(snapshot)) {
        let is_default = |it: &Value| {
            let group = cloud.get("security-groups", &it["security_group_id"]).unwrap_or(it);
            group["name"] == "default"
        };
        for (collection, items) in &cloud.0 {
            let items = items.iter().filter(|it| !is_default(it));
            left.extend(items.map(|it| format!("{place} has {collection} {}", name(it))));
        }
    }
    let held = snapshot.agents.iter().flat_map(|agent| agent.keys());
    left.extend(held.map(|network| format!("an agent has network {network}")));
    left.extend(snapshot.pools.iter().map(|taken| format!("a pool has {taken}")));
    let records = snapshot.records.iter().filter(|(_, rows)| **rows > 0);
    left.extend(records.map(|(table, rows)| format!("table {table} has {rows} rows")));

    let mut findings = Findings(left.iter().map(|it| Promise::NothingLeft.broken(it)).collect());
    findings.0.extend(snapshot.internal_errors.iter().map(|it| Promise::Answers.broken(it)));
    holdings::quotas(snapshot, &mut findings);
    findings.0
}

impl Promise {
    pub(super) fn broken(self, text: impl Display) -> Finding {
        Finding { promise: self, text: text.to_string() }
    }
}

impl Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}: {}", self.promise, self.text)
    }
}

impl Findings {
    fn add(&mut self, promise: Promise, text: String) {
        self.0.push(promise.broken(text));
    }

    fn equal<T: PartialEq + Debug>(&mut self, promise: Promise, what: &str, seen: T, wanted: T) {
        if seen != wanted {
            self.add(promise, format!("{what} is {seen:?}, and should be {wanted:?}"));
        }
    }

    fn same_set<T: Ord + Debug>(
        &mut self,
        promise: Promise,
        what: &str,
        seen: &BTreeSet<T>,
        wanted: &BTreeSet<T>,
    ) {
        if seen != wanted {
            let missing: Vec<_> = wanted.difference(seen).collect();
            let surplus: Vec<_> = seen.difference(wanted).collect();
            self.add(promise, format!("{what}: missing {missing:?}, surplus {surplus:?}"));
        }
    }
}

fn pods(snapshot: &Snapshot) -> impl Iterator<Item = (String, &Cloud)> {
    (1..).map(|number| format!("Pod{number}")).zip(&snapshot.pods)
}

/// The top id in a copy's marker.
fn original(copy: &Value) -> Option<&str> {
    text(&copy["description"]).strip_prefix("trefoil:")?.split(':').nth(1)
}

impl Cloud {
    fn copy(&self, collection: &str, of: &Value) -> Option<&Value> {
        self.all(collection).iter().find(|copy| original(copy) == Some(text(&of["id"])))
    }

    /// The top id behind one of this pod's ids.
    fn original(&self, collection: &str, id: &Value) -> &str {
        self.get(collection, id).and_then(original).unwrap_or("nothing")
    }

    /// The ports on a network that are there for its users, and not for the pod or a gateway.
    fn users_of(&self, network: &Value) -> Vec<&Value> {
        let mut ports = self.with("ports", "network_id", &network["id"]);
        ports.retain(|port| original(port).is_some() && !is_gateways(port));
        ports
    }
}

fn is_tenants(port: &Value) -> bool {
    !text(&port["device_owner"]).starts_with("network:")
}

fn is_gateways(port: &Value) -> bool {
    port["device_owner"] == "trefoil:l2gw"
}

/// It has, in the hub, the address of a floating IP's port in another pod.
fn is_placeholder(port: &Value) -> bool {
    port["name"] == "trefoil-placeholder"
}

fn addresses(port: &Value) -> BTreeSet<&str> {
    items(&port["fixed_ips"]).iter().map(|ip| text(&ip["ip_address"])).collect()
}

fn name(resource: &Value) -> String {
    let original = original(resource).map(|id| format!(" (a copy of {id})")).unwrap_or_default();
    format!("{} '{}'{original}", text(&resource["id"]), text(&resource["name"]))
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}
