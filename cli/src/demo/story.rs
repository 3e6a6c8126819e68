//! One network is stretched over all pods, and then deleted.

use std::collections::BTreeSet;

use futures::future::try_join_all;
use serde::Deserialize;
use serde_json::{Value, json};
use trefoil_l2gw_protocol::Observed;
use trefoil_podsim::{IMAGE_ID, PASSWORD};
use uuid::Uuid;

use super::Outcome;
use super::client::{Client, Created, eventually};
use super::narration::{confirm, heading, say};
use super::stage::{Site, Stage};
use super::tables::{self, Guest, Pod, Segment, Server};

pub(super) const NETWORKS: &str = "/network/v2.0/networks";
pub(super) const SERVERS: &str = "/compute/v2.1/servers";
const CIDR: &str = "10.0.0.0/24";

pub(super) struct Story<'a> {
    stage: &'a Stage,
    admin: Client,
    tenant: Client,
    pods: Vec<Pod<'a>>,
    network: Uuid,
    guests: Vec<Guest<'a>>,
    /// The network's VNI between the gateways, once they have shown it.
    vni: Option<u32>,
}

impl<'a> Story<'a> {
    pub(super) async fn stretch_a_network(stage: &'a Stage) -> Outcome<Self> {
        let (admin, tenant) = (Client::of("admin", stage)?, Client::of("demo", stage)?);
        let (first, others) = stage.sites.split_at(1);

        heading("1. The operator registers each pod and its L2 gateway");
        let mut pods = Vec::new();
        for site in &stage.sites {
            pods.push(register(&admin, site).await?);
        }
        tables::show_pods(&pods);

        heading(&format!("2. A tenant creates network \"blue\" ({CIDR}) for all zones"));
        let network = create_network(&tenant, &stage.sites).await?;
        let mut story = Self { stage, admin, tenant, pods, network, guests: Vec::new(), vni: None };
        story.check_that_pods_are_empty().await?;
        confirm("no pod has a copy of it yet");

        heading("3. The tenant boots a server in az1, and that pod gets a copy of the network");
        story.boot(first).await?;
        story.show_network().await?;

        heading("4. With a server in every zone, the gateways join the copies into one network");
        story.boot(others).await?;
        story.show_network().await?;
        Ok(story)
    }

    pub(super) async fn delete_everything(mut self) -> Outcome {
        let last = self.guests.pop().expect("every zone has a server");
        heading(&format!("5. The server in {} is deleted, and its pod lets go", last.site.zone));
        self.tenant.delete(SERVERS, &last.server.id).await?;
        self.show_network().await?;

        heading("6. The tenant deletes the rest, and nothing is left");
        let deletions = self.guests.iter().map(|it| self.tenant.delete(SERVERS, &it.server.id));
        try_join_all(deletions).await?;
        let ports = format!("/network/v2.0/ports?network_id={}", self.network);
        eventually("the ports to go", async || {
            Ok(self.tenant.get::<Vec<Value>>(&ports, "ports").await?.is_empty().then_some(()))
        })
        .await?;
        self.tenant.delete(NETWORKS, self.network).await?;
        self.check_that_pods_are_empty().await?;
        confirm("the pods hold no server, port, subnet or network");
        self.check_that_gateways_are_empty().await?;
        confirm("the gateways hold no network");
        self.reuse_the_vni().await
    }

    async fn boot(&mut self, sites: &'a [Site]) -> Outcome {
        let guests =
            try_join_all(sites.iter().map(|site| boot_at(&self.tenant, site, self.network)))
                .await?;
        self.guests.extend(guests);
        tables::show_servers(&self.guests);
        Ok(())
    }

    /// Waits until the segments and the gateways match the servers, and shows them.
    async fn show_network(&mut self) -> Outcome {
        let path = format!("/network/v2.0/segments?network_id={}", self.network);
        let segments = eventually("a segment for each pod with a server", async || {
            let segments: Vec<Segment> = self.admin.get(&path, "segments").await?;
            Ok((segments.len() == self.guests.len()).then_some(segments))
        });
        tables::show_segments(&segments.await?, &self.pods);

        if self.guests.len() < 2 {
            self.check_that_gateways_are_empty().await?;
            say("");
            confirm("with the network in one pod, the gateways hold nothing");
            return Ok(());
        }
        let mut gateways = Vec::new();
        for Guest { site, .. } in &self.guests {
            gateways.push((*site, self.populated_gateway(site).await?));
        }
        self.vni = gateways.first().map(|(_, seen)| seen.vni);
        tables::show_gateways(&gateways, &self.pods);
        say("");
        confirm("each gateway knows the servers of the other pods, and no others");
        Ok(())
    }

