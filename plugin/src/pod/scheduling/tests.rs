use std::sync::Arc;
use std::time::Duration;

use trefoil_store::table::Pod;
use trefoil_store::table::scheduling::Workload::{Server, Volume};
use trefoil_store::table::scheduling::{Binding, Capacity, Usage, Workload};
use trefoil_store::value::{Json, PodId, Text, Timestamp};
use uuid::Uuid;

use super::*;

/// The first letter of a pod's name is its zone. One whose name ends in `!` does not answer.
fn pod(name: &str) -> Candidate {
    let pod = Pod {
        id: id(name),
        region_name: name.into(),
        az_name: name[..1].into(),
        ..Pod::blank(Timestamp::now())
    };
    Candidate { pod, zone: None, capacities: Vec::new(), binding: None, objections: Vec::new() }
}

fn id(name: &str) -> PodId {
    Uuid::from_u128(name.bytes().fold(0, |id, byte| id << 8 | u128::from(byte))).into()
}

impl Candidate {
    fn bound(self) -> Self {
        self.with_binding(true, 1)
    }

    fn with_binding(mut self, active: bool, hours_ago: u64) -> Self {
        let time = Timestamp::now() - Duration::from_secs(3600 * hours_ago);
        self.binding = Some(Binding {
            id: Text(Uuid::new_v4()),
            project_id: "project".into(),
            pod_id: self.pod.id,
            active,
            zones: None,
            created_at: time,
            updated_at: time,
        });
        self
    }

    fn using(mut self, workload: Workload, used: u64) -> Self {
        let usage = Json([("room".into(), Usage { used, total: 100 })].into());
        let pod_id = self.pod.id;
        let row = Capacity {
            pod_id,
            workload,
            offered: true,
            usage,
            zone_usage: None,
            read_at: None,
            error: None,
        };
        self.capacities.push(row);
        self
    }

    fn without(self, workload: Workload) -> Self {
        let mut candidate = self.using(workload, 0);
        candidate.capacities[0].offered = false;
        candidate
    }

    fn in_maintenance(mut self) -> Self {
        self.pod.maintenance = true;
        self
    }

    fn tagged(mut self, tag: &str) -> Self {
        self.pod.resource_affinity_tag = tag.into();
        self
    }
}

fn anywhere(workload: Workload) -> Demand {
    Demand::new(workload, "project", Arc::new(|pod, _| !pod.region_name.ends_with('!')))
}

fn server() -> Demand {
    Demand { zone: Some("a".into()), ..anywhere(Server) }
}

fn pinned_to(name: &str) -> Demand {
    Demand {
        constraints: vec![Constraint::only([id(name)], "the volume is elsewhere")],
        ..server()
    }
}

fn gpu_server() -> Demand {
    let mut demand = server();
    demand.match_extra_specs([("hw:numa_nodes", "1"), ("trefoil:resource_affinity_tag", "gpu")]);
    demand
}

#[track_caller]
fn check(demand: Demand, pods: impl Into<Vec<Candidate>>, expected: &str) {
    let decision = Decision::reach(&demand, pods.into());
    let outcome = match decision.pod() {
        Ok(pod) if decision.binds() => format!("bind {}", pod.region_name),
        Ok(pod) => format!("use {}", pod.region_name),
        Err(error @ Error::Invalid(_)) => format!("never: {error}"),
        Err(error) => format!("later: {error}"),
    };
    assert_eq!(outcome, expected);
}

#[test]
fn a_new_project_is_bound_to_the_emptiest_pod_of_the_zone() {
    check(server(), [pod("b1"), pod("a1"), pod("a2")], "bind a1");
    check(server(), [pod("a1").using(Server, 40), pod("a2").using(Server, 30)], "bind a2");
    check(server(), [pod("b1").bound(), pod("a1")], "bind a1");
}

#[test]
fn a_project_stays_until_its_pod_is_full_or_in_maintenance() {
    check(server(), [pod("a1"), pod("a2").bound().using(Server, 89)], "use a2");
    check(server(), [pod("a1"), pod("a2").bound().using(Server, 90)], "bind a1");
    check(server(), [pod("a1"), pod("a2").bound().in_maintenance()], "bind a1");
    check(server(), [pod("a1").with_binding(false, 2), pod("a2").bound()], "use a2");
}

