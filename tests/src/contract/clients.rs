//! The clients of `trefoil-pods`, facing a simulated cloud that misbehaves.

use std::time::Duration;

use futures::future::join_all;
use serde_json::{Value, json};
use trefoil_pods::{Cloud, Error, Options, RefusalKind, Service, TokenError};
use trefoil_podsim::{PASSWORD, Sim};

use super::subject::{credentials, eventually};

const LOGIN: &str = "POST /auth/tokens";
const VALIDATION: &str = "GET /auth/tokens";
const NEVER: Duration = Duration::from_secs(3600);

async fn start(options: Options) -> (Sim, Cloud) {
    let sim = Sim::start(2).await.unwrap();
    let cloud = Cloud::new(credentials(&sim.auth_url(), PASSWORD), options).unwrap();
    (sim, cloud)
}

async fn create_network(cloud: &Cloud, region: &str) -> Result<Value, Error> {
    cloud.region(region).neutron().create("networks", &json!({})).await
}

async fn list_networks(cloud: &Cloud, region: &str) -> Result<Vec<Value>, Error> {
    cloud.region(region).neutron().list("networks", &[]).await
}

#[tokio::test]
async fn a_token_is_validated_once_however_many_ask() {
    let (sim, cloud) = start(Options::default()).await;
    let token = sim.token("demo");

    let identities = join_all((0..20).map(|_| cloud.validate(&token))).await;
    sim.keystone().stop().await;

    assert!(identities.into_iter().all(|identity| identity.unwrap().user_name == "demo"));
    assert!(cloud.validate(&token).await.is_ok());
    assert_eq!((sim.keystone().count(LOGIN), sim.keystone().count(VALIDATION)), (1, 1));
}

#[tokio::test]
async fn the_token_cache_keeps_to_its_size() {
    let (sim, cloud) = start(Options { token_cache_size: 5, ..Options::default() }).await;
    for _ in 0..30 {
        cloud.validate(&sim.token("demo")).await.unwrap();
    }
    assert!((1..=5).contains(&cloud.cached_tokens().await));
}

#[tokio::test]
async fn a_cached_token_stops_working_when_it_expires() {
    let (sim, cloud) = start(Options { token_cache_time: NEVER, ..Options::default() }).await;
    cloud.service_identity().await.unwrap();
    sim.set_token_lifetime(Duration::from_secs(3));
    let token = sim.token("demo");
    cloud.validate(&token).await.unwrap();

    let error = eventually(async || cloud.validate(&token).await.err()).await;
    assert!(matches!(error, TokenError::Invalid));
}

#[tokio::test]
async fn a_revoked_token_stops_working_after_the_cache_time() {
    let token_cache_time = Duration::from_millis(100);
    let (sim, cloud) = start(Options { token_cache_time, ..Options::default() }).await;
    let token = sim.token("demo");
    cloud.validate(&token).await.unwrap();
    sim.revoke_tokens("demo");

    let error = eventually(async || cloud.validate(&token).await.err()).await;
    assert!(matches!(error, TokenError::Invalid));
}

#[tokio::test]
async fn an_outage_of_keystone_is_no_verdict_on_a_token() {
    let (sim, cloud) = start(Options::default()).await;
    let token = sim.token("demo");
    for (call, status) in [(LOGIN, 401), (VALIDATION, 500), (VALIDATION, 403)] {
        sim.keystone().refuse_next(call, status, "");
        let outcome = cloud.validate(&token).await;
        assert!(matches!(outcome, Err(TokenError::Unavailable(_))), "{status}: {outcome:?}");
    }
    cloud.validate(&token).await.unwrap();
}

#[tokio::test]
async fn a_rejected_service_token_is_replaced_unnoticed() {
    let (sim, cloud) = start(Options::default()).await;
    list_networks(&cloud, "Pod1").await.unwrap();
    sim.revoke_tokens("trefoil");

    let created = join_all((0..5).map(|_| create_network(&cloud, "Pod1"))).await;

    assert!(created.iter().all(Result::is_ok), "{created:?}");
    assert_eq!(sim.pod("Pod1").list("networks").len(), 5);
    assert_eq!(sim.keystone().count(LOGIN), 2);
}

