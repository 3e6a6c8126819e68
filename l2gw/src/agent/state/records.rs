//! One file for each network.
//!
//! Amendments are appended to a journal beside it. They are folded in once they outnumber the
//! network's remote MACs, so on average each costs the same at any size.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};
use trefoil_l2gw_protocol::{Amendment, Wanted};
use uuid::Uuid;

use super::{NETWORKS, StateDir, encode, read, write};
use crate::agent::catalog::{Catalog, Network};
use crate::agent::{Context, Fault};

/// Even the smallest network's journal may have so many amendments.
const SHORT_JOURNAL: usize = 100;

/// The last word on each network.
#[derive(Default)]
pub(in crate::agent) struct Records {
    pub(in crate::agent) catalog: Catalog,
    withdrawals: BTreeMap<Uuid, (u64, SystemTime)>,
    /// How many amendments each journal holds.
    journals: BTreeMap<Uuid, usize>,
    /// Without one, nothing outlives the process.
    dir: Option<StateDir>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Record<W = Wanted> {
    Held(W),
    Withdrawn { generation: u64, at: SystemTime },
}

impl Records {
    /// Fails on a file that it cannot read, since going on without it would cut that network.
    pub(in crate::agent) fn load(dir: &StateDir) -> Result<Self, Fault> {
        let mut records = Self::default();
        let networks = dir.path.join(NETWORKS);
        let doing = format!("list {}", networks.display());
        let entries: io::Result<Vec<_>> = fs::read_dir(&networks).context(&doing)?.collect();
        for path in entries.context(doing)?.iter().map(|entry| entry.path()) {
            let name = path.file_name().and_then(|name| name.to_str()?.strip_suffix(".json"));
            let Some(id) = name.and_then(|name| name.parse().ok()) else { continue };
            match read::<Record>(&path)? {
                Record::Held(wanted) => {
                    let mut network = Network::new(&wanted);
                    if replay(&journal_of(&path), &mut network)? {
                        write_record(&path, &encode(&Record::Held(network.wanted()))?)?;
                    }
                    records.catalog.insert(id, network);
                }
                Record::Withdrawn { generation, at } => {
                    records.withdrawals.insert(id, (generation, at));
                }
            }
        }
        Ok(records)
    }

    pub(in crate::agent) fn kept_in(self, dir: StateDir) -> Self {
        Self { dir: Some(dir), ..self }
    }

    /// The generation of its withdrawal.
    pub(in crate::agent) fn withdrawn_at(&self, id: Uuid) -> Option<u64> {
        self.withdrawals.get(&id).map(|&(generation, _)| generation)
    }

    /// This and the next two return once the change would survive a power cut.
    pub(in crate::agent) async fn hold(&mut self, id: Uuid, wanted: &Wanted) -> Result<(), Fault> {
        let network = Network::new(wanted);
        if self.catalog.with(id, |held| *held == network) != Some(true) {
            self.save(id, &Record::Held(wanted)).await?;
            self.catalog.insert(id, network);
            self.withdrawals.remove(&id);
        }
        Ok(())
    }

    pub(in crate::agent) async fn amend(
        &mut self,
        id: Uuid,
        amendment: &Amendment,
    ) -> Result<(), Fault> {
        let room = self.catalog.with(id, |held| held.size()).unwrap_or(0).max(SHORT_JOURNAL);
        if let Some(journal) = self.dir.as_ref().map(|dir| journal_of(&dir.file_of(id))) {
            if self.journals.get(&id).is_some_and(|&length| length >= room)
                && let Some(wanted) = self.catalog.with(id, |held| held.wanted())
            {
                self.save(id, &Record::Held(&wanted)).await?;
            }
            let mut line = serde_json::to_vec(amendment).context("encode the amendment")?;
            line.push(b'\n');
            // A failure may leave half a line, after which the journal takes no more.
            let length = self.journals.insert(id, usize::MAX).unwrap_or(0);
            let written = tokio::task::spawn_blocking(move || append(&journal, &line, length == 0));
            written.await.context("save")??;
            self.journals.insert(id, length + 1);
        }
        self.catalog.with(id, |held| held.amend(amendment));
        Ok(())
    }

