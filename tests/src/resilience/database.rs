//! A database that fails in the middle of a request.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use serde_json::json;
use trefoil_plugin::Caller;
use trefoil_plugin::compute::server;
use trefoil_podsim::{IMAGE_ID, Service};
use trefoil_store::faults::{Access, Mishap};

use super::assert_has;
use crate::harness::{Federation, Reply, eventually, id, on, texts};

/// A federation whose database can be made to fail.
struct Shaky {
    top: Federation,
    mishap: Arc<Mutex<Option<Mishap>>>,
}

impl Shaky {
    async fn start(hold: Duration) -> Self {
        let top = Federation::start_with(1, |config| {
            // A job that cannot record its end is stuck for this long.
            config.jobs.lease = Duration::from_secs(5);
            (config.compute.hold, config.volume.terms.hold) = (hold, hold);
        })
        .await;
        let mishap = Arc::<Mutex<_>>::default();
        let current = Arc::clone(&mishap);
        top.app().store.set_fate(move |access| {
            let mishap: Option<Mishap> = *current.lock().unwrap();
            mishap.filter(|&it| access == Access::Commit || it == Mishap::Outage)
        });
        Self { top, mishap }
    }

    fn set(&self, mishap: Option<Mishap>) {
        *self.mishap.lock().unwrap() = mishap;
    }

    /// The database is down from when the pod has acted on `call` until `request` is answered.
    async fn down_after(
        &self,
        service: &Service,
        call: &str,
        request: impl IntoFuture<Output = Reply>,
    ) -> Reply {
        self.top.settle().await;
        let reply = service.hold_next_reply(call);
        let outage = async {
            reply.reached().await;
            self.set(Some(Mishap::Outage));
            reply.release().await;
        };
        let (answer, ()) = tokio::join!(request.into_future(), outage);
        self.set(None);
        answer
    }
}

const LONG: Duration = Duration::from_secs(3600);

#[tokio::test]
async fn a_server_keeps_its_port_and_is_recorded_by_its_job() {
    let shaky = Shaky::start(Duration::from_secs(8)).await;
    let (demo, pod) = (shaky.top.demo(), shaky.top.sim.pod("Pod1"));
    let (nova, network) = (demo.nova(), demo.network("10.0.0.0/24").await);

    let boot = shaky.down_after(pod.nova(), "POST /servers", nova.try_boot(on(&network, "az1")));
    let server = boot.await.expect(202)["server"].take();

    let ports = format!("ports?device_id={}", id(&server));
    eventually(async || demo.list(&ports).await.len() == 1).await;
    assert_eq!(pod.find("ports", "device_id", id(&server)).len(), 1);
    assert_eq!(nova.usage().await[0], 1);
}

#[tokio::test]
async fn what_nova_has_done_is_answered_as_done() {
    let shaky = Shaky::start(LONG).await;
    let (demo, pod) = (shaky.top.demo(), shaky.top.sim.pod("Pod1"));
    let (nova, network) = (demo.nova(), demo.network("10.0.0.0/24").await);
    let volume = demo.cinder().create(json!({})).await;
    let boot = shaky.down_after(pod.nova(), "POST /servers", nova.try_boot(json!({})));
    let server = format!("servers/{}", id(&boot.await.expect(202)["server"]));

    let interfaces = format!("{server}/os-interface");
    let attach = nova.post(&interfaces, json!({"interfaceAttachment": {"net_id": network}}));
    let attached = shaky.down_after(pod.nova(), "POST /servers/*/os-interface", attach).await;
    let attached = attached.expect(200)["interfaceAttachment"].take();
    let port = demo.show("ports", attached["port_id"].as_str().unwrap()).await;
    assert_eq!(
        (&attached["net_id"], &attached["fixed_ips"]),
        (&json!(network), &port["fixed_ips"])
    );

    for (method, below, body, status) in [
        ("PUT", "", json!({"server": {"name": "new"}}), 200),
        ("POST", "/os-volume_attachments", json!({"volumeAttachment": {"volumeId": volume}}), 200),
        ("POST", "/action", json!({"rebuild": {"imageRef": IMAGE_ID}}), 202),
        ("DELETE", &format!("/os-interface/{}", id(&port)), json!(null), 202),
        ("POST", "/action", json!({"os-stop": null}), 202),
        ("POST", "/action", json!({"resize": {"flavorRef": "2"}}), 202),
        ("DELETE", "", json!(null), 204),
    ] {
        let path = format!("{server}{below}");
        let request = nova.send(method.parse().unwrap(), &path, body.clone());
        let reply = shaky.down_after(pod.nova(), method, request).await;
        assert_eq!(reply.status, status, "{method} {below} {body}");
    }
    nova.get(&server).await.refused(404, "itemNotFound");
    eventually(async || nova.usage().await == [0; 3]).await;
}

