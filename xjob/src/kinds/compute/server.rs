//! Follows one server from its boot to its deletion.

use std::collections::HashMap;
use std::time::Duration;

use serde::Deserialize;
use serde_json::Value;
use trefoil_plugin::compute::ports::ports_of;
use trefoil_plugin::compute::server::{self, MARKER_KEY, Seen};
use trefoil_plugin::compute::waiting;
use trefoil_plugin::foreign::collection;
use trefoil_plugin::ledger::Key;
use trefoil_pods::Versioned;
use trefoil_pods::foreign::is_outsider;
use trefoil_store::table::compute::{Change, Server};
use trefoil_store::value::{PortId, Presence, ResourceType, Timestamp};
use uuid::Uuid;

use crate::error::Result;
use crate::flows::compute::waiting::resume;
use crate::runner::run::{Next, Run};

const SHORTEST_PAUSE_TICKS: u32 = 8;
const LONGEST_PAUSE_TICKS: u32 = 240;

pub(super) async fn follow(run: &Run, nova: &Versioned) -> Result<Next> {
    let server = server::get(run.db(), run.resource()).await?;
    let Some(server) = server.filter(|it| it.move_id.is_none()) else { return Ok(Next::Rest) };
    let Some(server_id) = server::key(&server).bottom_id(run.db()).await? else {
        return search(run, nova, &server).await;
    };
    let found = nova.show::<PodServer>(&["servers", &server_id], "server").await?;
    let is_same = found.as_ref().is_some_and(|it| it.status == server.status);
    if run.pod.is_foreign() && server.status.starts_with("SHELVED") && !is_same {
        // Its image may have gone.
        run.jobs.enqueue(collection::job(run.pod.id), "").await?;
    }
    let Some(found) = found.filter(PodServer::is_a_tenants) else {
        run.write(async |op| server::release(&op, &server).await).await?;
        return Ok(Next::Rest);
    };
    let seen = found.seen();
    let loose = match found.should_have_ports() {
        true => loose_ports(run, nova, &server, &found).await?,
        false => Vec::new(),
    };
    let server = run.write(async |op| server::observe(&op, &server, &seen, &loose).await).await?;
    Ok(server
        .filter(|server| seen.is_busy || !server.pending.is_empty())
        .map_or(Next::Rest, |server| pause(run, &server)))
}

/// Settles a boot whose answer was never recorded.
async fn search(run: &Run, nova: &Versioned, server: &Server) -> Result<Next> {
    // Only a search that starts after the request's time is up proves that there is no server.
    let is_over = !server::is_pending(server, Change::Create);
    let waiting =
        if run.pod.is_foreign() { waiting::get(run.db(), server.id).await? } else { None };
    let filters = [("all_tenants", "1"), ("project_id", &server.project_id)];
    let servers = match server::key(server).find(run.db()).await? {
        Some(entry) if waiting.is_some() && entry.presence == Presence::Absent => Vec::new(),
        _ => nova.list::<PodServer>("servers", &filters).await?,
    };
    if let Some(found) =
        servers.iter().find(|found| found.is_marked(&run.jobs.markers.sign(server.id)))
    {
        run.write(async |op| server::created(&op, server, &run.pod, found.id).await).await?;
        return Ok(Next::Rest);
    }
    if let Some(waiting) = waiting {
        let waits = waiting.fault.is_none() && (!is_over || resume(run, server, &waiting).await?);
        let tick = run.jobs.settings.tick;
        let pause = (Timestamp::now().since(server.updated_at) / 10).clamp(tick * 2, tick * 20);
        return Ok(if waits { Next::LookAgain(pause) } else { Next::Rest });
    }
    let is_released = is_over && run.write(async |op| server::expire(&op, server).await).await?;
    Ok(if is_released { Next::Rest } else { pause(run, server) })
}

