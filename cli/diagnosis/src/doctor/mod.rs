//! Checks all that a deployment must provide. It needs no running trefoil, and goes on after a
//! failure. Everything is asked at once, so what is dead costs one deadline.

mod catalog;
mod checked_pod;
mod credential;
mod database;
mod encryption;
mod extensions;
mod flavors;
mod gateways;
mod images;
mod keystone;
mod metadata;
mod pod;
mod probe;
mod quotas;
mod ranges;
mod take_over;
mod unadopted;
mod zones;

use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use futures::future::join_all;
pub use probe::probe;
use secrecy::SecretString;
pub use take_over::{ServiceConfigs, check_take_over};
use trefoil_pods::{Cloud, Credentials, Options, Service};
use trefoil_xjob::Vault;
pub use unadopted::check_adopted;

use crate::Finding;
use crate::finding::Check;

/// The part of the configuration that is checked.
pub struct Setup {
    pub credentials: Credentials,
    pub clients: Options,
    pub vault: Vault,
    pub database_url: SecretString,
    /// The top's own region.
    pub region: String,
    /// The types of service that the top offers. A URL is `None` if the settings do not tell it.
    pub services: Vec<(&'static str, Option<String>)>,
    pub network: trefoil_plugin::Settings,
    /// The limits of a project that has none of its own, by the pods' names for them.
    pub quotas: HashMap<Service, BTreeMap<String, i64>>,
    pub raises_quotas: bool,
    /// For each call.
    pub deadline: Duration,
}

pub async fn examine(setup: &Setup) -> Vec<Finding> {
    let ((mut findings, cloud), (database, records)) =
        tokio::join!(keystone::log_in(setup), database::read(setup));
    let cloud = cloud.as_ref();
    let catalog = async {
        match cloud {
            Some(cloud) => catalog::check(setup, cloud).await,
            None => vec![Check::new("catalog", &setup.region).unchecked("it needs Keystone")],
        }
    };
    let rest = async {
        let Some(records) = &records else {
            return vec![Check::new("pods", "all").unchecked("they are listed in the database")];
        };
        let (pods, gateways) =
            tokio::join!(pods(setup, cloud, records), gateways::check(setup, records));
        [pods, gateways].concat()
    };
    let (catalog, rest) = tokio::join!(catalog, rest);
    if let Some(records) = records {
        _ = records.store.close().await;
    }
    findings.extend([catalog, database, rest].concat());
    findings
}

async fn pods(setup: &Setup, cloud: Option<&Cloud>, records: &database::Records) -> Vec<Finding> {
    if records.pods.is_empty() {
        let remedy = "Register each with `trefoil pods add`.";
        return vec![Check::new("pods", "all").failed("none is registered", remedy)];
    }
    join_all(records.pods.iter().map(|pod| pod::check(setup, cloud, records, pod))).await.concat()
}
