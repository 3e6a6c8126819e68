//! The DNS names of ports' copies, and the domains of networks'.

use serde::Deserialize;
use serde_json::json;
use trefoil_plugin::network::dns::{self, Assignment};
use trefoil_store::table::PortRow;

use super::copy::{InPod, Seen};
use super::listed::Listed;
use crate::error::Result;
use crate::runner::run::Run;

/// A port as a pod shows it. One without the extension shows none of this.
#[derive(Deserialize)]
pub(super) struct Names {
    pub(super) dns_name: Option<String>,
    #[serde(default)]
    dns_assignment: Vec<Assignment>,
}

impl Names {
    pub(super) fn domain(&self) -> Option<&str> {
        self.dns_assignment.first()?.domain()
    }
}

/// Whether the pod lists the extension in vain. One without ports is believed.
pub(super) async fn drops_names(run: &Run) -> Result<bool> {
    let some = run.neutron().client().get(&["ports"]).query(&[("limit", "10")]);
    let some: Vec<Names> = some.send().await?.open("ports")?;
    Ok(some.iter().find_map(Names::domain) == Some(dns::DEFAULT_DOMAIN))
}

pub(super) async fn name_port(in_pod: &InPod<'_>, row: &PortRow, seen: Seen) -> Result<Seen> {
    let names: Names = seen.read()?;
    let Some(held) = &names.dns_name else { return Ok(seen) };
    let own = row.has_own_dns_name.then_some(&*row.dns_name);
    let wanted = match own {
        _ if seen.read::<Listed>()?.is_a_servers() => own.unwrap_or(held),
        // Nova refuses a port that has another name than the server's, so the name comes later.
        Some(own) if row.boot_id.is_none() => own,
        _ => "",
    };
    // A name may have been written out in full for the domain of another pod.
    let wanted = match names.domain().is_none_or(|domain| dns::fits(wanted, domain)) {
        true => wanted,
        false => wanted.split('.').next().unwrap_or_default(),
    };
    if wanted == held { Ok(seen) } else { in_pod.set(json!({"dns_name": wanted}), seen).await }
}

pub(super) async fn set_domain(in_pod: &InPod<'_>, wanted: &str, seen: Seen) -> Result<Seen> {
    #[derive(Deserialize)]
    struct Network {
        dns_domain: Option<String>,
    }

    match seen.read::<Network>()?.dns_domain {
        Some(held) if held != wanted => in_pod.set(json!({"dns_domain": wanted}), seen).await,
        _ => Ok(seen),
    }
}
