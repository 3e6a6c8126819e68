//! A pod that takes calls and never answers.

use std::time::{Duration, Instant};

use futures::future::join_all;
use serde_json::json;
use trefoil_podsim::Hold;

use crate::harness::{Federation, User, eventually, id, on};

fn hang(top: &Federation, region: &str) -> [Hold; 3] {
    let pod = top.sim.pod(region);
    [pod.neutron(), pod.nova(), pod.cinder()].map(|service| service.hold_all("*"))
}

async fn bound_ports(top: &Federation, host: &str, count: usize) -> Vec<String> {
    let (admin, network) = (top.admin(), top.admin().network("10.9.0.0/24").await);
    let ports = vec![json!({"network_id": network, "binding:host_id": host}); count];
    let made = admin.post(&admin.neutron("ports"), json!({"ports": ports})).await.expect(201);
    top.settle().await;
    made["ports"].as_array().unwrap().iter().map(|port| id(port).into()).collect()
}

#[tokio::test]
async fn without_a_zone_servers_and_volumes_go_elsewhere_and_come_back() {
    let top =
        Federation::start_with(2, |it| it.clients.probe_timeout = Duration::from_secs(2)).await;
    let (demo, nova) = (top.demo(), top.demo().nova());
    let network = demo.network("10.0.0.0/24").await;
    let zone_of_next = async || {
        let server = nova.boot(json!({"networks": [{"uuid": network}]})).await;
        let zone = nova.server(&server).await["OS-EXT-AZ:availability_zone"].clone();
        nova.destroy(&server).await;
        zone
    };
    nova.boot(on(&network, "az1")).await;
    demo.cinder().create(json!({})).await;
    top.settle().await;

    let holds = hang(&top, "Pod1");
    // An answer vouches for a service for a second.
    tokio::time::sleep(Duration::from_secs(1)).await;
    let (server, _) =
        tokio::join!(nova.boot(json!({})), async { demo.cinder().create(json!({})).await });

    assert!(top.sim.pod("Pod2").get("servers", &server).is_some());
    assert_eq!(top.sim.pod("Pod2").list("volumes").len(), 1);
    drop(holds);
    eventually(async || zone_of_next().await == "az1").await;
}

#[tokio::test]
async fn the_backlogs_of_hanging_pods_leave_a_worker_for_the_others() {
    let top = Federation::start_with(3, |config| {
        config.jobs.workers = 2;
        config.clients.timeout = Duration::from_secs(3600);
    })
    .await;
    for host in ["pod1-host1", "pod2-host1"] {
        bound_ports(&top, host, 4).await;
    }
    let port = bound_ports(&top, "pod3-host1", 1).await.remove(0);
    let copy = top.sim.pod("Pod3").find("ports", "device_owner", "").remove(0);
    top.sim.pod("Pod3").tamper("ports", id(&copy), &json!({"name": "drifted"}));

    let holds = ["Pod1", "Pod2"].map(|region| hang(&top, region));
    for (region, [neutron, nova, cinder]) in ["Pod1", "Pod2"].into_iter().zip(&holds) {
        top.resync(region).await;
        tokio::select! { () = neutron.reached() => {} () = nova.reached() => {} () = cinder.reached() => {} }
    }
    top.resync("Pod3").await;

    let name = async || top.sim.pod("Pod3").get("ports", id(&copy)).unwrap()["name"].clone();
    let wanted = top.admin().show("ports", &port).await["name"].clone();
    eventually(async || name().await == wanted).await;
}

/// Prints the median latency of calls that need only Pod2, while Pod1 works and while it hangs.
#[tokio::test(flavor = "multi_thread")]
#[ignore = "a benchmark"]
async fn benchmark_calls_beside_a_hanging_pod() {
    const ROUNDS: usize = 10;
    let top = Federation::start(2).await;
    let (demo, nova) = (top.demo(), top.demo().nova());
    let (network, backlog) =
        (demo.network("10.0.0.0/24").await, bound_ports(&top, "pod1-host1", 50).await);
    let (near, far) = (
        nova.boot(on(&network, "az2")).await,
        top.alt().nova().boot(json!({"availability_zone": "az1"})).await,
    );
    let mut times = [const { [const { Vec::new() }; 3] }; 2];

    for round in 0..2 * ROUNDS {
        let is_hanging = round % 2 == 1;
        let holds = is_hanging.then(|| hang(&top, "Pod1"));
        // Requests and jobs pile up behind it.
        let stuck = backlog.iter().filter(|_| is_hanging).map(|port| {
            let (admin, alt, port, far) = (top.admin(), top.alt(), port.clone(), far.clone());
            tokio::spawn(async move {
                let name = json!({"name": round.to_string()});
                tokio::join!(admin.update("ports", &port, name), async {
                    alt.nova().server(&far).await
                });
            })
        });
        let stuck: Vec<_> = stuck.collect();
        tokio::time::sleep(Duration::from_secs(1)).await;
        for _ in 0..10 {
            for (samples, time) in
                times[round % 2].iter_mut().zip(calls(&demo, &network, &near).await)
            {
                samples.push(time);
            }
        }
        drop(holds);
        join_all(stuck).await;
        top.settle().await;
    }

    let [usual, hanging] =
        times.map(|calls| calls.map(|mut samples| *samples.select_nth_unstable(ROUNDS * 5).1));
    for (at, name) in ["list networks", "show a server", "boot a server"].into_iter().enumerate() {
        let (usual, hanging) = (usual[at], hanging[at]);
        println!(
            "{name}: {usual:.2?} usually, {hanging:.2?} now, ratio {:.2}",
            hanging.div_duration_f64(usual)
        );
    }
}

async fn calls(user: &User, network: &str, server: &str) -> [Duration; 3] {
    let (nova, start) = (user.nova(), Instant::now());
    user.list("networks").await;
    let listed = Instant::now();
    nova.server(server).await;
    let shown = Instant::now();
    let new = nova.boot(on(network, "az2")).await;
    let booted = shown.elapsed();
    nova.delete(&format!("servers/{new}")).await.expect(204);
    [listed - start, shown - listed, booted]
}

#[tokio::test]
async fn a_pod_that_hangs_in_the_check_at_a_start_does_not_hold_up_changes_for_good() {
    let top = Federation::start(2).await;
    top.settle().await;
    let _hold = top.sim.pod("Pod2").neutron().hold_all("GET /ports");

    let top = top.restart(async |config| config.clients.timeout = Duration::from_secs(3600)).await;

    top.demo().create("routers", json!({})).await;
}
