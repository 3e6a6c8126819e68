//! A network's copy, with its subnets, its sharing and its segment.

use serde::{Deserialize, Serialize};
use serde_json::json;
use trefoil_plugin::intent::{self, NetworkIntent, WantedNetwork};
use trefoil_plugin::network::driver::Provider;
use trefoil_store::job::Job;
use trefoil_store::table::PodCopy;
use trefoil_store::value::{Extension, JobKind, NetworkId, Origin, SharedObject, Timestamp};

use super::copy::InPod;
use super::segmentation::Segmentation;
use super::sharing::Shared;
use super::{PORT_MAKERS, adoption, dhcp, dns, forgotten, mirror, qos, segment, subnet};
use crate::JobError;
use crate::error::Result;
use crate::runner::run::{Next, Run};

#[derive(Serialize, Deserialize)]
struct Attributes {
    name: String,
    admin_state_up: bool,
    port_security_enabled: bool,
    /// `None` leaves it to the pod.
    #[serde(skip_serializing_if = "Option::is_none")]
    mtu: Option<i64>,
}

pub(crate) async fn reconcile(run: &Run) -> Result<Next> {
    let (id, pod) = (run.resource(), run.pod.id);
    forgotten::spare_network(run, id).await?;
    let prepare = |op| async move { intent::prepare_network(&op, id, pod).await };
    match run.intent(prepare, intent::network_intent(run.db(), id, pod)).await? {
        NetworkIntent::Keep(wanted) => {
            let next = keep(run, &wanted).await?;
            let grace_left = wanted.copy.expires_at.map(|end| end.since(Timestamp::now()));
            Ok(grace_left.map_or(next, Next::LookAgain))
        }
        NetworkIntent::Remove(copy) => remove(run, id, &copy).await.map(|()| Next::Rest),
        NetworkIntent::Nothing => Ok(Next::Rest),
    }
}

async fn keep(run: &Run, wanted: &WantedNetwork) -> Result<Next> {
    let WantedNetwork { network, copy, provider, .. } = wanted;
    if let Some(bottom_id) = copy.bottom_id.as_ref().filter(|_| copy.origin == Origin::Mirrored) {
        return mirror::mirror(run, network.id, bottom_id).await.map(|()| Next::Rest);
    }
    if let Some(home) =
        network.home_pod_id.filter(|&home| home != run.pod.id && copy.bottom_id.is_none())
    {
        // An adopted network's pod stops handing out addresses, and the top learns its last ones.
        run.jobs.finish(Job::new(JobKind::Network, network.id, home)).await?;
        adoption::take_in(run, home, &network.project_id).await?;
    }
    let is_routed = !wanted.segments.is_empty();
    if is_routed {
        segment::clear_if_stuck(run, wanted).await?;
    }
    let attributes = Attributes {
        name: network.name.clone(),
        admin_state_up: network.admin_state_up,
        port_security_enabled: network.port_security_enabled,
        mtu: Some(network.mtu).filter(|&mtu| mtu > 0),
    };
    let segmentation = Segmentation::from(provider.clone());
    let in_pod = InPod::new(run, copy);
    if wanted.is_vlan_in_doubt && in_pod.observe().await?.is_none() {
        let why = "its VLAN waits for a pod that has not said which it uses since trefoil started";
        return Err(JobError::Failed(why.into()));
    }
    let seen = match in_pod.converge(&attributes, json!(segmentation)).await {
        Ok(seen) => seen,
        Err(refusal) => return mirror::adopt(run, wanted, refusal).await.map(|()| Next::Rest),
    };

    let bottom = &Provider::from(seen.read::<Segmentation>()?);
    let (id, pod, mtu) = (network.id, run.pod.id, seen.read::<Attributes>()?.mtu.unwrap_or(0));
    run.write(|op| async move { intent::network_realised(&op, id, pod, bottom, mtu).await })
        .await?;

    // None may keep the others from being done.
    let parts = match is_routed {
        true => segment::reconcile(run, wanted, &seen.id).await,
        false => {
            let subnets = subnet::reconcile(run, wanted, &seen.id).await;
            subnets.and(dhcp::make_room(run, wanted, &seen.id).await).map(|()| Next::Rest)
        }
    };
    let shared = Shared {
        kind: SharedObject::Network,
        owner: &copy.project_id,
        id: &seen.id,
        is_new: seen.is_new,
    };
    let sharing = shared.set(run, wanted.grants.clone()).await;
    // A pod without QoS has only routers' ports on such a network, which no policy applies to.
    let policy = network.qos_policy_id.filter(|_| run.pod.offers(Extension::Qos));
    let extras = async {
        let seen = qos::attach(run, &in_pod, policy, seen).await?;
        dns::set_domain(&in_pod, &network.dns_domain, seen).await
    };
    let extras = extras.await;
    parts.and_then(|next| sharing.and(extras).map(|_| next))
}

/// The pod deletes the subnets and the RBAC policies with the network.
async fn remove(run: &Run, id: NetworkId, copy: &PodCopy) -> Result<()> {
    run.require(JobKind::Gateway, id).await?;
    if copy.origin != Origin::Mirrored {
        run.delete_when_free(PORT_MAKERS, copy).await?;
    }
    run.write(|op| async move { intent::network_removed(&op, id, copy.pod_id).await }).await
}
