//! Finding the marked copies in a pod that no ledger entry stands for, and collecting them.

use std::collections::{BTreeSet, HashMap, HashSet};

use trefoil_plugin::intent::orphan;
use trefoil_plugin::pod::withheld;
use trefoil_plugin::{Operation, ledger, pod_quota};
use trefoil_store::table::PodCopy;
use trefoil_store::value::Timestamp;

use super::listed::Listed;
use super::registry::{KINDS, Kind, collection};
use super::{staging, unknown_uses};
use crate::error::Result;
use crate::runner::run::{Next, Run};

const LOOKUP_BATCH: usize = 500;

pub(crate) struct Orphan {
    pub(crate) collection: &'static str,
    pub(crate) top_id: String,
    pub(crate) is_in_use: bool,
    pub(crate) found: Listed,
}

pub(crate) async fn collect(run: &Run) -> Result<Next> {
    let (pod, settings) = (run.pod.id, &run.jobs.settings);
    let is_unchecked = withheld::is_unchecked(run.db(), pod).await?;
    let (orphans, earlier) = (find(run).await?, orphan::in_pod(run.db(), pod).await?);
    let earlier = earlier.iter().map(|it| ((&*it.collection, &*it.top_id), it.is_expected));
    let was_expected: HashMap<_, _> = earlier.collect();
    let forgotten = orphans.iter().filter(|it| was_expected.get(&it.name()) != Some(&true));
    let forgotten = forgotten.map(|it| it.found.id.as_str()).collect();
    let unknown = &unknown_uses::find(run, &forgotten, is_unchecked).await?;
    let news = orphans.iter().filter(|it| it.is_in_use && !was_expected.contains_key(&it.name()));
    let forgotten_users: &BTreeSet<_> = &news.map(|it| &it.found.project_id).collect();

    let seen = &orphans.iter().map(|orphan| (orphan.name(), orphan.is_in_use)).collect();
    // A foreign pod can show any marker that it has ever seen, so none of them proves a restore.
    let is_believed = !run.pod.is_foreign();
    let note = async |op: Operation| {
        if is_unchecked {
            withheld::note_checked(&op.tx, pod, is_believed && !forgotten_users.is_empty()).await?;
            for project_id in forgotten_users {
                pod_quota::note_restore(&op.tx, pod, project_id).await?;
            }
        }
        withheld::replace(&op.tx, pod, unknown).await?;
        orphan::note_orphans(&op, pod, seen).await
    };
    let rows = run.write(note).await?;
    let rows: HashMap<_, _> = rows.iter().map(|it| ((&*it.collection, &*it.top_id), it)).collect();
    // Then even an expected orphan may be a later copy, which the backup has never heard of.
    let is_restored = orphans.iter().any(|it| it.is_in_use && !rows[&it.name()].is_expected);

    let mut outcome = Ok(Next::Rest);
    for orphan in &orphans {
        let row = rows[&orphan.name()];
        let is_due = match (row.is_expected, orphan.is_in_use) {
            (true, false) => true,
            (true, true) => !is_restored && !orphan.found.device_owner.starts_with("compute:"),
            (false, false) => Timestamp::now().since(row.since) >= settings.orphan_grace,
            (false, true) => false,
        };
        if is_due {
            outcome = outcome.and(delete(run, orphan).await.map(|()| Next::Rest));
        } else if orphan.is_in_use
            && is_believed
            && let ("networks", Ok(id)) = (orphan.collection, orphan.top_id.parse())
        {
            run.write(async |op| orphan::readmit_copy(&op, id, pod, settings.resync).await).await?;
        }
    }
    outcome
}

/// Unless another job has claimed it since it was found.
async fn delete(run: &Run, Orphan { collection, top_id, found, .. }: &Orphan) -> Result<()> {
    let copies = ledger::by_top_ids(run.db(), run.pod.id, std::slice::from_ref(top_id)).await?;
    if !copies.iter().any(|copy| explains(copy, collection, found)) {
        tracing::info!(collection, id = found.id, "collecting an orphan");
        staging::delete(run, collection, &found.id).await?;
    }
    Ok(())
}

pub(crate) async fn find(run: &Run) -> Result<Vec<Orphan>> {
    let (mut orphans, mut in_use) = (Vec::new(), HashSet::new());
    for kind @ &Kind { collection, .. } in KINDS.iter().filter(|kind| kind.is_marked) {
        let listed = list(run, kind).await?;
        for found in &listed {
            in_use.extend(found.targets());
            if matches!(collection, "ports" | "trunks")
                && (found.is_in_use() || in_use.contains(&found.id))
            {
                in_use.extend(found.holds());
            }
        }
        let marked: Vec<_> = listed.iter().filter_map(|it| Some((it, it.top_id(run)?))).collect();
        // The ledger entries are read after the list, so a copy that was being made has its own by now.
        for batch in marked.chunks(LOOKUP_BATCH) {
            let top_ids: Vec<_> = batch.iter().map(|(_, top_id)| top_id.clone()).collect();
            let copies = ledger::by_top_ids(run.db(), run.pod.id, &top_ids).await?;
            for (found, top_id) in batch {
                let mut own = copies.iter().filter(|copy| copy.top_id.as_str() == top_id);
                if !own.any(|copy| explains(copy, collection, found)) {
                    orphans.push(Orphan {
                        collection,
                        top_id: top_id.clone(),
                        // Whoever was given a floating IP's address may rely on it at any time.
                        is_in_use: collection == "floatingips" || in_use.contains(&found.id),
                        found: Listed::clone(found),
                    });
                }
            }
        }
        let unused: HashSet<_> =
            orphans.iter().filter(|it| !it.is_in_use).map(|it| &it.found.id).collect();
        in_use.extend(listed.iter().filter(|it| !unused.contains(&it.id)).flat_map(Listed::named));
        // One that was deleted just after it was listed only seems to have no record.
        if orphans.iter().any(|it| it.collection == collection) {
            let left: HashSet<_> = list(run, kind).await?.into_iter().map(|it| it.id).collect();
            orphans.retain(|it| it.collection != collection || left.contains(&it.found.id));
        }
    }
    Ok(orphans)
}

async fn list(run: &Run, kind: &Kind) -> Result<Vec<Listed>> {
    let fields = ["id", "project_id", "description"].iter().chain(kind.usage).copied();
    let fields: Vec<_> = fields.map(|field| ("fields", field)).collect();
    match run.neutron().list(kind.collection, &fields).await {
        // A pod need not have routers, trunks or QoS.
        Err(error) if error.is_not_found() => Ok(Vec::new()),
        listed => Ok(listed?),
    }
}

/// Whether `found` is the ledger entry's copy, may turn out to be, or is a stranger's with its marker.
fn explains(copy: &PodCopy, name: &str, found: &Listed) -> bool {
    collection(copy.resource_type) == name
        && (copy.bottom_id.as_ref().is_none_or(|id| *id == found.id)
            || copy.project_id != found.project_id)
}

impl Orphan {
    fn name(&self) -> orphan::Name<'_> {
        (self.collection, &self.top_id)
    }
}
