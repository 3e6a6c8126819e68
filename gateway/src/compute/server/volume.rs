//! A server and its volumes must be in one pod.

use futures::future::join_all;
use trefoil_plugin::scheduling::Constraint;
use trefoil_pods::{Error, Service};
use trefoil_store::table::Pod;

use super::Server;
use crate::relay::{Call, Fault, Fields, Outcome};

/// What a boot's block devices mean for the choice of its pod.
#[derive(Default)]
pub(super) struct Disks {
    pub(super) constraints: Vec<Constraint>,
    pub(super) creates_volumes: bool,
    pub(super) attaches_volumes: bool,
}

pub(super) async fn requested(call: &Call, server: Fields<'_>) -> Result<Disks, Fault> {
    let mut sources = Vec::new();
    let mut disks = Disks::default();
    for device in server.objects("block_device_mapping")? {
        sources.extend(device.text("volume_id")?.map(|id| ("volume", id)));
        sources.extend(device.text("snapshot_id")?.map(|id| ("snapshot", id)));
    }
    for device in server.objects("block_device_mapping_v2")? {
        match (device.text("source_type")?, device.text("uuid")?) {
            (Some(kind @ ("volume" | "snapshot")), Some(id)) => sources.push((kind, id)),
            _ => disks.creates_volumes |= device.text("destination_type")? == Some("volume"),
        }
    }
    for (kind, id) in sources {
        let missing = || Fault::bad_request(format!("The {kind} {id} could not be found."));
        let pod = locate(call, kind, id).await?.ok_or_else(missing)?;
        let reason = format!("{kind} {id} is in another pod, in zone {}", pod.az_name);
        disks.constraints.push(Constraint::only([pod.id], reason));
        disks.attaches_volumes |= kind == "volume";
        disks.creates_volumes |= kind == "snapshot";
    }
    Ok(disks)
}

/// Also swaps one volume for another.
pub(super) async fn attach(server: &Server<'_>) -> Outcome {
    let Server { call, pod, .. } = server;
    let id = Fields::open(&call.body, "volumeAttachment")?.required_text("volumeId")?;
    match locate(call, "volume", id).await? {
        Some(home) if home.id != pod.id => Err(Fault::bad_request(format!(
            "Volume {id} is in zone {} and the server in zone {}, in another pod. \
             A volume can only be attached within its pod.",
            home.az_name, pod.az_name
        ))),
        _ => server.relay().await,
    }
}

async fn locate(call: &Call, kind: &str, id: &str) -> Result<Option<Pod>, Fault> {
    let collection = format!("{kind}s");
    let ask = async |pod: Pod| {
        let cinder = call.user.client(&call.app, &pod.region_name, Service::Volume);
        cinder.get(&[&collection, id]).deadline(call.read_deadline()).send().await.map(|_| pod)
    };
    let mut doubt = None;
    for outcome in join_all(call.pods().await?.into_iter().map(ask)).await {
        match outcome {
            Ok(pod) => return Ok(Some(pod)),
            Err(Error::Refused(_) | Error::NoEndpoint { .. }) => {}
            Err(outage) => doubt = Some(Fault::unavailable(outage.to_string())),
        }
    }
    doubt.map_or(Ok(None), Err)
}
