//! A security group's copy and its rules.

use std::collections::BTreeSet;
use std::sync::Arc;

use ipnet::IpNet;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use trefoil_plugin::intent::{self, BottomRule, GroupIntent, GroupRules, Remote, WantedGroup};
use trefoil_plugin::network::security_group::{Traffic, protocol_number};
use trefoil_pods::{Error, Refusal, RefusalKind, StatusCode};
use trefoil_store::table::PodCopy;
use trefoil_store::value::{Direction, Ethertype, Extension, Presence, SharedObject};

use super::copy::{InPod, Seen};
use super::listed::Listed;
use super::sharing::Shared;
use super::{PORT_MAKERS, address_group, is_conflict, members, quota};
use crate::JobError;
use crate::error::Result;
use crate::runner::run::{Next, Run};

const RULES: &str = "security-group-rules";
/// A pod takes a good part of a second per rule, and a call must end well within its deadline.
const RULES_PER_CALL: usize = 20;
/// A copy with so many rules takes a pod long to show, so it is not read again for each change.
const LARGE: usize = 100;

#[derive(Serialize, Deserialize)]
struct Attributes {
    name: String,
}

#[derive(Deserialize)]
struct Kind {
    /// A pod without the extension has only stateful groups.
    stateful: Option<bool>,
}

#[derive(Deserialize)]
struct Contents {
    security_group_rules: Vec<SeenRule>,
}

/// Each with its id. `None` for a rule that trefoil would never make.
type Rules = Vec<(Option<BottomRule>, String)>;

/// A copy, as the run with this fence has seen or left it.
#[derive(Clone)]
pub(super) struct Known {
    id: String,
    name: String,
    stateful: bool,
    pub(super) rules: Rules,
    fence: i64,
}

/// A security group's rule, as a pod shows it.
#[derive(Deserialize)]
pub struct SeenRule {
    pub id: String,
    pub direction: Direction,
    pub ethertype: Ethertype,
    pub protocol: Option<String>,
    pub port_range_min: Option<i64>,
    pub port_range_max: Option<i64>,
    pub remote_ip_prefix: Option<String>,
    pub remote_group_id: Option<String>,
    pub remote_address_group_id: Option<String>,
}

pub(crate) async fn reconcile(run: &Run) -> Result<Next> {
    let id = run.resource();
    match &wanted(run).await? {
        GroupIntent::Keep(copy, wanted) => keep(run, copy, wanted).await?,
        GroupIntent::Wait(_) => return Err(JobError::Waiting),
        GroupIntent::Remove(copy) => {
            run.when_free(PORT_MAKERS, remove(run, copy)).await?;
            run.write(|op| async move { intent::group_removed(&op, id, copy).await }).await?;
        }
        GroupIntent::Nothing => {}
    }
    Ok(Next::Rest)
}

async fn wanted(run: &Run) -> Result<GroupIntent> {
    let (id, pod) = (run.resource(), run.pod.id);
    let prepare = |op| async move { intent::prepare_group(&op, id, pod).await };
    run.intent(prepare, intent::group_intent(run.db(), id, pod)).await
}

/// A port's job that has been failing can start again at any moment. So the pod is asked for members
/// first, and the jobs are looked at after that: whichever took out the last one is then either
/// still running, or has had its answer.
async fn remove(run: &Run, copy: &PodCopy) -> Result<()> {
    if let Some(copy) = &copy.bottom_id {
        let ports: Vec<Listed> = run.neutron().list("ports", &[("security_groups", copy)]).await?;
        if let Some(port) = ports.iter().find(|port| port.security_groups.contains(copy)) {
            return Err(JobError::Pod(Error::Refused(Refusal {
                status: StatusCode::CONFLICT,
                kind: RefusalKind::SecurityGroupInUse,
                message: format!("Security group {copy} is in use by port {}.", port.id),
            })));
        }
        if !matches!(wanted(run).await?, GroupIntent::Remove(_)) {
            return Err(JobError::Waiting);
        }
    }
    InPod::new(run, copy).delete().await
}