    async fn populated_gateway(&self, site: &Site) -> Outcome<Observed> {
        let others = self.guests.iter().filter(|guest| guest.site.region != site.region);
        let remotes: BTreeSet<_> = others.flat_map(Guest::as_remote).collect();
        let peers: BTreeSet<_> = remotes.iter().map(|remote| remote.peer).collect();
        eventually(&format!("the gateway of {} to know the other pods", site.region), async || {
            let seen = site.gateway.observe(self.network).await?;
            Ok(seen.filter(|seen| seen.peers == peers && seen.remote_macs.iter().eq(&remotes)))
        })
        .await
    }

    async fn check_that_pods_are_empty(&self) -> Outcome {
        let empty = async || Ok(self.stage.sim.leftovers().is_empty().then_some(()));
        let waited = eventually("the pods to be empty", empty).await;
        waited.map_err(|error| format!("{error}: {}", self.stage.sim.leftovers().join(", ")).into())
    }

    async fn check_that_gateways_are_empty(&self) -> Outcome {
        for site in &self.stage.sites {
            let empty = async || Ok(site.gateway.networks().await?.is_empty().then_some(()));
            eventually(&format!("the gateway of {} to be empty", site.region), empty).await?;
        }
        Ok(())
    }

    /// No API lists the pool, but a VNI that is still taken would be refused.
    async fn reuse_the_vni(&self) -> Outcome {
        let vni = self.vni.expect("the network has been stretched");
        let probe =
            json!({"provider:network_type": "shared_vxlan", "provider:segmentation_id": vni});
        let Created { id } = eventually(&format!("VNI {vni} to be free"), async || {
            self.admin.create_unless_taken(NETWORKS, "network", probe.clone()).await
        })
        .await?;
        self.admin.delete(NETWORKS, id).await?;
        confirm(&format!("VNI {vni} is back in its pool: another network could take it"));
        Ok(())
    }
}

async fn register<'a>(admin: &Client, site: &'a Site) -> Outcome<Pod<'a>> {
    #[derive(Deserialize)]
    struct Registered {
        pod_id: String,
    }
    let pod = json!({"region_name": site.region, "az_name": site.zone});
    let Registered { pod_id } = admin.create("/admin/v1.0/pods", "pod", pod).await?;
    let gateway = json!({
        "pod_id": pod_id,
        "driver": "linux",
        "url": site.agent.url(),
        "credential": PASSWORD,
        "host": site.host,
        "tunnel_ip": site.tunnel_ip,
    });
    admin.create::<Created>("/admin/v1.0/l2_gateways", "l2_gateway", gateway).await?;
    Ok(Pod { id: pod_id, site })
}

async fn create_network(tenant: &Client, sites: &[Site]) -> Outcome<Uuid> {
    let zones: Vec<_> = sites.iter().map(|site| &site.zone).collect();
    let network = json!({"name": "blue", "availability_zone_hints": zones});
    let Created { id } = tenant.create(NETWORKS, "network", network).await?;
    let subnet = json!({"name": "blue-v4", "network_id": id, "cidr": CIDR, "ip_version": 4});
    tenant.create::<Created>("/network/v2.0/subnets", "subnet", subnet).await?;
    Ok(id)
}

pub(super) async fn boot_at<'a>(
    tenant: &Client,
    site: &'a Site,
    network: Uuid,
) -> Outcome<Guest<'a>> {
    let server = json!({
        "name": format!("vm-{}", site.zone),
        "availability_zone": site.zone,
        "flavorRef": "1",
        "imageRef": IMAGE_ID,
        "networks": [{"uuid": network}],
    });
    let Created { id } = tenant.create(SERVERS, "server", server).await?;
    eventually(&format!("the server in {} to start", site.zone), async || {
        let server: Server = tenant.get(&format!("{SERVERS}/{id}"), "server").await?;
        let running = server.status == "ACTIVE" && !server.addresses.is_empty();
        Ok(running.then_some(Guest { site, server }))
    })
    .await
}