#[tokio::test]
async fn the_service_token_is_renewed_without_waiting_for_a_rejection() {
    let (sim, cloud) = start(Options::default()).await;
    sim.set_token_lifetime(Duration::from_secs(1));
    let first = cloud.service_identity().await.unwrap();

    eventually(async || {
        let current = cloud.service_identity().await.unwrap();
        (current.expires_at > first.expires_at).then_some(())
    })
    .await;
    assert_eq!(sim.keystone().count("*"), sim.keystone().count(LOGIN));
}

#[tokio::test]
async fn pods_stay_reachable_while_keystone_is_away() {
    let (sim, cloud) = start(Options::default()).await;
    list_networks(&cloud, "Pod1").await.unwrap();
    sim.keystone().stop().await;
    list_networks(&cloud, "Pod2").await.unwrap();
}

#[tokio::test]
async fn errors_tell_whether_the_pod_may_have_acted() {
    let (sim, cloud) = start(Options::default()).await;
    let (pod, attempt) =
        (sim.pod("Pod1"), async || create_network(&cloud, "Pod1").await.unwrap_err());

    pod.neutron().refuse_next("POST /networks", 409, "OverQuota");
    assert!(attempt().await.is_kind(RefusalKind::OverQuota));
    pod.neutron().refuse_next("POST /networks", 503, "NoNetworkAvailable");
    assert!(attempt().await.is_transient());
    pod.neutron().fail_next("POST /networks");
    assert!(attempt().await.is_unknown());
    pod.stop().await;
    let unreachable = attempt().await;
    assert!(unreachable.is_transient());
    assert!(
        !unreachable.to_string().contains("127.0.0.1")
            && unreachable.detail().contains("127.0.0.1")
    );
    assert_eq!(pod.leftovers(), [""; 0]);

    pod.start();
    pod.neutron().lose_next_reply("POST /networks");
    assert!(attempt().await.is_unknown());
    assert_eq!(pod.list("networks").len(), 1);
}

#[tokio::test]
async fn only_a_read_is_sent_again_after_a_lost_reply() {
    let (sim, cloud) = start(Options::default()).await;
    let neutron = sim.pod("Pod1").neutron();
    neutron.lose_next_reply("GET");
    neutron.lose_next_reply("POST");

    list_networks(&cloud, "Pod1").await.unwrap();
    create_network(&cloud, "Pod1").await.unwrap_err();
    assert_eq!((neutron.count("GET"), neutron.count("POST")), (2, 1));
}

#[tokio::test]
async fn a_call_that_times_out_may_still_take_effect() {
    let (sim, cloud) = start(Options::default()).await;
    let pod = sim.pod("Pod1");
    let hold = pod.neutron().hold_next("POST /networks");
    let request = cloud.region("Pod1").service(Service::Network).post(&["networks"]);
    let request = request.body(&json!({"network": {}})).deadline(Duration::from_secs(2));

    let (outcome, ()) = tokio::join!(request.send(), hold.reached());
    assert!(outcome.unwrap_err().is_unknown());
    assert!(pod.list("networks").is_empty());
    hold.release().await;
    assert_eq!(pod.list("networks").len(), 1);
}

#[tokio::test]
async fn the_breaker_shuts_off_one_service_of_one_pod() {
    let (sim, cloud) = start(Options { breaker_cooldown: NEVER, ..Options::default() }).await;
    let neutron = sim.pod("Pod1").neutron();
    neutron.stop().await;
    for _ in 0..3 {
        assert!(cloud.region("Pod1").is_healthy(Service::Network));
        list_networks(&cloud, "Pod1").await.unwrap_err();
    }
    neutron.start();

    assert!(!cloud.region("Pod1").is_healthy(Service::Network));
    assert!(list_networks(&cloud, "Pod1").await.unwrap_err().is_transient());
    assert_eq!(neutron.count("*"), 0);
    list_networks(&cloud, "Pod2").await.unwrap();
    cloud.region("Pod1").service(Service::Compute).get(&["flavors"]).send().await.unwrap();
}

