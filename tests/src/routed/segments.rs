//! Declaring segments, and what the pods tell of them.

use sea_orm::{ColumnTrait, EntityTrait, QueryFilter};
use serde_json::{Value, json};
use trefoil_podsim::Backend;
use trefoil_store::table::job;
use trefoil_store::value::JobKind;

use super::*;
use crate::harness::{eventually, texts};

fn provider(physnet: &str, vlan: u32) -> Value {
    json!({
        "provider:network_type": "vlan",
        "provider:physical_network": physnet,
        "provider:segmentation_id": vlan,
    })
}

#[tokio::test]
async fn a_network_shows_its_segments_as_they_come_and_go() {
    let top = Federation::start(2).await;
    let (admin, physnet) = (top.admin(), format!("rack1#{}", top.pod_id("Pod1")));
    let created = admin.create("networks", provider(&physnet, 11)).await;
    let network = Routed { top: &top, id: id(&created).into() };
    assert_eq!(
        (&created["provider:physical_network"], created.get("segments")),
        (&json!(physnet), None)
    );
    let first = admin.list(&format!("segments?network_id={}", network.id)).await.remove(0);
    assert_eq!(admin.update("segments", id(&first), json!({"name": "east"})).await["name"], "east");

    let second = admin.create("segments", network.segment_on(2, 2)).await;

    assert_eq!(second["segmentation_id"], 4010, "the pod chooses it");
    let shown = admin.show("networks", &network.id).await;
    assert_eq!(shown["segments"][0], provider(&physnet, 11));
    assert_eq!(
        (shown["segments"].as_array().unwrap().len(), shown.get("provider:network_type")),
        (2, None)
    );
    assert!(shown["revision_number"].as_i64() > created["revision_number"].as_i64());
    assert_eq!(admin.list("networks?provider:segmentation_id=4010").await.len(), 1);
    for (region, physnet) in [("Pod1", "rack1"), ("Pod2", "rack2")] {
        assert_eq!(texts(&top.sim.pod(region).list("segments"), "physical_network"), [physnet]);
        assert_eq!(top.agent(region).driver().networks().await.unwrap().len(), 0);
    }

    admin.remove("segments", id(&first)).await;
    assert_eq!(admin.show("networks", &network.id).await["provider:segmentation_id"], 4010);
    top.settle().await;
    assert_eq!(top.sim.pod("Pod1").leftovers(), [""; 0]);
    admin.remove("networks", &network.id).await;
    top.settle().await;
    assert_eq!((top.sim.leftovers(), admin.list("segments").await), (vec![], vec![]));
}

#[tokio::test]
async fn a_network_is_created_with_all_its_segments_or_not_at_all() {
    let top = Federation::start(2).await;
    let admin = top.admin();
    let segments = |last| json!({"segments": [provider("rack1#Pod1", 11), provider("rack2#Pod1", 12), provider(last, 13)]});

    admin.try_create("networks", segments("nowhere#Pod2")).await.refused(400, "InvalidInput");
    top.settle().await;
    assert_eq!((top.sim.leftovers(), admin.list("networks").await), (vec![], vec![]));

    let network = admin.create("networks", segments("rack1#Pod2")).await;
    assert_eq!(network["segments"][2], provider(&format!("rack1#{}", top.pod_id("Pod2")), 13));
    assert_eq!(top.sim.pod("Pod1").list("segments").len(), 2);
}

#[tokio::test]
async fn a_physical_network_needs_its_pod_unless_only_one_has_it() {
    let top = Federation::start(2).await;
    let admin = top.admin();

    let refusal =
        admin.try_create("networks", provider("rack2", 11)).await.refused(400, "InvalidInput");
    for region in ["Pod1", "Pod2"] {
        assert!(refusal.contains(&format!("rack2#{} ({region})", top.pod_id(region))), "{refusal}");
    }
    admin.try_create("networks", provider("rack9", 11)).await.refused(400, "InvalidInput");

    top.sim.pod("Pod1").set_physnets("pod1-host2", &["physnet1"]);
    let network = admin.create("networks", provider("rack2", 11)).await;
    assert_eq!(network["provider:physical_network"], format!("rack2#{}", top.pod_id("Pod2")));
    top.sim.pod("Pod1").stop().await;
    assert_eq!(admin.try_create("networks", provider("rack2", 12)).await.status, 503);
}

