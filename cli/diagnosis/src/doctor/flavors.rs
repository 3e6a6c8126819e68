//! Whether a pod has the top's flavors.

use serde::Deserialize;
use trefoil_plugin::provenance::is_pods_own;
use trefoil_pods::{Neutron, Service};
use trefoil_store::table::Pod;
use trefoil_store::table::compute::Flavor;

use super::checked_pod::CheckedPod;
use crate::Finding;
use crate::finding::{Check, listed, resync};

#[derive(Deserialize)]
struct PodFlavor {
    id: String,
    name: String,
}

pub(super) async fn check(checked: &CheckedPod<'_>) -> Vec<Finding> {
    let check = checked.check("flavors");
    // Nova pages its lists as Neutron does.
    let Some(nova) = checked.client(Service::Compute).map(Neutron::new) else {
        return vec![check.unchecked("they need Nova")];
    };
    match nova.list("flavors", &[("is_public", "none")]).await {
        Ok(found) => judge(&check, &checked.records.flavors, checked.pod, &found),
        Err(error) => vec![check.unchecked(error.detail())],
    }
}

fn judge(check: &Check, catalog: &[Flavor], pod: &Pod, found: &[PodFlavor]) -> Vec<Finding> {
    let mut wanted: Vec<_> = catalog.iter().filter(|flavor| !flavor.deleted).collect();
    if wanted.is_empty() {
        let remedy = match found {
            [] => "Run `openstack flavor create` in the top's region.".into(),
            _ => resync(&pod.region_name),
        };
        return vec![check.failed("the top has no flavor, so no server can boot", remedy)];
    }
    // The pod's operator is free to delete the pod's own.
    wanted.retain(|it| !is_pods_own(*it, pod.id) || found.iter().any(|own| own.id == it.id));
    let (mut findings, mut missing) = (Vec::new(), Vec::new());
    for Flavor { id, name, copies, .. } in &wanted {
        let copy = copies.get(&pod.id);
        let in_pod = copy.and_then(|it| Some((it.id.as_ref()?, &it.name))).unwrap_or((id, name));
        if let Some(why) = copy.and_then(|it| it.obstacle.as_ref()).filter(|_| pod.is_foreign()) {
            let remedy =
                format!("Run `trefoil pods set {} --map-flavor {name}=FLAVOR`.", pod.region_name);
            findings.push(check.warning(format!("gets no server of {name}: {why}"), remedy));
        } else if let Some(why) = copy.and_then(|it| it.obstacle.as_ref()) {
            findings.push(check.failed(
                format!("cannot have {name}: {why}"),
                format!(
                    "Delete the pod's own flavor of that name or id. {}",
                    resync(&pod.region_name)
                ),
            ));
        } else if !found.iter().any(|own| (&own.id, &own.name) == in_pod) {
            missing.push(name);
        }
    }
    if !missing.is_empty() {
        findings.push(check.failed(format!("lacks {}", listed(missing)), resync(&pod.region_name)));
    }
    if findings.is_empty() {
        findings.push(check.ok(format!("has all {} of the top's", wanted.len())));
    }
    findings
}
