//! Telling a gateway no more than has changed.
//!
//! What is remembered of the last call only saves time. Another process may have called the gateway
//! meanwhile, which then refuses an amendment and is sent the whole.

use std::collections::BTreeSet;
use std::sync::Arc;

use tokio::sync::OnceCell;
use trefoil_l2gw_protocol::{Amendment, Mac, Wanted};
use trefoil_plugin::intent::{Bookmark, Link, Population};
use trefoil_store::table::Gateway;

use super::wanted;
use crate::error::Result;
use crate::lines::{Line, Sent};
use crate::runner::run::Run;

/// One run's calls. A pod's gateways share what is read for them.
pub(super) struct Dispatch<'a> {
    run: &'a Run,
    pub(super) link: &'a Link,
    whole: OnceCell<Population>,
    changes: OnceCell<(Bookmark, Option<Population>)>,
}

impl<'a> Dispatch<'a> {
    pub(super) fn new(run: &'a Run, link: &'a Link) -> Self {
        Self { run, link, whole: OnceCell::new(), changes: OnceCell::new() }
    }

    /// True if an amendment was enough. After the whole, a gateway checks everything.
    pub(super) async fn send(
        &self,
        line: &Line<'_>,
        to: &Gateway,
        settings: Wanted,
    ) -> Result<bool> {
        let (run, fingerprint) = (self.run, self.run.lease.fingerprint);
        let last = line.take_last().await.filter(|last| {
            let Sent { settings: earlier, .. } = &**last;
            let is_same = Wanted { generation: settings.generation, ..earlier.clone() } == settings;
            is_same && earlier.generation < settings.generation && last.fingerprint == fingerprint
        });
        let last = last.filter(|_| run.may_build_on_last() && to.switch.is_none());
        let amended = match last {
            Some(last) => self.amend(line, to, &last, settings.generation).await?,
            None => None,
        };
        let ports = match amended {
            Some(ports) => ports,
            None => {
                let ports = self.whole.get_or_try_init(|| self.link.population(run.db())).await?;
                line.apply(&wanted::whole(settings.clone(), self.link, to, ports)).await?;
                ports
            }
        };
        let bookmark = ports.bookmark.clone();
        line.remember(Arc::new(Sent { settings, fingerprint, bookmark })).await;
        Ok(amended.is_some())
    }

    /// An empty amendment is sent too, and shows that the gateway still has what it was sent.
    async fn amend(
        &self,
        line: &Line<'_>,
        to: &Gateway,
        last: &Sent,
        generation: u64,
    ) -> Result<Option<&Population>> {
        let read = || async {
            let changes = self.link.changes(self.run.db(), &last.bookmark).await;
            changes.map(|changes| (last.bookmark.clone(), changes))
        };
        let (since, changes) = self.changes.get_or_try_init(read).await?;
        let Some(ports) = changes.as_ref().filter(|_| *since == last.bookmark) else {
            return Ok(None);
        };
        let (set, set_local) = wanted::tables(self.link, to, ports);
        let changed = ports.remote.iter().map(|it| &it.mac).chain(&ports.local).chain(&ports.gone);
        let kept: BTreeSet<_> = set.iter().map(|it| &it.mac).chain(&set_local).collect();
        let remove = changed.map(|mac| Mac(mac.0)).filter(|mac| !kept.contains(mac)).collect();
        let after = last.settings.generation;
        let is_taken = line.amend(&Amendment { after, generation, set, set_local, remove }).await?;
        Ok(is_taken.then_some(ports))
    }
}