async fn keep(run: &Run, copy: &PodCopy, wanted: &WantedGroup) -> Result<()> {
    let left = &run.jobs.groups.left;
    let last = left.remove(&run.lease.job).await.filter(|last| {
        run.follows(last.fence)
            && (&last.name, last.stateful) == (&wanted.name, wanted.stateful)
            && Some(&last.id) == copy.bottom_id.as_ref()
    });
    let mut group = match last {
        Some(last) => Arc::unwrap_or_clone(last),
        None => observe(run, copy, wanted).await?,
    };
    let mut named = address_group::realise(run, &copy.project_id, wanted.address_groups()).await?;
    let in_use =
        Vec::from_iter(group.rules.iter().filter_map(|(rule, _)| Some(rule.as_ref()?.remote)));
    let mut listed = Ok(());
    for remote in wanted.remote_groups() {
        let (addresses, outcome) =
            members::realise(run, (copy, &group.id), remote, &in_use).await?;
        named.insert(remote.into(), addresses);
        listed = listed.and(outcome);
    }
    let rules = GroupRules::new(&wanted.rules, &named);
    // An adopted rule keeps its id, even beside another of the same meaning.
    let adopted = BTreeSet::from_iter(wanted.rules.iter().map(|rule| rule.id.to_string()));
    group.rules.sort_by_key(|(_, id)| !adopted.contains(id));

    // Adding first keeps members in while their prefixes are merged anew. But whoever has left
    // is shut out even if adding fails, or is not done yet.
    let added = async {
        listed?;
        let wanted = rules.expand(run.plugin().settings().max_expanded_rules)?;
        let (missing, mut surplus) =
            plan(&wanted, group.rules.iter().map(|(rule, id)| (*rule, id)));
        let is_kept = |id: &String| {
            adopted.contains(id)
                && group
                    .rules
                    .iter()
                    .any(|(rule, own)| own == id && rule.is_some_and(|it| wanted.contains(&it)))
        };
        surplus.retain(|id| !is_kept(id));
        Ok((add(run, &copy.project_id, &group.id, &missing).await?, surplus))
    };
    let (added, surplus) = match added.await {
        Ok((added, surplus)) => (Ok(added), surplus),
        Err(error) => {
            let too_wide =
                group.rules.iter().filter(|(it, _)| !it.is_some_and(|it| rules.allow(&it)));
            (Err::<_, JobError>(error), too_wide.map(|(_, id)| id).collect())
        }
    };
    let (surplus, mut turn) = (BTreeSet::from_iter(surplus.into_iter().cloned()), run.turn());
    for rule in &surplus {
        turn.go_on()?;
        run.neutron().delete(RULES, rule).await?;
    }
    group.rules.retain(|(_, id)| !surplus.contains(id));
    group.rules.extend(added?);
    let (id, is_new) = (&group.id.clone(), copy.presence == Presence::Absent);
    if group.rules.len() >= LARGE {
        left.insert(run.lease.job, Arc::new(Known { fence: run.lease.fence, ..group })).await;
    }
    Shared { kind: SharedObject::SecurityGroup, owner: &copy.project_id, id, is_new }
        .reconcile(run)
        .await
}

/// Makes the copy if need be.
async fn observe(run: &Run, copy: &PodCopy, wanted: &WantedGroup) -> Result<Known> {
    let attributes = Attributes { name: wanted.name.clone() };
    let in_pod = InPod::new(run, copy);
    let (stateful, mut seen) = (wanted.stateful, in_pod.observe().await?);
    let is_stateful =
        seen.as_ref().map(Seen::read::<Kind>).transpose()?.map(|it| it.stateful != Some(false));
    if let Some(other) = seen.take_if(|_| is_stateful != Some(stateful)) {
        let changed = in_pod.set(json!({"stateful": stateful}), other).await;
        if is_conflict(&changed) {
            // A pod changes that only for a group without ports, so they move to a new one.
            run.write(async |op| intent::replace_group(&op, run.resource(), copy).await).await?;
        } else {
            seen = Some(changed?);
        }
    }
    let group = match seen {
        Some(seen) => in_pod.align(&attributes, seen).await?,
        None => {
            // A pod's default can be either. One that has no choice must refuse a stateless group.
            let kind = json!({"stateful": stateful});
            let extension = Extension::StatelessGroups.as_str();
            let kind = if stateful { run.if_offered(extension, kind).await? } else { kind };
            in_pod.create([json!(attributes), kind]).await?
        }
    };
    let rules = group.read::<Contents>()?.meanings();
    Ok(Known { id: group.id, name: attributes.name, stateful, rules, fence: run.lease.fence })
}

