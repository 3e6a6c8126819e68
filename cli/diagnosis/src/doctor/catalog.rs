//! The top's own entries in the catalog, and whether anything answers there.

use futures::future::join_all;
use trefoil_pods::{Cloud, StatusCode};
use url::Url;

use super::Setup;
use crate::Finding;
use crate::finding::{Check, listed};

const REGISTER: &str = "Run `trefoil catalog register`.";

pub(super) async fn check(setup: &Setup, cloud: &Cloud) -> Vec<Finding> {
    let check = Check::new("catalog", &setup.region);
    let urls = match cloud.public_urls(&setup.region).await {
        Ok(urls) => urls,
        Err(error) => return vec![check.failed(error.detail(), "Read Keystone's log.")],
    };
    let (mut findings, mut missing, mut knocks) = (Vec::new(), Vec::new(), Vec::new());
    for (kind, wanted) in &setup.services {
        let Some(url) = urls.get(*kind) else {
            missing.push(kind);
            continue;
        };
        if let Some(wanted) = wanted.as_ref().filter(|&it| it != url.trim_end_matches('/')) {
            let finding = format!("{kind} is listed at {url}, but the settings say {wanted}");
            findings.push(check.warning(finding, format!("Correct api.public_url. {REGISTER}")));
        }
        knocks.push(async move { (kind, url, knock(cloud, url).await) });
    }
    if !missing.is_empty() {
        findings.push(check.failed(format!("has no endpoint for {}", listed(missing)), REGISTER));
    }
    if !urls.contains_key("image") {
        let remedy = format!(
            "Run `openstack endpoint create --region {} image public URL` with the pods' Glance.",
            setup.region
        );
        findings.push(check.failed("has no endpoint for image, so clients find no images", remedy));
    }

    let answers = join_all(knocks).await;
    let silent: Vec<_> = answers.iter().filter(|(.., answer)| answer.is_err()).collect();
    if let Some((_, url, Err(why))) = silent.first() {
        let kinds = listed(silent.iter().map(|(kind, ..)| kind));
        findings.push(check.failed(
            format!("nothing answers for {kinds}, as at {url}: {why}"),
            "Start `trefoil serve`, and see that api.public_url leads to it. For a certificate of \
             your own authority, set pods.ca_file.",
        ));
    } else if !answers.is_empty() {
        findings
            .push(check.ok(format!("{} answer", listed(answers.iter().map(|(kind, ..)| kind)))));
    }
    if let Some(url) = urls.get("network").filter(|_| silent.is_empty()) {
        findings.extend(readiness(setup, cloud, url).await);
    }
    findings
}

/// The doctor writes nothing itself, so it asks the server whether the database takes changes.
async fn readiness(setup: &Setup, cloud: &Cloud, network_url: &str) -> Option<Finding> {
    let url = Url::parse(network_url.trim_end_matches('/')).ok()?.join("readyz").ok()?;
    (cloud.knock(url).await.ok()? == StatusCode::SERVICE_UNAVAILABLE).then(|| {
        Check::new("database", &setup.region).failed(
            "trefoil cannot write to its database",
            "See that the database has room and is not read-only. Trefoil's log has the cause.",
        )
    })
}

/// No token is sent, since the catalog may be wrong.
async fn knock(cloud: &Cloud, url: &str) -> Result<(), String> {
    let url = Url::parse(url).map_err(|error| error.to_string())?;
    match cloud.knock(url).await.map_err(|error| error.detail())? {
        StatusCode::UNAUTHORIZED | StatusCode::MULTIPLE_CHOICES => Ok(()),
        status if status.is_success() => Ok(()),
        status => Err(format!("its answer is {status}")),
    }
}