#[tokio::test]
async fn what_cinder_has_done_is_answered_as_done() {
    let shaky = Shaky::start(LONG).await;
    let (cinder, pod) = (shaky.top.demo().cinder(), shaky.top.sim.pod("Pod1").cinder());

    let volume = shaky.down_after(pod, "POST /volumes", cinder.try_create(json!({}))).await;
    let volume = volume.expect(202)["volume"].take();
    assert_eq!((&volume["availability_zone"], &volume["metadata"]), (&json!("az1"), &json!({})));
    let extend = cinder.act(id(&volume), json!({"os-extend": {"new_size": 3}}));
    shaky.down_after(pod, "POST /volumes/*/action", extend).await.expect(202);
    let snapshot = shaky.down_after(pod, "POST /snapshots", cinder.try_snapshot(id(&volume))).await;
    let snapshot = format!("snapshots/{}", id(&snapshot.expect(202)["snapshot"]));
    assert_eq!(cinder.usage().await, [1, 1, 6]);

    shaky.down_after(pod, "DELETE /snapshots/*", cinder.delete(&snapshot)).await.expect(202);
    assert_eq!(cinder.usage().await, [1, 0, 3]);
}

#[tokio::test]
async fn what_may_have_been_committed_is_not_answered_as_refused() {
    let shaky = Shaky::start(LONG).await;
    let (admin, neutron) = (shaky.top.admin(), shaky.top.sim.pod("Pod1").neutron());

    shaky.set(Some(Mishap::Outage));
    assert_eq!(admin.try_create("networks", json!({"name": "refused"})).await.status, 503);
    shaky.set(Some(Mishap::LoseReply));
    assert_eq!(admin.try_create("networks", json!({"name": "made"})).await.status, 502);
    shaky.set(None);
    let external = json!({
        "name": "public",
        "router:external": true,
        "provider:network_type": "flat",
        "provider:physical_network": "public",
        "availability_zone_hints": ["Pod1"],
    });
    let create = admin.try_create("networks", external);
    assert_eq!(shaky.down_after(neutron, "POST /networks", create).await.status, 502);

    assert_eq!(
        texts(&admin.list("networks?sort_key=name&sort_dir=asc").await, "name"),
        ["made", "public"]
    );
}

#[tokio::test]
async fn audit_reports_servers_without_their_ports() {
    let top = Federation::start(1).await;
    let (demo, pod, plugin) = (top.demo(), top.sim.pod("Pod1"), &top.app().plugin);
    let (nova, network) = (demo.nova(), demo.network("10.0.0.0/24").await);
    let (robbed, forgotten) =
        (nova.boot(on(&network, "az1")).await, nova.boot(on(&network, "az1")).await);
    let portless = nova.boot(json!({})).await;
    let boot = &server::find(plugin.db(), forgotten.parse().unwrap()).await.unwrap().unwrap();
    plugin.write(&Caller::system(), async |op| server::release(&op, boot).await).await.unwrap();
    top.resync_and_settle("Pod1").await;

    let port = demo.list(&format!("ports?device_id={robbed}")).await.remove(0);
    let copy = pod.find("ports", "device_id", &robbed).remove(0);
    pod.tamper("ports", id(&copy), &json!({"device_id": "", "device_owner": ""}));

    let findings = top.audit().await;
    assert_has(&findings, &[&robbed, "lacks its port", id(&port)]);
    assert_has(&findings, &[&forgotten, "has no port"]);
    assert!(!findings.concat().contains(&portless), "{findings:#?}");
}