/// The rules to add, and the ids of those to delete.
fn plan<Id>(
    wanted: &BTreeSet<BottomRule>,
    seen: impl IntoIterator<Item = (Option<BottomRule>, Id)>,
) -> (Vec<BottomRule>, Vec<Id>) {
    let mut missing = wanted.clone();
    let surplus = seen.into_iter().filter(|(rule, _)| !rule.is_some_and(|r| missing.remove(&r)));
    let surplus = surplus.map(|(_, id)| id).collect();
    (missing.into_iter().collect(), surplus)
}

async fn add(run: &Run, project_id: &str, group_id: &str, rules: &[BottomRule]) -> Result<Rules> {
    let (neutron, mut turn, mut added) = (run.neutron(), run.turn(), Rules::new());
    for batch in rules.chunks(RULES_PER_CALL) {
        turn.go_on()?;
        let bodies: Vec<_> = batch.iter().map(|rule| body(rule, project_id, group_id)).collect();
        let bulk = json!({"security_group_rules": bodies});
        let create = || neutron.client().post(&[RULES]).body(&bulk).json::<Contents>();
        let made = quota::with_quota(run, project_id, batch.len(), create).await?;
        added.extend(made.meanings());
    }
    Ok(added)
}

fn body(BottomRule { traffic, remote }: &BottomRule, project_id: &str, group_id: &str) -> Value {
    let mut body = json!({
        "project_id": project_id,
        "security_group_id": group_id,
        "direction": traffic.direction,
        "ethertype": traffic.ethertype,
        "protocol": traffic.protocol.map(|number| number.to_string()),
        "port_range_min": traffic.port_range_min,
        "port_range_max": traffic.port_range_max,
    });
    match remote {
        Remote::Anywhere => {}
        Remote::Prefix(prefix) => body["remote_ip_prefix"] = json!(prefix),
        Remote::AddressGroup(id) => body["remote_address_group_id"] = json!(id),
        Remote::Group(id) => body["remote_group_id"] = json!(id),
    }
    body
}

impl Contents {
    fn meanings(self) -> Rules {
        self.security_group_rules.into_iter().map(|it| (it.meaning(), it.id)).collect()
    }
}

impl SeenRule {
    fn meaning(&self) -> Option<BottomRule> {
        let protocol = match &self.protocol {
            Some(name) => Some(protocol_number(name, self.ethertype)?),
            None => None,
        };
        let prefix = self.remote_ip_prefix.as_deref().map(str::parse::<IpNet>).transpose().ok()?;
        let remote = match (&self.remote_group_id, &self.remote_address_group_id) {
            (None, None) => prefix.into(),
            (Some(remote), None) => Remote::Group(remote.parse().ok()?),
            (None, Some(remote)) => Remote::AddressGroup(remote.parse().ok()?),
            _ => return None,
        };
        let Self { direction, ethertype, port_range_min, port_range_max, .. } = *self;
        let traffic = Traffic { direction, ethertype, protocol, port_range_min, port_range_max };
        Some(BottomRule { traffic, remote })
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn rule(protocol: u8) -> BottomRule {
        let traffic = Traffic {
            direction: Direction::Ingress,
            ethertype: Ethertype::Ipv4,
            protocol: Some(protocol),
            port_range_min: None,
            port_range_max: None,
        };
        BottomRule { traffic, remote: Remote::Anywhere }
    }

    proptest! {
        #[test]
        fn a_plan_leaves_each_wanted_rule_once_and_touches_none_of_them(
            wanted in prop::collection::btree_set((0..8u8).prop_map(rule), 0..8),
            seen in prop::collection::vec(prop::option::of((0..8u8).prop_map(rule)), 0..12),
        ) {
            let (missing, surplus) = plan(&wanted, seen.iter().copied().zip(0..));
            prop_assert!(missing.iter().all(|rule| !seen.contains(&Some(*rule))));

            let kept = seen.into_iter().zip(0..).filter(|(_, id)| !surplus.contains(id));
            let mut after: Vec<_> = kept.map(|(rule, _)| rule).collect();
            after.extend(missing.into_iter().map(Some));
            after.sort();
            prop_assert_eq!(after, wanted.into_iter().map(Some).collect::<Vec<_>>());
        }
    }
}
