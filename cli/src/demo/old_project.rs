//! A project that was in the first pod before trefoil is adopted, grows, and is released.

use serde_json::{Value, json};

use super::Outcome;
use super::client::{Client, Created, eventually};
use super::narration::{confirm, heading, say};
use super::stage::Stage;
use super::story::{NETWORKS, SERVERS, boot_at};
use super::tables;

const ADOPTIONS: &str = "/admin/v1.0/adoptions";
const USER: &str = "alt";

pub(super) async fn adopt_and_release(stage: &Stage) -> Outcome {
    let (admin, tenant) = (Client::of("admin", stage)?, Client::of(USER, stage)?);
    let (old, new) = (&stage.sites[0], &stage.sites[1]);
    let pod = stage.sim.pod(&old.region);
    let neutron = Client::at(USER, stage, pod.neutron().url())?;
    let nova = Client::at(USER, stage, pod.nova().url())?;

    heading("7. Another tenant has made network \"green\" and a server in Pod1 itself");
    let network = json!({"name": "green", "mtu": 1400});
    let Created { id: network } = neutron.create("/v2.0/networks", "network", network).await?;
    let subnet = json!({"network_id": network, "cidr": "10.1.0.0/24", "ip_version": 4});
    neutron.create::<Created>("/v2.0/subnets", "subnet", subnet).await?;
    let server = json!({"name": "old", "flavorRef": "1", "imageRef": trefoil_podsim::IMAGE_ID, "networks": [{"uuid": network}]});
    nova.create::<Created>("/v2.1/servers", "server", server).await?;

    heading("8. The operator adopts that project, which can then grow into az2");
    let writes = || pod.neutron().calls("*").iter().filter(|call| call.method != "GET").count();
    let before = writes();
    let pods: Vec<Value> = admin.get("/admin/v1.0/pods", "pods").await?;
    let source = pods.iter().find(|it| it["region_name"] == old.region).ok_or("Pod1 has gone")?;
    let wanted = json!({"pod_id": source["pod_id"], "project_id": stage.sim.project_id(USER)});
    let Created { id } = admin.create(ADOPTIONS, "adoption", wanted).await?;
    eventually("the adoption", async || {
        let shown: Value = admin.get(&format!("{ADOPTIONS}/{id}"), "adoption").await?;
        Ok((shown["state"] == "adopted").then_some(()))
    })
    .await?;
    tenant.get::<Created>(&format!("{NETWORKS}/{network}"), "network").await?;
    if writes() != before {
        return Err("the adoption has written to the pod".into());
    }
    confirm("trefoil serves \"green\" under its old id, and has written nothing to the pod");
    let guest = boot_at(&tenant, new, network).await?;
    tables::show_servers(std::slice::from_ref(&guest));
    eventually("the old pod's gateway to know the new server", async || {
        let seen = old.gateway.observe(network).await?;
        Ok(seen.filter(|seen| seen.remote_macs.iter().cloned().eq(guest.as_remote())))
    })
    .await?;
    say("");
    confirm("the gateway of Pod1 sends that server's frames to Pod2");

    heading("9. That server is deleted, and the operator gives the project back to its pod");
    tenant.delete(SERVERS, &guest.server.id).await?;
    let ports = format!("/network/v2.0/ports?device_id={}", guest.server.id);
    eventually("its port to go", async || {
        Ok(tenant.get::<Vec<Value>>(&ports, "ports").await?.is_empty().then_some(()))
    })
    .await?;
    admin.delete(ADOPTIONS, id).await?;
    eventually("the release", async || {
        Ok(admin.get::<Vec<Value>>(ADOPTIONS, "adoptions").await?.is_empty().then_some(()))
    })
    .await?;
    neutron.get::<Created>(&format!("/v2.0/networks/{network}"), "network").await?;
    confirm("the adoption has ended, and Pod1 still has \"green\"");
    Ok(())
}