/// The boot's ports that the pod's server does not have.
async fn loose_ports(
    run: &Run,
    nova: &Versioned,
    server: &Server,
    found: &PodServer,
) -> Result<Vec<PortId>> {
    #[derive(Deserialize)]
    struct Interface {
        port_id: String,
    }

    let ports = ports_of(run.db(), server.id).await?;
    // The addresses are Nova's cached view. Asking for the truth makes it call Neutron.
    let is_detaching = server.pending.iter().any(|it| matches!(it.change, Change::Detach(_)));
    if !is_detaching && ports.iter().all(|port| found.has_address_on(port.mac_address)) {
        return Ok(Vec::new());
    }
    let path = ["servers", &found.id.to_string(), "os-interface"];
    let Some(attached) = nova.show::<Vec<Interface>>(&path, "interfaceAttachments").await? else {
        return Ok(Vec::new());
    };
    let mut loose = Vec::new();
    for port in ports {
        let copy = Key::new(ResourceType::Port, port.id, server.pod_id).bottom_id(run.db()).await?;
        if !attached.iter().any(|interface| Some(&interface.port_id) == copy.as_ref()) {
            loose.push(port.id);
        }
    }
    Ok(loose)
}

/// The longer nothing has changed, the less often the pod is asked.
fn pause(run: &Run, server: &Server) -> Next {
    let (now, tick) = (Timestamp::now(), run.jobs.settings.tick);
    let quiet = now.since(server.updated_at);
    // What is held for a request of unknown outcome goes back as soon as its time is up.
    let holds = server.pending.iter().filter_map(|it| u64::try_from(it.until - now.millis()).ok());
    let pause = holds.map(Duration::from_millis).fold(quiet, Ord::min);
    Next::LookAgain(pause.clamp(tick * SHORTEST_PAUSE_TICKS, tick * LONGEST_PAUSE_TICKS))
}

#[derive(Deserialize)]
pub(super) struct PodServer {
    pub(super) id: Uuid,
    pub(super) tenant_id: String,
    user_id: String,
    name: String,
    status: String,
    created: String,
    /// `""` if it boots from a volume.
    image: Value,
    flavor: EmbeddedFlavor,
    metadata: HashMap<String, String>,
    addresses: HashMap<String, Vec<Value>>,
    #[serde(rename = "OS-EXT-SRV-ATTR:host")]
    host: Option<String>,
    #[serde(rename = "OS-EXT-AZ:availability_zone")]
    zone: Option<String>,
    #[serde(rename = "OS-EXT-STS:task_state")]
    task_state: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct EmbeddedFlavor {
    original_name: String,
    vcpus: i64,
    ram: i64,
}

impl PodServer {
    /// Otherwise it is of a foreign pod's own project, which the top has no part in.
    pub(super) fn is_a_tenants(&self) -> bool {
        !is_outsider(&self.tenant_id)
    }

    pub(super) fn marker(&self) -> Option<&str> {
        self.metadata.get(MARKER_KEY).map(String::as_str)
    }

    pub(super) fn is_marked(&self, marker: &str) -> bool {
        self.marker() == Some(marker)
    }

    /// Ports are attached late in a build, and a server in error may yet be rebuilt with its own.
    pub(super) fn should_have_ports(&self) -> bool {
        !self.seen().is_busy && self.status != "ERROR"
    }

    pub(super) fn has_address_on(&self, mac: impl ToString) -> bool {
        self.addresses.values().flatten().any(|it| it["OS-EXT-IPS-MAC:mac_addr"] == mac.to_string())
    }

    pub(super) fn seen(&self) -> Seen {
        Seen {
            id: self.id,
            project_id: self.tenant_id.clone(),
            user_id: self.user_id.clone(),
            name: self.name.clone(),
            status: self.status.clone(),
            host: self.host.clone().unwrap_or_default(),
            zone: self.zone.clone().unwrap_or_default(),
            image_id: self.image["id"].as_str().unwrap_or_default().into(),
            flavor_name: self.flavor.original_name.clone(),
            cores: self.flavor.vcpus,
            ram: self.flavor.ram,
            is_busy: self.task_state.is_some() || self.status == "BUILD",
            created: self.created.parse().unwrap_or_default(),
        }
    }
}
