//! Whether a pod keeps clear of the VLANs and VNIs that the top hands out. Registration checks that
//! too, but the top's ranges can be changed afterwards.

use trefoil_plugin::Settings;
use trefoil_store::table::{Gateway, Pod};
use trefoil_store::value::NetworkType;

use crate::Finding;
use crate::finding::{Check, listed};

pub(super) fn judge(top: &Settings, pod: &Pod, gateways: &[Gateway]) -> Vec<Finding> {
    let (check, mut findings) = (Check::new("ranges", &pod.region_name), Vec::new());
    let own = gateways.iter().filter(|gateway| gateway.pod_id == pod.id);
    let of_switches = own.filter_map(|gateway| Some(gateway.switch.as_ref()?.vlans()));
    let mut overlaps = |what: &str, own: String, tops: String, key: &str| {
        if !tops.is_empty() {
            findings.push(check.failed(
                format!("its {what} {own} overlap the top's {tops}, which can join two tenants' networks"),
                format!("Move network.{key}, or the pod's own range and then its declaration."),
            ));
        }
    };
    for own in pod.vlan_ranges.iter().cloned().chain(of_switches) {
        let tops = listed(top.vlan_ranges.iter().filter(|it| it.overlaps(&own)));
        overlaps("VLANs", own.to_string(), tops, "vlan_ranges");
    }
    for own in pod.vni_ranges.iter() {
        let tops = listed(top.vni_ranges.iter().filter(|it| it.overlaps(own)));
        overlaps("VNIs", own.to_string(), tops, "vni_ranges");
    }

    let is_too_high = top.vni_ranges.iter().any(|it| i64::from(*it.0.end()) > pod.max_vni);
    if is_too_high && top.tenant_network_type == NetworkType::SharedVxlan {
        findings.push(check.warning(
            format!("takes VNIs up to {}, so some tenants' networks cannot enter it", pod.max_vni),
            "Lower network.vni_ranges, or make mixed_vlan_vxlan the tenant_network_type.",
        ));
    }
    if findings.is_empty() {
        let vlans = pod.vlan_ranges.iter().map(ToString::to_string);
        findings.push(match listed(vlans.chain(pod.vni_ranges.iter().map(ToString::to_string))) {
            declared if declared.is_empty() => check.warning(
                "declares none, so an overlap with the top's would go unnoticed",
                "Give `trefoil pods set` the VLAN and VNI ranges of the pod's ml2_conf.ini.",
            ),
            declared => check.ok(format!("{declared}: none overlaps the top's")),
        });
    }
    findings
}
