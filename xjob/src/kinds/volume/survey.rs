//! Compares what a pod's Cinder holds with the records. This finds what Nova has made
//! or deleted, what the pod had before it was registered, and what a lost reply left in doubt.

use std::collections::HashMap;

use trefoil_plugin::volume::{observation, record};
use trefoil_store::table::Pod;
use trefoil_store::table::volume::Kind;

use super::look::Look;
use crate::Jobs;
use crate::error::Result;

pub(super) async fn survey(jobs: &Jobs, pod: &Pod, project_id: Option<&str>) -> Result<()> {
    let db = jobs.plugin.db();
    let (mut unseen, mut overdue) = (HashMap::new(), Vec::new());
    for record in record::list(db, Some(pod.id), project_id).await? {
        if let Some(id) = record.bottom_id {
            unseen.insert(*id, record);
        } else if !observation::is_awaited(db, &record).await? {
            overdue.push(record);
        }
    }

    let look = Look::at(jobs, pod).await?;
    for &kind in Kind::ALL {
        for seen in look.list(kind, project_id).await? {
            match unseen.remove(&seen.id) {
                Some(record) => look.update(&record, Some(&seen)).await?,
                None => match record::find(db, seen.id).await? {
                    // A transfer has brought it. The list is older than the record, so look again.
                    Some(known)
                        if known.pod_id == pod.id && known.project_id != seen.project_id =>
                    {
                        look.refresh(&known, seen.id).await?;
                    }
                    Some(_) => {}
                    None => look.adopt(&seen).await?,
                },
            }
        }
    }
    // A list that changes while it is paged through is no proof that something is gone.
    for (id, record) in unseen {
        look.refresh(&record, id).await?;
    }
    // Those that have just been found are no longer as they were read, and so they stay.
    for reserved in overdue {
        look.update(&reserved, None).await?;
    }
    Ok(())
}
