//! Microversions: which ones the pods have in common, and which one a request gets.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use axum::http::header::VARY;
use axum::http::{HeaderMap, HeaderValue, StatusCode};
use futures::future::join_all;
use parking_lot::Mutex;
use serde_json::Value;
use trefoil_plugin::pod::zone::hosting_pods;
use trefoil_pods::Microversion;
use trefoil_store::table::Pod;

use super::Api;
use crate::App;
use crate::error::Fault;

const HEADER: &str = "OpenStack-API-Version";

/// How long it may take to notice that an older pod has been registered.
const COMMON_MAX_AGE: Duration = Duration::from_secs(1);
/// How long it may take to notice that a pod has been upgraded.
const MAX_AGE: Duration = Duration::from_secs(300);
/// How long a pod that did not answer is left alone.
const RETRY_AFTER: Duration = Duration::from_secs(30);

impl Api {
    /// The header that asks for `version`.
    pub(crate) fn header(&self, version: Microversion) -> (&'static str, String) {
        (HEADER, format!("{} {version}", self.name))
    }

    pub(super) fn announce(&self, version: Microversion, headers: &mut HeaderMap) {
        let legacy = self.legacy_header.map(|name| (name, version.to_string()));
        for (name, value) in [self.header(version)].into_iter().chain(legacy) {
            let header: axum::http::HeaderName = name.parse().expect("a header's name");
            headers.insert(header, value.parse().expect("a version is ASCII"));
            headers.append(VARY, HeaderValue::from_static(name));
        }
    }
}

/// The newest microversion of each region.
#[derive(Default)]
pub(super) struct PodVersions {
    regions: Mutex<HashMap<String, Known>>,
    /// What all pods had, and when. It spares most requests the list of pods.
    common: Mutex<Option<(Microversion, Instant)>>,
}

struct Known {
    newest: Option<Microversion>,
    ask_again: Instant,
}

impl PodVersions {
    pub(super) async fn negotiate(
        &self,
        api: &Api,
        app: &App,
        headers: &HeaderMap,
    ) -> Result<Microversion, Fault> {
        let Some(text) = requested(api, headers) else { return Ok(api.oldest) };
        let asked = Microversion::parse(&text);
        let common = self.common.lock().filter(|(_, found)| found.elapsed() < COMMON_MAX_AGE);
        let newest = match common.zip(asked) {
            Some(((newest, _), asked)) if asked <= newest => newest,
            _ => self.newest(api, app).await?,
        };
        match asked {
            Some(version) if (api.oldest..=newest).contains(&version) => Ok(version),
            Some(version) => Err(Fault::new(
                StatusCode::NOT_ACCEPTABLE,
                format!(
                    "Version {version} is not supported by the API. \
                     Minimum is {} and maximum is {newest}.",
                    api.oldest
                ),
            )),
            None if text == "latest" => Ok(newest),
            None => Err(Fault::bad_request(format!(
                "API version '{text}' is neither 'latest' nor of the form {}.",
                api.oldest
            ))),
        }
    }

    /// The newest that every pod has. A pod that is down counts with what it last said.
    pub(super) async fn newest(&self, api: &Api, app: &App) -> Result<Microversion, Fault> {
        let pods = hosting_pods(app.plugin.db()).await?;
        let each = join_all(pods.iter().map(|pod| self.of(api, app, pod))).await;
        let newest = each.into_iter().flatten().fold(api.newest, Ord::min);
        *self.common.lock() = Some((newest, Instant::now()));
        Ok(newest)
    }

    async fn of(&self, api: &Api, app: &App, pod: &Pod) -> Option<Microversion> {
        let region = &pod.region_name;
        if let Some(known) = self.regions.lock().get_mut(region) {
            if Instant::now() < known.ask_again {
                return known.newest;
            }
            // Only this request waits for the pod.
            known.ask_again = Instant::now() + RETRY_AFTER;
        }
        let request = app.jobs.client(pod).service(api.service).version_document();
        let document = request.deadline((api.read_deadline)(&app.config)).json::<Value>().await;
        let told = document.ok().as_ref().and_then(Microversion::newest_in);

        let mut known = self.regions.lock();
        let newest = told.or_else(|| known.get(region)?.newest);
        let ask_again = Instant::now() + if told.is_some() { MAX_AGE } else { RETRY_AFTER };
        known.insert(region.into(), Known { newest, ask_again });
        newest
    }
}

fn requested(api: &Api, headers: &HeaderMap) -> Option<String> {
    let legacy = || Some(joined(headers, api.legacy_header?).rsplit(',').next()?.trim().to_owned());
    version_asked_of(api.name, headers).or_else(legacy).filter(|text| !text.is_empty())
}

/// The common header may name several services, and its last word on `service` wins.
pub(crate) fn version_asked_of(service: &str, headers: &HeaderMap) -> Option<String> {
    joined(headers, HEADER).rsplit(',').find_map(|entry| {
        let (named, version) = entry.trim().split_once(' ')?;
        named.eq_ignore_ascii_case(service).then(|| version.trim().to_owned())
    })
}

fn joined(headers: &HeaderMap, name: &str) -> String {
    let values = headers.get_all(name).iter().map(|it| String::from_utf8_lossy(it.as_bytes()));
    values.collect::<Vec<_>>().join(",")
}