#[test]
fn one_request_that_cannot_use_the_bound_pod_leaves_the_binding() {
    check(server(), [pod("a1!").bound(), pod("a2")], "use a2");
    check(pinned_to("a2"), [pod("a1").bound(), pod("a2")], "use a2");
    check(anywhere(Volume), [pod("a1").without(Volume).bound(), pod("a2")], "use a2");
}

#[test]
fn a_pod_without_room_is_passed_over_but_opens_no_tagged_one() {
    let again = || Demand { tried: [(id("a1"), Timestamp::now())].into(), ..server() };
    check(again(), [pod("a1").bound(), pod("a2").using(Server, 95)], "use a2");
    check(
        again(),
        [pod("a1").bound(), pod("a2").tagged("gpu")],
        "later: No pod in availability zone a can take the server at present: \
         the pod has no room for it.",
    );
}

#[test]
fn servers_follow_volumes_out_of_a_pod_whose_storage_is_full() {
    check(server(), [pod("a1").bound().using(Volume, 95), pod("a2")], "bind a2");
}

#[test]
fn a_binding_does_not_swing_between_pods_that_lack_different_things() {
    let pods = || [pod("a1").bound().using(Volume, 95), pod("a2").using(Server, 95)];
    check(anywhere(Volume), pods(), "use a2");
    check(anywhere(Server), pods(), "use a1");
}

#[test]
fn a_full_pod_is_used_when_no_other_will_do() {
    check(server(), [pod("a1").using(Server, 95), pod("a2").bound().using(Server, 99)], "use a2");
    check(server(), [pod("a1").bound().using(Server, 95), pod("a2!")], "use a1");
    check(pinned_to("a1"), [pod("a1").using(Server, 95), pod("a2").bound()], "use a1");
}

#[test]
fn without_a_zone_a_project_keeps_to_its_first() {
    let other_zone = || pod("b1").with_binding(true, 2);
    let left = pod("a1").with_binding(false, 3);
    check(anywhere(Server), [pod("a1"), other_zone()], "use b1");
    check(anywhere(Server), [other_zone(), left, pod("a2").bound()], "use a2");
    let full = pod("a1").bound().using(Server, 95);
    check(anywhere(Server), [pod("b1"), full, pod("a2").using(Server, 50)], "bind a2");
}

#[test]
fn a_tag_has_its_own_pods_and_its_own_binding() {
    check(gpu_server(), [pod("a1").bound(), pod("a2").tagged("gpu")], "bind a2");
    check(server(), [pod("a1").tagged("gpu").bound(), pod("a2")], "bind a2");
    check(pinned_to("a1"), [pod("a1").tagged("gpu").bound(), pod("a2")], "use a1");
    check(
        server(),
        [pod("a1").tagged("gpu"), pod("a2!")],
        "later: No pod in availability zone a can take the server at present: \
         the pod is not answering.",
    );
}

#[test]
fn a_refusal_names_the_causes_and_says_whether_waiting_helps() {
    check(anywhere(Server), [], "later: No pod has been registered.");
    check(server(), [pod("b1")], "never: The requested availability zone a is not available.");
    check(
        pinned_to("b1"),
        [pod("a1!"), pod("a2"), pod("b1")],
        "never: No pod in availability zone a can take the server: the volume is elsewhere.",
    );
    check(
        gpu_server(),
        [pod("a1")],
        "never: No pod in availability zone a can take the server: \
         the pod does not have the resource affinity tag 'gpu'.",
    );
    check(
        anywhere(Volume),
        [pod("a1").in_maintenance(), pod("b1!"), pod("c1").without(Volume)],
        "later: No pod can take the volume at present: \
         the pod is in maintenance; the pod is not answering.",
    );
}

#[test]
fn every_objection_to_every_pod_is_kept() {
    let pods = vec![pod("b1!").in_maintenance(), pod("a1").using(Server, 95), pod("a2")];
    let decision = Decision::reach(&server(), pods);
    let filters = |pod: &Candidate| pod.objections.iter().map(Objection::filter).collect();
    let filters: Vec<Vec<_>> = decision.candidates.iter().map(filters).collect();
    assert_eq!(filters, [vec!["zone", "maintenance", "health"], vec!["capacity"], vec![]]);
}
