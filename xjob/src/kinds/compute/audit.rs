//! Finds the servers of a pod that lack their ports.

use std::collections::HashMap;

use serde::Deserialize;
use trefoil_plugin::compute::ports::ports_of;
use trefoil_plugin::compute::server;
use trefoil_store::table::Pod;
use trefoil_store::value::Mac;
use uuid::Uuid;

use super::server::PodServer;
use crate::Jobs;
use crate::error::Result;

#[derive(Deserialize)]
struct PodPort {
    device_id: String,
    mac_address: Mac,
}

/// Each server with a finding. Neutron is asked, since the addresses that Nova shows are a cache.
pub(crate) async fn without_ports(jobs: &Jobs, pod: &Pod) -> Result<Vec<(Uuid, String)>> {
    let (db, nova) = (jobs.plugin.db(), jobs.client(pod).nova());
    let neutron = jobs.client(pod).neutron();
    let servers = nova.list::<PodServer>("servers", &[("all_tenants", "1")]).await?;
    let fields = ["id", "device_id", "mac_address"].map(|field| ("fields", field));
    let ports: Vec<PodPort> = neutron.list("ports", &fields).await?;
    let mut attached = HashMap::<_, Vec<_>>::new();
    for port in ports {
        attached.entry(port.device_id).or_default().push(port.mac_address);
    }

    let mut findings = Vec::new();
    for found in servers.iter().filter(|found| found.should_have_ports()) {
        let server = server::find(db, found.id).await?;
        let Some(server) = server.filter(|it| it.pending.is_empty() && it.move_id.is_none()) else {
            continue;
        };
        let macs = attached.remove(&found.id.to_string()).unwrap_or_default();
        for port in ports_of(db, server.id).await? {
            if !macs.contains(&port.mac_address) {
                findings.push((found.id, format!("lacks its port {}", port.id)));
            }
        }
        // An adopted server with the top's marker has outlived the record of its boot.
        let has_marker = found.marker().is_some_and(|it| jobs.markers.read(it).is_some());
        if macs.is_empty() && has_marker && server.reservation_id.is_none() {
            findings.push((found.id, "has no port, and the record of its boot was lost".into()));
        }
    }
    Ok(findings)
}
