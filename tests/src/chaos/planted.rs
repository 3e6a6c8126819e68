//! The checker catches bugs that are put there on purpose.

use serde_json::{Value, json};

use super::check::{self, Promise};
use super::snapshot::{Cloud, Snapshot};
use super::trial::{self, Outcome, Plan};
use super::weather::Weather;

type Damage = fn(&mut Snapshot);

/// Trials without faults, until one has come across what a test is about.
fn trials(planted_bug: Option<&'static str>) -> impl Iterator<Item = Outcome> {
    let plan =
        move |seed| Plan { weather: Weather::default(), planted_bug, ..Plan::simulated(seed) };
    (4..20).map(move |seed| trial::run(plan(seed)))
}

/// A trigger changes what the product's own statements do, as a bug in them would.
#[track_caller]
fn is_caught(bug: &'static str, promise: Promise) {
    let mut findings = trials(Some(bug)).flat_map(|outcome| outcome.findings);
    assert!(findings.any(|finding| finding.promise == promise), "{promise:?} was never broken");
}

#[test]
fn a_top_that_forgets_to_tell_the_gateways_is_caught() {
    let bug = "CREATE TRIGGER bug BEFORE INSERT ON jobs WHEN NEW.kind = 'l2_gateway' \
        BEGIN SELECT RAISE(IGNORE); END";
    is_caught(bug, Promise::GatewaysEqualIntent);
}

#[test]
fn a_top_that_never_frees_a_vni_is_caught() {
    let bug = "CREATE TRIGGER bug BEFORE DELETE ON segment_allocations \
        BEGIN SELECT RAISE(IGNORE); END";
    is_caught(bug, Promise::NothingLeft);
}

#[test]
fn a_job_that_can_never_succeed_is_caught() {
    let bug = "CREATE TRIGGER bug BEFORE DELETE ON copies \
        BEGIN SELECT RAISE(ABORT, 'planted'); END";
    is_caught(bug, Promise::JobsEnd);
}

#[test]
fn each_kind_of_damage_to_a_sound_state_is_caught() {
    let has_everything = |it: &Snapshot| {
        let mut groups = it.pods.iter().flat_map(|pod| pod.all("security-groups"));
        !it.top.all("servers").is_empty()
            && groups.any(|group| group["name"] != "default")
            && it.agents.iter().any(|agent| !agent.is_empty())
    };
    let sound = trials(None).filter_map(|outcome| outcome.settled).find(has_everything).unwrap();
    assert_eq!(format!("{:?}", check::settled(&sound)), "[]");

    let damages: [(Promise, Damage); 11] = [
        (Promise::Acknowledged, |it| at_top(it, "networks").for_each(|it| it["name"] = json!(""))),
        (Promise::Acknowledged, |it| it.top.0.get_mut("servers").unwrap().clear()),
        (Promise::HeldOnce, |it| double(&mut it.top, "ports")),
        (Promise::HeldOnce, |it| double(&mut it.top, "networks")),
        (Promise::NoOrphan, |it| it.pods.iter_mut().for_each(|pod| double(pod, "subnets"))),
        (Promise::PodsEqualIntent, |it| {
            in_pods(it, "ports").for_each(|it| it["fixed_ips"] = json!([]))
        }),
        (Promise::PodsEqualIntent, |it| {
            in_pods(it, "security-group-rules")
                .for_each(|rule| rule["direction"] = json!("ingress"));
        }),
        (Promise::GatewaysEqualIntent, |it| {
            let networks = it.agents.iter_mut().flat_map(|agent| agent.values_mut());
            networks.for_each(|network| network["remote_macs"] = json!([]));
        }),
        (Promise::PoolsExact, |it| drop(it.pools.pop_first())),
        (Promise::QuotasExact, |it| it.quotas.iter_mut().for_each(|quota| quota.used += 1)),
        (Promise::Answers, |it| it.internal_errors.push("GET /".into())),
    ];
    for (number, (promise, damage)) in damages.into_iter().enumerate() {
        let mut snapshot = sound.clone();
        damage(&mut snapshot);
        let findings = check::settled(&snapshot);
        assert!(findings.iter().any(|it| it.promise == promise), "damage {number}: {findings:?}");
    }
}

fn at_top<'a>(snapshot: &'a mut Snapshot, collection: &str) -> impl Iterator<Item = &'a mut Value> {
    snapshot.top.0.get_mut(collection).unwrap().iter_mut()
}

fn in_pods<'a>(
    snapshot: &'a mut Snapshot,
    collection: &'a str,
) -> impl Iterator<Item = &'a mut Value> {
    snapshot.pods.iter_mut().flat_map(move |pod| pod.0.get_mut(collection).unwrap())
}

fn double(cloud: &mut Cloud, collection: &str) {
    cloud.0.get_mut(collection).unwrap().extend_from_within(..);
}
