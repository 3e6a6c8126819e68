//! `trefoil init`, as far as it needs the database.

use secrecy::ExposeSecret;
use serde_json::json;
use trefoil_gateway::Config;
use trefoil_gateway::config::ConfigError;
use trefoil_operator::init::{Arguments, Draft, Pod};
use trefoil_operator::{Exit, Failure, print, printable};
use trefoil_plugin::{Caller, Plugin};
use trefoil_store::Store;

use crate::Outcome;

pub(crate) async fn run(arguments: Arguments) -> Outcome {
    let draft = Draft::prepare(arguments).await?;
    let config = Config::parse(&draft.text, []).map_err(|error| match error {
        // The line is in a file that the operator will never see.
        ConfigError::Invalid { key, reason, .. } => {
            Failure::new(Exit::Usage, format!("{key}: {reason}"))
        }
        error => crate::misconfigured(error),
    })?;
    let store = Store::open(config.database_url.expose_secret()).await;
    let store = store.map_err(|error| format!("cannot open the database (--database): {error}"))?;
    let registered = register(&draft.pods, &store, config).await;
    store.close().await?;
    registered?;
    Ok(draft.keep()?)
}

/// By the Admin API's rules. The pods' first jobs wait in the queue until trefoil starts.
async fn register(pods: &[Pod], store: &Store, config: Config) -> Outcome {
    let admin = Plugin::new(store.clone(), config.network).admin(Caller::system())?;
    for Pod { region, zone } in pods {
        let report = match admin.pods().await?.iter().find(|pod| pod.region_name == *region) {
            Some(pod) => {
                let zone = Some(&*pod.az_name).filter(|_| !pod.own_zones);
                format!("Pod {region} is registered already, {}.", place(zone))
            }
            None => {
                let refused =
                    |cause: String| Failure::new(Exit::Usage, format!("pod {region}: {cause}"));
                let new =
                    json!({"region_name": region, "az_name": zone, "own_zones": zone.is_none()});
                let new = serde_json::from_value(new);
                let new = new.map_err(|error| refused(error.to_string()))?;
                let registered = admin.register_pod(&new, &config.api.region).await;
                registered.map_err(|error| refused(error.to_string()))?;
                format!("Registered pod {region} {}.", place(zone.as_deref()))
            }
        };
        print(printable(&report))?;
    }
    Ok(())
}

fn place(zone: Option<&str>) -> String {
    zone.map_or("with its own zones".into(), |zone| format!("in zone {zone}"))
}