#[tokio::test]
async fn a_bad_segment_is_refused() {
    let top = Federation::start(2).await;
    let (admin, network) = (top.admin(), Routed::new(&top).await);
    let base = network.segment_on(1, 1);
    admin.create("segments", merged(&base, &json!({"segmentation_id": 11}))).await;
    let stretched = admin.network("10.0.0.0/24").await;
    let hinted = admin.create("networks", json!({"availability_zone_hints": ["az2"]})).await;
    let trunk = admin.create("networks", provider("physnet1", 100)).await;
    let physnet = |name: &str| json!({"physical_network": name});

    for (change, status, kind) in [
        (json!({"segmentation_id": 11}), 409, "VlanIdInUse"),
        (merged(&physnet("physnet1#Pod1"), &json!({"segmentation_id": 100})), 409, "VlanIdInUse"),
        (json!({"segmentation_id": 4095}), 400, "InvalidInput"),
        (json!({"segmentation_id": -1}), 400, "HTTPBadRequest"),
        (json!({"network_type": "geneve"}), 400, "InvalidInput"),
        (json!({"network_type": "flat"}), 400, "InvalidInput"),
        (json!({"network_type": null}), 400, "HTTPBadRequest"),
        (json!({"physical_network": null}), 400, "InvalidInput"),
        (physnet("#Pod1"), 400, "InvalidInput"),
        (physnet("rack1#"), 400, "InvalidInput"),
        (physnet("rack1#Pod1#Pod2"), 400, "InvalidInput"),
        (physnet("rack9#Pod2"), 400, "InvalidInput"),
        (physnet(&format!("{}#Pod1", "r".repeat(65))), 400, "InvalidInput"),
        (json!({"hosts": []}), 400, "HTTPBadRequest"),
        (json!({"network_id": stretched}), 400, "InvalidInput"),
        (json!({"network_id": id(&hinted)}), 400, "InvalidInput"),
        (json!({"network_id": id(&trunk)}), 400, "InvalidInput"),
        (json!({"network_id": top.pod_id("Pod1")}), 404, "NetworkNotFound"),
    ] {
        let reply = admin.try_create("segments", merged(&base, &change)).await;
        assert_eq!((reply.status, reply.kind()), (status, kind), "{change}: {}", reply.body);
    }
    top.demo().try_create("segments", base).await.refused(403, "PolicyNotAuthorized");
    let external = json!({"router:external": true});
    admin.try_update("networks", &network.id, external).await.refused(400, "InvalidInput");
    let policy = json!({
        "object_type": "network",
        "object_id": network.id,
        "action": "access_as_external",
        "target_tenant": "*",
    });
    admin.try_create("rbac-policies", policy).await.refused(400, "InvalidInput");
    top.settle().await;
    assert_eq!(
        (admin.list("segments").await.len(), top.demo().list("segments").await.len()),
        (1, 0)
    );
    assert_eq!(top.sim.pod("Pod2").leftovers(), [""; 0]);
}

#[tokio::test]
async fn a_lost_reply_makes_no_second_segment() {
    let top = Federation::start(1).await;
    let (network, pod) = (Routed::new(&top).await, top.sim.pod("Pod1"));
    network.segment(1, 1).await;
    pod.neutron().lose_next_reply("POST /segments");

    network.segment(1, 2).await;

    assert_eq!(texts(&pod.list("segments"), "physical_network"), ["rack1", "rack2"]);
}

#[tokio::test]
async fn hosts_are_learnt_from_the_pods_and_gaps_are_reported() {
    let top = Federation::start(1).await;
    let (admin, network, pod) = (top.admin(), Routed::new(&top).await, top.sim.pod("Pod1"));
    pod.set_backend(Backend::OpenVswitchZed);
    let (first, second) = (network.rack(1, 1, 24).await, network.rack(1, 2, 24).await);
    let reach = async |rack: &Rack| {
        let segment = admin.show("segments", &rack.segment).await;
        json!([segment["hosts"], segment["warnings"]])
    };
    let no_dhcp = "No DHCP service reaches the segment.";

    assert_eq!(reach(&first).await, json!([["pod1-host1"], []]));
    assert_eq!(reach(&second).await, json!([["pod1-host2"], [no_dhcp]]));
    assert_eq!(texts(&admin.list("segments?host=pod1-host2").await, "id"), [&second.segment]);

    pod.set_physnets("pod1-host2", &[]);
    pod.set_physnets("pod1-network-node", &["rack1"]);
    top.resync_and_settle("Pod1").await;
    eventually(async || admin.list("segments?host=pod1-host2").await.is_empty()).await;
    assert_eq!(reach(&first).await, json!([["pod1-host1", "pod1-network-node"], []]));
    assert_eq!(reach(&second).await, json!([[], ["No host reaches the segment.", no_dhcp]]));
    let (host, _) = landing(&top, &top.demo().nova().boot(network.nic()).await).await;
    assert_eq!(host, "pod1-host1");
}

#[tokio::test]
async fn a_pod_that_cannot_have_several_segments_on_a_host_is_named() {
    let top = Federation::start(1).await;
    let (admin, network, pod) = (top.admin(), Routed::new(&top).await, top.sim.pod("Pod1"));
    network.rack(1, 1, 24).await;

    // A stock Neutron would take minutes to refuse, so one with OVN is not even asked.
    for (backend, is_asked) in [(Backend::Ovn, false), (Backend::OpenVswitchZed, true)] {
        pod.set_backend(backend);
        let reply = admin.try_create("segments", network.segment_on(1, 1)).await;
        let message = reply.refused(409, "SeveralSegmentsPerHostUnsupported");
        assert!(message.contains("several segments") && !message.contains("Pod1"), "{message}");
        assert_eq!(pod.neutron().count("POST /segments") > 0, is_asked);
    }

    let trunk = merged(&network.segment_on(1, 1), &json!({"physical_network": "physnet1#Pod1"}));
    let subnet = network.subnet_on(id(&admin.create("segments", trunk).await), "10.9.0.0/24");
    let message =
        admin.try_create("subnets", subnet).await.refused(409, "HostConnectedToMultipleSegments");
    assert!(message.contains("pod Pod1"), "{message}");
}

