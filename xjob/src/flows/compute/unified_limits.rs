//! Pods whose Nova takes its quotas from Keystone's limits, and ignores what its own API is told.
//!
//! A project's limit there may be the pod's operator's. That one is a cap, and is never changed.

use trefoil_plugin::compute::quota::{has_project_limits, unified_name};
use trefoil_plugin::pod::zone;
use trefoil_plugin::{Error, Reason};
use trefoil_pods::{ProjectLimit, RegisteredLimit, StatusCode};
use trefoil_store::table::Pod;
use trefoil_store::table::compute::Limited;
use trefoil_store::value::QuotaService;

use super::quota;
use crate::Failure;
use crate::flows::Flow;

/// One limit that a request has run into.
#[derive(Debug, PartialEq)]
pub(super) struct Excess {
    /// As Keystone calls it.
    resource: String,
    limit: i64,
    used: i64,
    requested: i64,
}

enum Step<'a> {
    Create(&'a RegisteredLimit, i64),
    Change(&'a ProjectLimit, i64),
}

/// Empty unless this is such a refusal. Nova gives it no type, and passes on oslo.limit's text.
pub(super) fn excesses(message: &str) -> Vec<Excess> {
    let read = |text: &str| {
        let (resource, rest) = text.split_once(" is over limit of ")?;
        let (limit, rest) = rest.split_once(" due to current usage ")?;
        let (used, rest) = rest.split_once(" and delta ")?;
        let requested = rest.split([',', ']']).next()?;
        let [limit, used, requested] = [limit, used, requested].map(|it| it.parse().ok());
        Some(Excess {
            resource: resource.into(),
            limit: limit?,
            used: used?,
            requested: requested?,
        })
    };
    message.split("Resource ").filter_map(read).collect()
}

pub(super) fn forbidden(message: String) -> Failure {
    Failure::over_quota(StatusCode::FORBIDDEN, message)
}

/// Lifts all of `excesses` to the top's quotas, or says which stays and why.
pub(super) async fn lift(
    flow: &Flow,
    pod: &Pod,
    project_id: &str,
    excesses: &[Excess],
) -> Result<(), Failure> {
    // First, since a cap that has gone no longer counts towards the top's quota.
    let in_pod = flow.jobs.pod_limits(pod, QuotaService::Compute, project_id).await?;
    let tops = quota::limits(flow, project_id).await?;
    let mut wanted = Vec::new();
    for excess in excesses {
        let top = excess.quota().filter(|&it| has_project_limits(it)).map(|it| tops.get(it));
        let helps = |&top: &i64| top < 0 || top >= excess.used.saturating_add(excess.requested);
        let top = top.filter(|top| flow.jobs.settings.raise_quotas && helps(top));
        wanted.push((excess, top.ok_or_else(|| forbidden(excess.refusal(pod)))?));
    }

    let (client, region) = (flow.jobs.client(pod), &pod.region_name);
    let failed = |excess: &Excess, error: trefoil_pods::Error| {
        tracing::warn!(pod = region, cause = error.detail(), "cannot raise limits in Keystone");
        let refusal = excess.refusal(pod);
        match error.status() {
            Some(_) => forbidden(format!("{refusal} Keystone has refused to raise it.")),
            None => Error::Exhausted(Reason::new(
                "OverQuota",
                format!("{refusal} It cannot be raised just now."),
            ))
            .into(),
        }
    };
    let lists = tokio::try_join!(client.registered_limits(), client.project_limits(project_id));
    let (defaults, own) = lists.map_err(|error| failed(&excesses[0], error))?;

    let mut steps = Vec::new();
    for (excess, top) in wanted {
        let default = defaults.iter().find(|it| it.resource_name == excess.resource);
        let default = default.ok_or_else(|| forbidden(excess.refusal(pod)))?;
        match own.iter().find(|limit| limit.overrides(default)) {
            None => steps.push((excess, Step::Create(default, top))),
            // Another request has been quicker.
            Some(limit) if limit.resource_limit != excess.limit => {}
            Some(limit) if limit.is_trefoils() => steps.push((excess, Step::Change(limit, top))),
            Some(_) => {
                return Err(forbidden(
                    excess.explained(pod, "its operator limits this project to"),
                ));
            }
        }
    }
    for (excess, step) in steps {
        let (Step::Create(_, top) | Step::Change(_, top)) = step;
        in_pod
            .note_raise(&excess.quota().map(|it| (it.to_string(), top)).into_iter().collect())
            .await?;
        let outcome = match step {
            Step::Create(default, top) => client.create_limit(default, project_id, top).await,
            Step::Change(limit, top) => client.change_limit(limit, top).await,
        };
        if let Some(error) = outcome.err().filter(|it| it.status() != Some(StatusCode::CONFLICT)) {
            return Err(failed(excess, error));
        }
    }
    Ok(())
}

impl Excess {
    /// The top's quota allows the request, so the tenant must learn that the limit is another.
    pub(super) fn refusal(&self, pod: &Pod) -> String {
        self.explained(pod, "the zone has a limit of its own, of")
    }

    fn explained(&self, pod: &Pod, cause: &str) -> String {
        let Self { resource, limit, used, requested } = self;
        let name = self.quota().map_or(resource.as_str(), |quota| quota.as_str());
        format!(
            "Quota exceeded for {name} in zone {}: {cause} {limit}. \
             Requested {requested}, but already used {used} there.",
            zone::label(pod)
        )
    }

    fn quota(&self) -> Option<Limited> {
        Limited::ALL.iter().copied().find(|&quota| unified_name(quota) == self.resource)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_limit_of_a_refusal_is_read() {
        let message = "Project 7 is over a limit for [Resource class:VCPU is over limit of 20 due \
            to current usage 19 and delta 2, Resource servers is over limit of 0 due to current \
            usage 3 and delta 1]";
        let expected = [
            Excess { resource: "class:VCPU".into(), limit: 20, used: 19, requested: 2 },
            Excess { resource: "servers".into(), limit: 0, used: 3, requested: 1 },
        ];
        assert_eq!(excesses(message), expected);
        assert_eq!(excesses("Resource x is over limit of many"), []);
    }
}
