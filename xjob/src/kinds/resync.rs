//! The periodic look at everything in a pod, which repairs what was changed behind the top's back.
//!
//! It lists each collection, and runs only the jobs whose copies look otherwise than when it last
//! had them run. So an idle pod is asked for pages, and not for each resource.

use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use trefoil_plugin::network::segment;
use trefoil_plugin::{adoption, ledger};
use trefoil_store::job::{self, Job};
use trefoil_store::journal;
use trefoil_store::table::{JobRecord, Pod};
use trefoil_store::value::{JobKind, ResourceType, Timestamp};

use super::neutron::fingerprint::{self, Fingerprint, Fingerprints};
use crate::error::Result;
use crate::runner::run::{Next, Run};

const PAGE: u64 = 500;
/// Between two copies' turns, so that a pod gets a trickle of calls and not a burst.
const SPACING: Duration = Duration::from_millis(50);
/// How long operators can see a job that has succeeded. Its fingerprint goes with it, so every
/// job runs this often whatever the lists say.
const HISTORY: Duration = Duration::from_secs(48 * 3600);

pub(super) async fn reconcile(run: &Run) -> Result<Next> {
    let (pod, interval) = (run.pod.id, run.jobs.settings.resync);
    if run.pod.is_top() {
        return Ok(Next::Rest);
    }
    run.write(|op| async move {
        for &kind in JobKind::ALL.iter().filter(|&&kind| is_pod_wide(kind, &run.pod)) {
            op.tx.schedule(Job::new(kind, pod, pod), "", op.tx.now());
        }
        journal::prune(&op.tx).await?;
        Ok(job::prune(&op.tx, pod, op.tx.now() - HISTORY).await?)
    })
    .await?;

    let candidates = candidates(run, &listed(run).await?).await?;

    let mut due = Timestamp::now();
    for page in candidates.chunks(PAGE as usize) {
        let resources: Vec<_> = page.iter().map(|(job, _)| job.resource).collect();
        let records = job::of_resources(run.db(), pod, resources).await?;
        let records: HashMap<_, _> = records.iter().map(|it| (it.job(), it)).collect();
        let mut turns = Vec::new();
        for (job, candidate) in page {
            let record = records.get(job).copied();
            let fingerprint = record.and_then(|record| candidate.fingerprint(record));
            let turn =
                Turn { job: *job, project_id: &candidate.project_id, due, record, fingerprint };
            if turn.is_needed() {
                turns.push(turn);
                due = due + SPACING;
            }
        }
        give(run, &turns).await?;
    }
    // A pod too large to get through in one interval is finished before it is started on again.
    Ok(Next::LookAgain(interval.max(due.since(Timestamp::now()))))
}

/// Whether the job also runs with the pod as its resource, to look after all of its kind there.
fn is_pod_wide(kind: JobKind, pod: &Pod) -> bool {
    use JobKind as Kind;
    match kind {
        Kind::Capacity | Kind::Quotas | Kind::Orphans | Kind::Extensions => true,
        Kind::Flavor | Kind::Server | Kind::VolumeType | Kind::Volume => true,
        Kind::GatewayWatch | Kind::GatewayLinks => true,
        Kind::Counterparts => pod.is_foreign(),
        Kind::Network | Kind::Port | Kind::SecurityGroup | Kind::Router | Kind::FloatingIp => false,
        Kind::AddressGroup | Kind::GroupMembers | Kind::Aggregate | Kind::Move => false,
        Kind::QosPolicy | Kind::Trunk | Kind::ForwardingTarget | Kind::Image => false,
        Kind::Gateway | Kind::Leftovers | Kind::Undo | Kind::Resync | Kind::Adoption => false,
    }
}

/// Empty where the lists are not to be relied on, so that every job runs.
async fn listed(run: &Run) -> Result<Fingerprints> {
    let record = run.lease.job.record(run.db()).await?;
    // Whoever asks for a resync has doubts.
    if record.is_some_and(|record| record.is_outstanding()) {
        return Ok(Fingerprints::default());
    }
    Ok(Fingerprints::take(run).await.unwrap_or_else(|error| {
        tracing::warn!(error = error.detail(), "cannot list the pod's resources");
        Fingerprints::default()
    }))
}

struct Candidate {
    project_id: String,
    /// Of all the job's copies. `None` if one is missing, or if the lists cannot vouch for the job.
    looks: Option<Fingerprint>,
}

/// A job's next run.
struct Turn<'a> {
    job: Job,
    project_id: &'a str,
    due: Timestamp,
    record: Option<&'a JobRecord>,
    fingerprint: Option<i64>,
}

impl Turn<'_> {
    /// No list of the pod's says what a gateway holds.
    fn is_needed(&self) -> bool {
        let known = self.record.and_then(|record| record.fingerprint);
        known.is_none() || self.fingerprint != known || self.job.kind == JobKind::Gateway
    }
}

impl Candidate {
    /// A change at the top counts too, in case somebody has undone its effect in the pod.
    fn fingerprint(&self, record: &JobRecord) -> Option<i64> {
        Some(fingerprint::of((self.looks?, record.requested)).0)
    }
}

async fn candidates(run: &Run, listed: &Fingerprints) -> Result<Vec<(Job, Candidate)>> {
    let pod = run.pod.id;
    let circumstances = fingerprint::of((env!("CARGO_PKG_VERSION"), format!("{:?}", run.pod)));
    let (mut all, mut after) = (BTreeMap::new(), 0);
    let mut adoptions = HashMap::new();
    for it in adoption::in_pod(run.db(), pod).await?.into_iter().filter(|it| !it.is_incomplete()) {
        let looks = listed.around(&it.project_id).map(|own| own + circumstances);
        adoptions.insert(it.project_id.clone(), it.job());
        all.insert(it.job(), Candidate { project_id: it.project_id, looks });
    }
    loop {
        let page = ledger::page_of_pod(run.db(), pod, after, PAGE).await?;
        let Some(last) = page.last() else { break };
        after = last.id;
        for copy in page {
            let Some(job) = ledger::job_of(&copy) else { continue };
            if copy.resource_type == ResourceType::Network
                && let Some(&adoption) = adoptions.get(&copy.project_id)
            {
                let ports = listed.around(copy.top_id.as_str()).unwrap_or_default();
                all.entry(adoption)
                    .and_modify(|it| it.looks = it.looks.map(|others| others + ports));
            }
            let own = listed.of(&copy);
            let first = Candidate { project_id: copy.project_id, looks: Some(circumstances) };
            let candidate = all.entry(job).or_insert(first);
            candidate.looks = candidate.looks.zip(own).map(|(others, own)| others + own);
        }
    }
    // These also follow the pod's hosts, and the addresses that it hands out itself.
    for network in segment::routed_networks(run.db(), pod).await? {
        all.entry(Job::new(JobKind::Network, network, pod)).and_modify(|it| it.looks = None);
    }
    Ok(Vec::from_iter(all))
}

async fn give(run: &Run, turns: &[Turn<'_>]) -> Result<()> {
    if turns.is_empty() {
        return Ok(());
    }
    run.write(|op| async move {
        for &Turn { job, project_id, due, record, fingerprint } in turns {
            op.tx.schedule(job, project_id, due);
            if let Some(record) = record {
                job::note_fingerprint(&op.tx, record, fingerprint).await?;
            }
        }
        Ok(())
    })
    .await
}