    pub(in crate::agent) async fn withdraw(
        &mut self,
        id: Uuid,
        generation: u64,
    ) -> Result<(), Fault> {
        let at = SystemTime::now();
        self.save(id, &Record::Withdrawn { generation, at }).await?;
        self.catalog.remove(id);
        self.withdrawals.insert(id, (generation, at));
        Ok(())
    }

    pub(in crate::agent) fn forget_withdrawals(
        &mut self,
        older_than: Duration,
    ) -> Result<(), Fault> {
        let expired = |_: &Uuid, (_, at): &mut (u64, SystemTime)| {
            at.elapsed().is_ok_and(|age| age >= older_than)
        };
        for (network, _) in self.withdrawals.extract_if(.., expired) {
            if let Some(path) = self.dir.as_ref().map(|dir| dir.file_of(network)) {
                fs::remove_file(&path).context(format!("remove {}", path.display()))?;
            }
        }
        Ok(())
    }

    async fn save(&mut self, id: Uuid, record: &Record<&Wanted>) -> Result<(), Fault> {
        if let Some(dir) = &self.dir {
            let (path, bytes) = (dir.file_of(id), encode(record)?);
            tokio::task::spawn_blocking(move || write_record(&path, &bytes))
                .await
                .context("save")??;
            self.journals.remove(&id);
        }
        Ok(())
    }
}

/// Applies the journal, if there is one. A crash may have cut its last line short, or have kept it
/// from being removed once it was folded in.
fn replay(journal: &Path, network: &mut Network) -> Result<bool, Fault> {
    let bytes = match fs::read(journal) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(false),
        read => read.context(format!("read {}", journal.display()))?,
    };
    for line in bytes.split_inclusive(|&byte| byte == b'\n').filter(|line| line.ends_with(b"\n")) {
        let amendment: Amendment =
            serde_json::from_slice(line).context(format!("read {}", journal.display()))?;
        if amendment.after == network.settings.generation {
            network.amend(&amendment);
        }
    }
    Ok(true)
}

fn journal_of(record: &Path) -> PathBuf {
    record.with_extension("log")
}

fn append(path: &Path, line: &[u8], is_first: bool) -> Result<(), Fault> {
    let add = || -> io::Result<()> {
        let mut file = File::options().create(true).append(true).open(path)?;
        file.write_all(line)?;
        file.sync_data()?;
        path.parent().filter(|_| is_first).map_or(Ok(()), |dir| File::open(dir)?.sync_all())
    };
    add().context(format!("write {}", path.display()))
}

/// Replaces a network's file, which makes its journal void.
fn write_record(path: &Path, bytes: &[u8]) -> Result<(), Fault> {
    write(path, bytes)?;
    let journal = journal_of(path);
    match fs::remove_file(&journal) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        removed => removed.context(format!("remove {}", journal.display())),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_withdrawal_is_forgotten_once_it_is_old() {
        let dir = tempfile::tempdir().unwrap();
        let load = || {
            let dir = StateDir::open(dir.path()).unwrap();
            Records::load(&dir).unwrap().kept_in(dir)
        };
        let (old, recent, hour) = (Uuid::new_v4(), Uuid::new_v4(), Duration::from_secs(3600));
        let mut records = load();
        for (network, age) in [(old, 2 * hour), (recent, hour / 2)] {
            let withdrawn = Record::Withdrawn { generation: 1, at: SystemTime::now() - age };
            records.save(network, &withdrawn).await.unwrap();
        }

        drop(records);
        let mut records = load();

        records.forget_withdrawals(hour).unwrap();

        drop(records);
        assert_eq!(load().withdrawals.into_keys().collect::<Vec<_>>(), [recent]);
    }
}