#[tokio::test]
async fn a_service_that_is_back_is_used_after_the_cooldown() {
    let breaker_cooldown = Duration::from_millis(100);
    let (sim, cloud) = start(Options { breaker_cooldown, ..Options::default() }).await;
    sim.pod("Pod1").stop().await;
    for _ in 0..3 {
        list_networks(&cloud, "Pod1").await.unwrap_err();
    }
    sim.pod("Pod1").start();

    eventually(async || list_networks(&cloud, "Pod1").await.ok()).await;
    assert!(cloud.region("Pod1").is_healthy(Service::Network));
}

#[tokio::test]
async fn a_service_that_answers_with_errors_is_not_shut_off() {
    let (sim, cloud) = start(Options { breaker_cooldown: NEVER, ..Options::default() }).await;
    sim.pod("Pod1").neutron().refuse_all("POST", 503, "NoNetworkAvailable");
    for _ in 0..5 {
        create_network(&cloud, "Pod1").await.unwrap_err();
    }
    list_networks(&cloud, "Pod1").await.unwrap();
}

#[tokio::test]
async fn a_hanging_service_uses_up_only_its_own_slots() {
    let (sim, cloud) = start(Options { max_concurrent_calls: 1, ..Options::default() }).await;
    let neutron = sim.pod("Pod1").neutron();
    let hold = neutron.hold_all("*");
    let meanwhile = async {
        hold.reached().await;
        let queued = cloud.region("Pod1").service(Service::Network).get(&["ports"]);
        let queued = queued.deadline(Duration::from_millis(50)).send().await;
        assert!(queued.unwrap_err().is_transient());
        list_networks(&cloud, "Pod2").await.unwrap();
        hold.release().await;
    };

    tokio::join!(list_networks(&cloud, "Pod1"), meanwhile).0.unwrap();
    assert_eq!(neutron.count("*"), 1);
}

#[tokio::test]
async fn writes_wait_for_each_other_and_keep_no_read_out() {
    let limits =
        Options { max_concurrent_calls: 3, max_concurrent_writes: 2, ..Options::default() };
    let (sim, cloud) = start(limits).await;
    let neutron = sim.pod("Pod1").neutron();
    let hold = neutron.hold_all("POST");
    let meanwhile = async {
        eventually(async || (neutron.count("POST") >= 2).then_some(())).await;
        list_networks(&cloud, "Pod1").await.unwrap();
        create_network(&cloud, "Pod2").await.unwrap();
        assert_eq!(neutron.count("POST"), 2);
        hold.release().await;
    };

    let writes = join_all((0..5).map(|_| create_network(&cloud, "Pod1")));
    assert!(tokio::join!(writes, meanwhile).0.iter().all(Result::is_ok));
    assert_eq!(sim.pod("Pod1").list("networks").len(), 5);
}

#[tokio::test]
async fn a_list_follows_the_pages_that_the_pod_imposes() {
    let (sim, cloud) = start(Options::default()).await;
    sim.pod("Pod1").set_page_size(2);
    for _ in 0..5 {
        create_network(&cloud, "Pod1").await.unwrap();
    }
    assert_eq!(list_networks(&cloud, "Pod1").await.unwrap().len(), 5);
    assert_eq!(sim.pod("Pod1").neutron().count("GET /networks"), 3);
}

#[tokio::test]
async fn a_user_calls_with_their_own_token_and_cannot_stray_from_the_path() {
    let (sim, cloud) = start(Options::default()).await;
    let (token, project) = (sim.token("demo").into(), sim.project_id("demo"));
    let client = cloud.region("Pod1").acting(
        Service::Compute,
        trefoil_pods::Actor::user(
            token,
            trefoil_pods::Principal {
                project_id: project.clone(),
                user_id: String::new(),
                role: trefoil_pods::Role::Member,
            },
        ),
    );

    for segment in ["..", "", "a/b", "a\nb"] {
        let error = client.get(&["servers", segment]).send().await.unwrap_err();
        assert_eq!(error.status().unwrap(), 400);
    }
    let id = trefoil_telemetry::RequestId::random();
    let reply = id.scope(client.get(&["servers", "a?b#c"]).send()).await;
    assert!(reply.unwrap_err().is_not_found());

    let calls = sim.pod("Pod1").nova().calls("*");
    let [call] = &calls[..] else { panic!("{calls:?}") };
    assert_eq!((&*call.path, &*call.user), ("/servers/a?b#c", "demo"));
    assert_eq!(call.request_id, Some(id.to_string()));
}
