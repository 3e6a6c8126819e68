//! Each attribute is a register. It must end with the value of a request that was not refused,
//! and that no acknowledged request began after.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::{Findings, Promise, addresses, items, text};
use crate::chaos::client::Verdict;
use crate::chaos::journal::{EXISTS, Entry, label};
use crate::chaos::snapshot::{Cloud, Snapshot};

pub(super) fn check(snapshot: &Snapshot, findings: &mut Findings) {
    let mut present = BTreeMap::new();
    for resource in snapshot.top.0.values().flatten() {
        if present.insert(label(resource), resource).is_some() {
            findings.add(Promise::Acknowledged, format!("{} was made twice", label(resource)));
        }
    }
    let mut registers = BTreeMap::<(&str, &str), Vec<&Entry>>::new();
    for entry in &snapshot.journal {
        registers.entry((&*entry.change.label, &*entry.change.attribute)).or_default().push(entry);
    }
    let is_undermined = |entry: &Entry| {
        let base = entry.change.rests_on.as_ref();
        let changes = base.and_then(|(label, attribute)| registers.get(&(&**label, *attribute)));
        changes.into_iter().flatten().any(|change| match change.verdict {
            Verdict::Acknowledged => change.answered > entry.sent,
            Verdict::Unknown => true,
            Verdict::Refused => false,
        })
    };
    for (&(label, attribute), history) in &registers {
        let seen = match present.get(label) {
            Some(resource) => read(&snapshot.top, resource, attribute),
            None if attribute == EXISTS => Value::Null,
            None => continue,
        };
        let is_overwritten = |entry: &Entry| {
            let is_later =
                |it: &&Entry| it.verdict == Verdict::Acknowledged && it.sent > entry.answered;
            entry.verdict == Verdict::Acknowledged && history.iter().any(is_later)
        };
        let explains = |entry: &&Entry| {
            let is_cleared = entry.change.needs.iter().any(|it| !present.contains_key(&**it))
                || is_undermined(entry);
            entry.verdict != Verdict::Refused
                && !is_overwritten(entry)
                && (entry.change.value == seen || is_cleared && seen.is_null())
        };
        // Until something is acknowledged, it may still have the value that it was born with.
        let is_untouched = history.iter().all(|entry| entry.verdict != Verdict::Acknowledged);
        let may_be_initial = seen.is_null() || attribute != EXISTS && attribute != "server";
        let is_unseen_birth = !label.starts_with('#');
        if !(history.iter().any(explains) || is_untouched && (may_be_initial || is_unseen_birth)) {
            let told = history.iter().map(|it| format!("{} {:?}", it.change.value, it.verdict));
            let told = told.collect::<Vec<_>>().join(", ");
            findings
                .add(Promise::Acknowledged, format!("{label} has {attribute} {seen} after {told}"));
        }
    }
}

fn read(top: &Cloud, resource: &Value, attribute: &str) -> Value {
    match attribute.split_once(' ').unwrap_or((attribute, "")) {
        (EXISTS, _) => json!(true),
        ("addresses", _) => json!(addresses(resource)),
        ("gateway", _) => json!(resource["external_gateway_info"].is_object().then_some(true)),
        ("interface", subnet) => {
            let mut ports = top.with("ports", "device_id", &resource["id"]);
            ports.retain(|port| port["device_owner"] == "network:router_interface");
            let mut ips = ports.iter().flat_map(|port| items(&port["fixed_ips"]));
            json!(ips.any(|ip| ip["subnet_id"] == subnet).then_some(true))
        }
        ("server", _) => {
            let id = resource.get("device_id").unwrap_or(&resource["attachments"][0]["server_id"]);
            let server = top.get("servers", id).map_or(text(id), label);
            json!(Some(server).filter(|server| !server.is_empty()))
        }
        _ => resource[attribute].clone(),
    }
}
