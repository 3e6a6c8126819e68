//! A pod's zones, and whether its guests know them by the top's names.

use trefoil_plugin::pod::zone;
use trefoil_pods::Service;
use trefoil_store::table::Pod;
use trefoil_store::table::pod::OwnZones;
use trefoil_store::table::scheduling::Workload;
use trefoil_store::value::Json;

use super::checked_pod::CheckedPod;
use crate::Finding;
use crate::finding::{Check, listed};

pub(super) async fn check(checked: &CheckedPod<'_>) -> Vec<Finding> {
    let Some(nova) = checked.client(Service::Compute) else { return Vec::new() };
    let check = checked.check("zone");
    match nova.zones().await {
        Ok(seen) => judge(&check, checked.pod, &seen, &checked.records.pods),
        Err(error) => vec![check.unchecked(error.detail())],
    }
}

fn judge(check: &Check, pod: &Pod, seen: &OwnZones, pods: &[Pod]) -> Vec<Finding> {
    let usable: Vec<_> = seen.iter().filter(|(_, is_up)| **is_up).map(|(own, _)| own).collect();
    let (region, wanted) = (&pod.region_name, &pod.pod_az_name);
    if !wanted.is_empty() && !usable.contains(&wanted) {
        return vec![check.failed(
            format!("Nova has no usable zone {wanted}, only [{}]", listed(usable)),
            "Correct the pod's pod_az_name with `trefoil pods set`, or enable that zone's hosts.",
        )];
    }
    if usable.is_empty() {
        return vec![check.warning("Nova has no usable zone", "Enable one of its compute hosts.")];
    }

    let zones = Some(Json([(Workload::Server, seen.clone())].into()));
    let others = pods.iter().filter(|other| other.id != pod.id).cloned();
    let pods: Vec<_> = others.chain([Pod { zones, ..pod.clone() }]).collect();
    let offered =
        usable.into_iter().filter(|&own| pod.own_zones || wanted.is_empty() || own == wanted);
    let (kept, renamed): (Vec<_>, Vec<_>) = offered.partition(|&own| zone::shown(pod, own) == own);

    let mut findings = Vec::new();
    if !kept.is_empty() {
        findings
            .push(check.ok(format!("guests and the top have the same name for {}", listed(kept))));
    }
    for own in renamed {
        let name = zone::shown(pod, own);
        let differs = format!("guests read {own} from metadata where the top says {name}");
        let remedy = format!(
            "Software that hands that name back to the API needs it to be unique. Name the zone \
             {name} in the pod too, or run `trefoil pods set {region} --own-zones yes`."
        );
        findings.push(match zone::resolve(&pods, Workload::Server, own) {
            Ok(meant) if meant == name => check.ok(format!("{differs}; the top takes either")),
            Ok(_) => {
                check.warning(format!("{differs}, and the top's {own} is another zone"), remedy)
            }
            Err(all) => check.warning(
                format!("{differs}; the top refuses it, since it could mean {}", listed(all)),
                remedy,
            ),
        });
    }
    findings
}
