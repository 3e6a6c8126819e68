//! The limits on requests, and TLS.

use std::time::Duration;

use futures::future::join_all;
use rustls::pki_types::CertificateDer;
use serde_json::json;
use tempfile::TempDir;
use trefoil_pods::{Cloud, Options};

use super::{Replica, exchange, raw_request, status};
use crate::harness::{Federation, texts};

#[tokio::test]
async fn a_body_that_is_too_large_too_deep_or_too_many_is_refused_with_its_limit() {
    let top = Federation::start_with(0, |config| config.api.max_bulk_size = 3).await;
    let demo = top.demo();
    let post = |path: &str, body: String| demo.request(reqwest::Method::POST, path).text(body);
    let (networks, deep) = (demo.neutron("networks"), "[".repeat(100_000));

    let refusals = [
        post(&networks, " ".repeat(1 << 20 | 1)).await.refused(413, "HTTPPayloadTooLarge"),
        post(&networks, deep.clone()).await.refused(400, "HTTPBadRequest"),
        post("/compute/v2.1/servers", deep).await.refused(400, "badRequest"),
        post(&networks, json!({"networks": [{}, {}, {}, {}]}).to_string())
            .await
            .refused(413, "HTTPPayloadTooLarge"),
    ];

    for (refusal, limit) in
        refusals.iter().zip(["1048576 bytes", "32 levels", "32 levels", "3 resources"])
    {
        assert!(refusal.contains(limit), "{refusal}");
    }
    assert!(demo.list("networks").await.is_empty());
}

#[tokio::test]
async fn a_list_longer_than_a_page_links_to_the_rest() {
    let top = Federation::start_with(0, |config| config.api.max_page_size = 2).await;
    let demo = top.demo();
    let networks = ["a", "b", "c", "d", "e"].map(|name| json!({"name": name}));
    demo.post(&demo.neutron("networks"), json!({"networks": networks})).await.expect(201);

    for limit in ["", "&limit=0", "&limit=1000"] {
        let mut next = Some(demo.neutron(&format!("networks?sort_key=name&sort_dir=asc{limit}")));
        let mut pages = Vec::new();
        while let Some(path) = next {
            let page = demo.get(&path).await.expect(200);
            pages.push(texts(page["networks"].as_array().unwrap(), "name").concat());
            let link =
                page["networks_links"].as_array().unwrap().iter().find(|it| it["rel"] == "next");
            next = link.map(|link| link["href"].as_str().unwrap().replace(top.url(), ""));
        }
        assert_eq!(pages, ["ab", "cd", "e"]);
    }
}

#[tokio::test]
async fn headers_that_never_end_or_never_come_end_the_connection() {
    let top =
        Federation::start_with(0, |it| it.api.header_timeout = Duration::from_millis(200)).await;
    let long = format!("X-Filler: {}\r\n", "x".repeat(200_000));

    assert_eq!(exchange(top.url(), b"").await, "");
    assert_eq!(exchange(top.url(), b"GET /healthz HTTP/1.1\r\nHost:").await, "");
    let answer =
        exchange(top.url(), &raw_request(&top.demo(), (b"GET /healthz", long.as_bytes()), b""))
            .await;
    assert_eq!(status(&answer), 431, "{answer}");
}

#[tokio::test]
async fn a_project_that_sends_too_much_slows_only_itself() {
    let top = Federation::start_with(0, |config| config.api.project_requests_per_second = 1).await;
    let (demo, alt) = (top.demo(), top.alt());

    for (path, kind) in
        [("/network/v2.0/ports", "HTTPTooManyRequests"), ("/compute/v2.1/limits", "overLimit")]
    {
        let replies = join_all((0..30).map(|_| demo.get(path).into_future())).await;
        let refusal = replies.into_iter().find(|reply| reply.status == 429).unwrap();
        assert!(refusal.refused(429, kind).contains("1 requests a second"));
    }
    assert!(alt.list("ports").await.is_empty());
}

#[tokio::test]
async fn the_listener_speaks_tls_and_clients_trust_the_configured_authority() {
    let (top, files) = (Federation::start(0).await, TempDir::new().unwrap());
    let made = rcgen::generate_simple_self_signed(["127.0.0.1".into()]).unwrap();
    let write = |name: &str, text: String| {
        let path = files.path().join(name);
        std::fs::write(&path, text).map(|()| path.display().to_string()).unwrap()
    };
    let (certificate, key) =
        (write("cert", made.cert.pem()), write("key", made.signing_key.serialize_pem()));
    let variables = [
        ("TREFOIL_API__TLS_CERTIFICATE_FILE", &*certificate),
        ("TREFOIL_API__TLS_KEY_FILE", &key),
        ("TREFOIL_PODS__CA_FILE", &certificate),
    ];
    let replica = Replica::start(&top, &variables).await;

    // The replica stands in for a Keystone with a private authority. Any answer shows the trust.
    let login = async |authorities: Vec<CertificateDer<'static>>| {
        let mut credentials = top.app().config.credentials.clone();
        credentials.auth_url = replica.url.parse().unwrap();
        let cloud = Cloud::new(credentials, Options { authorities, ..Options::default() });
        cloud.unwrap().service_identity().await.unwrap_err().detail()
    };
    assert!(replica.url.starts_with("https://"));
    let (distrusted, trusted) =
        (login(Vec::new()).await, login(vec![made.cert.der().clone()]).await);
    assert!(
        distrusted.contains("certificate") && trusted.contains("404"),
        "{distrusted}\n{trusted}"
    );
    assert_ne!(status(&exchange(&replica.url, b"GET /healthz HTTP/1.1\r\n\r\n").await), 200);

    let other_key = write("other", rcgen::KeyPair::generate().unwrap().serialize_pem());
    for (name, file, complaint) in [
        ("TREFOIL_API__TLS_KEY_FILE", &other_key, "does not go with the certificate"),
        ("TREFOIL_API__TLS_KEY_FILE", &certificate, "cannot read a private key"),
        ("TREFOIL_PODS__CA_FILE", &key, "holds no PEM certificate"),
    ] {
        let output =
            top.command(&["serve"]).envs(variables).env(name, file).output().await.unwrap();
        let said = String::from_utf8_lossy(&output.stderr);
        assert!(
            !output.status.success() && said.contains(name) && said.contains(complaint),
            "{said}"
        );
    }
}

#[tokio::test]
async fn a_question_about_the_choice_of_pod_counts_as_one_request() {
    let top = Federation::start_with(0, |config| config.api.project_requests_per_second = 1).await;
    // The burst allows five.
    for _ in 0..4 {
        top.admin().post("/admin/v1.0/pod_choice", json!({})).await.expect(400);
    }
}
