//! Whether a pod's quotas would refuse what the top's allow.

use std::collections::BTreeMap;
use std::fmt;

use futures::future::join_all;
use serde_json::Value;
use trefoil_plugin::compute::quota::{has_project_limits, unified_name};
use trefoil_plugin::pod_quota::is_below;
use trefoil_pods::{Error, Service};
use trefoil_store::table::compute::Limited;
use trefoil_store::value::QuotaService;

use super::checked_pod::CheckedPod;
use crate::Finding;
use crate::finding::{Check, listed};

/// What the service project holds: the gateways' ports and the routers' bridge networks.
const OWN: [&str; 3] = ["network", "subnet", "port"];

pub(super) async fn check(checked: &CheckedPod<'_>) -> Vec<Finding> {
    let check = checked.check("quotas");
    match compare(checked, &check).await {
        Ok(findings) => findings,
        Err(error) if error.status().is_some_and(|status| status.as_u16() == 403) => {
            vec![check.failed(error.detail(), "Have the pod's policy let admins manage quotas.")]
        }
        Err(error) => vec![check.unchecked(error.detail())],
    }
}

async fn compare(checked: &CheckedPod<'_>, check: &Check) -> Result<Vec<Finding>, Error> {
    let (setup, identity) = (checked.setup, checked.cloud.service_identity().await?);
    let project = identity.project_id.as_str();
    let places = [
        (Service::Network, ["quotas", project, "default"], "quota"),
        (Service::Compute, ["os-quota-sets", project, "defaults"], "quota_set"),
        (Service::Volume, ["os-quota-sets", project, "defaults"], "quota_set"),
    ];
    let calls = places.into_iter().filter_map(|(service, path, envelope)| {
        let (request, tops) = (checked.client(service)?.get(&path), setup.quotas.get(&service)?);
        Some(async move { request.json().await.map(|body: Value| lower(tops, &body[envelope])) })
    });
    let answers = join_all(calls).await.into_iter().collect::<Result<Vec<_>, _>>()?;
    if answers.is_empty() {
        return Ok(vec![check.unchecked("no service has answered")]);
    }
    let (fixed, raisable) = sort_out(checked, answers.concat()).await?;
    let mut findings = vec![match listed(raisable) {
        lower if lower.is_empty() && !fixed.is_empty() => {
            check.ok("the pod's other defaults suffice")
        }
        lower if lower.is_empty() => check.ok("the pod's defaults allow all that the top's do"),
        lower if setup.raises_quotas => {
            check.ok(format!("trefoil raises these as needed: {lower}"))
        }
        lower => check.warning(
            format!("the pod's defaults are below the top's: {lower}"),
            "Set pods.raise_quotas = true, or raise them in the pod.",
        ),
    }];
    if !fixed.is_empty() {
        findings.push(check.warning(
            format!("Nova's unified limits are below the top's quotas, and trefoil cannot raise these: {}", listed(fixed)),
            format!("Raise or create them with `openstack registered limit` in region {}.", checked.pod.region_name),
        ));
    }
    if let Some(neutron) = checked.client(Service::Network) {
        let details: Value = neutron.get(&["quotas", project, "details"]).json().await?;
        let defaults: Value = neutron.get(&["quotas", project, "default"]).json().await?;
        let is_stuck = |&name: &&str| {
            let usage = &details["quota"][name];
            let is_default = usage["limit"] == defaults["quota"][name];
            let is_raisable = is_default || is_trefoils(checked, project, name, &usage["limit"]);
            is_full(usage) && !(setup.raises_quotas && is_raisable)
        };
        let full = listed(OWN.into_iter().filter(is_stuck));
        if !full.is_empty() {
            findings.push(check.failed(
                format!(
                    "the service project has no {full} left, so no further network can be joined"
                ),
                format!("Raise the quotas of project {} in the pod.", identity.project_name),
            ));
        }
    }
    Ok(findings)
}

/// Whether trefoil has set this limit of Neutron's, and so would raise it again.
fn is_trefoils(checked: &CheckedPod<'_>, project_id: &str, name: &str, limit: &Value) -> bool {
    let key = (checked.pod.id, QuotaService::Network, project_id);
    let mut rows = checked.records.pod_quotas.iter();
    rows.find(|row| (row.pod_id, row.service, &*row.project_id) == key).is_some_and(|row| {
        row.is_inherited || row.raised.get(name).into_iter().flatten().any(|it| *limit == *it)
    })
}

/// Parts what a Nova with unified limits lets nobody raise for one project from all the rest.
async fn sort_out(
    checked: &CheckedPod<'_>,
    lower: Vec<Lower>,
) -> Result<(Vec<Lower>, Vec<Lower>), Error> {
    if !lower.iter().any(|it| it.name.parse::<Limited>().is_ok()) {
        return Ok((Vec::new(), lower));
    }
    // Nova does not tell its driver. With this one, it shows 0 for what has no registered limit.
    let registered = checked.pod_client.registered_limits().await?;
    let is_registered = |quota| registered.iter().any(|it| it.resource_name == unified_name(quota));
    let is_unified = Limited::ALL.iter().any(|&quota| is_registered(quota))
        || lower.iter().any(|it| is_metadata(&it.name) && it.own == 0);
    let is_fixed = |quota| is_unified && !(has_project_limits(quota) && is_registered(quota));
    Ok(lower.into_iter().partition(|it| it.name.parse::<Limited>().is_ok_and(is_fixed)))
}

/// A default of the pod's that is below the top's.
#[derive(Clone)]
struct Lower {
    name: String,
    own: i64,
    top: i64,
}

impl fmt::Display for Lower {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let top = if self.top < 0 { "unlimited".into() } else { self.top.to_string() };
        let marker =
            if is_metadata(&self.name) && self.top >= 0 { " + 1 for the marker" } else { "" };
        write!(formatter, "{} {} < {top}{marker}", self.name, self.own)
    }
}

/// A negative limit is none.
fn lower(tops: &BTreeMap<String, i64>, pods: &Value) -> Vec<Lower> {
    let lower = tops.iter().filter_map(|(name, &top)| {
        let needed = top + i64::from(is_metadata(name) && top >= 0);
        let own = pods[name].as_i64().filter(|&own| is_below(own, needed))?;
        Some(Lower { name: name.clone(), own, top })
    });
    lower.collect()
}

fn is_metadata(name: &str) -> bool {
    name == Limited::MetadataItems.as_str()
}

fn is_full(usage: &Value) -> bool {
    let number = |name: &str| usage[name].as_i64();
    number("limit").zip(number("used")).is_some_and(|(limit, used)| (0..=used).contains(&limit))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_negative_limit_is_above_any_other() {
        for (top, pod, is_lower) in
            [(10, 9, true), (10, 10, false), (10, -1, false), (-1, 10, true), (-1, -1, false)]
        {
            let found = lower(&[("port".to_owned(), top)].into(), &json!({ "port": pod }));
            assert_eq!(!found.is_empty(), is_lower, "{top} {pod}");
        }
    }
}