#[tokio::test]
async fn a_second_segment_on_the_same_hosts_adds_addresses() {
    let top = Federation::start(1).await;
    let (nova, network) = (top.demo().nova(), Routed::new(&top).await);
    top.sim.pod("Pod1").set_backend(Backend::OpenVswitch);
    let full = network.rack(1, 1, 29).await;
    network.fill(&full, 4).await;
    nova.try_boot(network.nic()).await.refused(400, "badRequest");

    let added = network.segment(1, 1).await;
    network.subnet(&added, "10.9.0.0/24", json!({})).await;

    let (host, ports) = landing(&top, &nova.boot(network.nic()).await).await;
    assert_eq!((&*host, &ports[0]["segment_id"]), ("pod1-host1", &json!(added)));
    assert_eq!(network.port(bound_to("pod1-host1")).await["segment_id"], added);
    assert_eq!(top.admin().list("segments?host=pod1-host1").await.len(), 2);
}

#[tokio::test]
async fn a_dhcp_agent_with_two_segments_is_told_of_each_new_lease() {
    let top = Federation::start(1).await;
    let (pod, network) = (top.sim.pod("Pod1"), Routed::new(&top).await);
    pod.set_backend(Backend::OpenVswitch);
    let refreshes = async || {
        top.settle().await;
        pod.neutron().count("PUT /subnets/*")
    };
    network.rack(1, 1, 24).await;
    let before = refreshes().await;
    network.port(bound_to("pod1-host1")).await;
    assert_eq!(refreshes().await, before);

    network.subnet(&network.segment(1, 1).await, "10.9.0.0/24", json!({})).await;
    let before = refreshes().await;
    let port = network.port(bound_to("pod1-host1")).await;
    assert_eq!(refreshes().await, before + 1);

    let options = json!([{"opt_name": "tftp-server", "opt_value": "10.9.0.9"}]);
    for change in [json!({"name": "no lease's business"}), json!({"extra_dhcp_opts": options})] {
        top.admin().update("ports", id(&port), change).await;
    }
    assert_eq!(refreshes().await, before + 2);
}

#[tokio::test]
async fn a_refused_first_segment_leaves_the_network_as_it_was() {
    let top = Federation::start(2).await;
    let (admin, network) = (top.admin(), Routed::new(&top).await);
    let before = admin.show("networks", &network.id).await;

    admin.try_create("segments", network.segment_on(2, 9)).await.refused(400, "InvalidInput");

    let after = admin.show("networks", &network.id).await;
    assert_eq!(after["provider:segmentation_id"], before["provider:segmentation_id"]);
    network.subnet("", "10.0.0.0/24", json!({"segment_id": null})).await;
    landing(&top, &top.demo().nova().boot(network.nic()).await).await;
}

#[tokio::test]
async fn a_pods_aggregate_loses_a_host_that_leaves_the_segment() {
    let top = Federation::start(1).await;
    let (network, pod) = (Routed::new(&top).await, top.sim.pod("Pod1"));
    pod.set_physnets("pod1-host2", &["rack1"]);
    pod.set_physnets("pod1-network-node", &["rack1"]);
    let rack = network.rack(1, 1, 24).await;

    pod.set_physnets("pod1-host1", &[]);
    top.admin().update("subnets", &rack.subnet, json!({"name": "recabled"})).await;

    top.settle().await;
    assert_eq!(pod.nova().count("POST /os-aggregates/*/action"), 1, "none for the network node");
    assert_eq!(landing(&top, &top.demo().nova().boot(network.nic()).await).await.0, "pod1-host2");
}

#[tokio::test]
async fn an_aggregate_that_neutron_leaves_behind_goes_after_its_segment() {
    let top = Federation::start(1).await;
    let (network, pod) = (Routed::new(&top).await, top.sim.pod("Pod1"));
    network.rack(1, 1, 24).await;
    pod.leave_aggregates_behind();
    let watch = async || {
        top.settle().await;
        let jobs = job::Entity::find().filter(job::Column::Kind.eq(JobKind::Aggregate));
        let job = jobs.one(top.app().store.read()).await.unwrap().unwrap().job();
        top.app().jobs.enqueue(job, "").await.unwrap();
        top.settle().await;
        let listed = top.admin().at(pod.nova().url()).get("/v2.1/os-aggregates").await.expect(200);
        listed["aggregates"].to_string().contains("Neutron segment id")
    };
    assert!(watch().await);

    top.admin().remove("networks", &network.id).await;

    assert!(!watch().await);
    assert_eq!(pod.placement().count("DELETE /resource_providers/*"), 1);
}
