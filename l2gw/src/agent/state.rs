//! The state directory: one file for each network, replaced atomically and synced.
//!
//! Amendments are appended to a journal beside it. They are folded in once they outnumber the
//! network's remote MACs, so on average each costs the same at any size.

use std::collections::BTreeMap;
use std::fs::{self, DirBuilder, File, TryLockError};
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use trefoil_l2gw_drivers::ovsdb::Servers;
use trefoil_l2gw_protocol::{Amendment, Wanted};
use uuid::Uuid;

use super::catalog::{Catalog, Network};
use super::{Context, Fault};

/// Goes up when an older agent would misread the files.
const FORMAT: u32 = 1;
const IDENTITY: &str = "agent.json";
const NETWORKS: &str = "networks";
pub(super) const LINKS: &str = "links.json";
pub(super) const ACCESS: &str = "access.json";
pub(super) const JOIN_TOKEN: &str = "join-token";
pub(super) const WIREGUARD_SOCKET: &str = "wireguard.sock";
/// Even the smallest network's journal may have so many amendments.
const SHORT_JOURNAL: usize = 100;

/// A state directory that no other agent is using.
pub(super) struct StateDir {
    path: PathBuf,
    _lock: File,
}

/// One of the directory's small files.
pub(super) struct StateFile(pub(super) PathBuf);

/// The last word on each network.
#[derive(Default)]
pub(super) struct Records {
    pub(super) catalog: Catalog,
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

/// Where the agent has made things, so that no later start abandons them.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Identity {
    pub(super) namespace: String,
    /// Tells this agent from those on other hosts, whose namespaces may have the same name.
    #[serde(default = "Uuid::new_v4")]
    pub(super) id: Uuid,
    /// The database that may hold its exemptions.
    pub(super) ovn_nb: Option<Servers>,
    /// False in the state of a release whose links were all clear.
    #[serde(default)]
    pub(super) has_links: bool,
}

#[derive(Serialize, Deserialize)]
struct Versioned<T> {
    format: u32,
    state: T,
}

impl StateDir {
    pub(super) fn open(path: &Path) -> Result<Self, Fault> {
        let doing = format!("use the state directory {}", path.display());
        DirBuilder::new()
            .recursive(true)
            .mode(0o700)
            .create(path.join(NETWORKS))
            .context(&doing)?;
        let handle = File::open(path).context(&doing)?;
        lock(&handle).context(&doing)?;
        Ok(Self { path: path.canonicalize().context(&doing)?, _lock: handle })
    }

    /// What an earlier start kept, or else a new identity.
    pub(super) fn identity(&self, namespace: Option<String>) -> Result<Identity, Fault> {
        let path = self.path.join(IDENTITY);
        if !path.exists() {
            // From the path, so that an agent whose state was deleted finds what it had made.
            let hash = Sha256::digest(self.path.as_os_str().as_bytes());
            let namespace = namespace.unwrap_or_else(|| format!("trefoil-l2gw-{hash:.8x}"));
            return Ok(Identity { namespace, id: Uuid::new_v4(), ovn_nb: None, has_links: true });
        }
        let kept: Identity = read(&path)?;
        match namespace {
            Some(requested) if requested != kept.namespace => Err(Fault(format!(
                "{} belongs to namespace {}, not {requested}",
                self.path.display(),
                kept.namespace
            ))),
            _ => Ok(kept),
        }
    }

    pub(super) fn keep(&self, identity: &Identity) -> Result<(), Fault> {
        write(&self.path.join(IDENTITY), &encode(identity)?)
    }

    pub(super) fn file(&self, name: &str) -> StateFile {
        StateFile(self.path.join(name))
    }

    /// Removes our files, and the directory unless it holds others.
    pub(super) fn remove(self) -> Result<(), Fault> {
        let doing = format!("remove the state in {}", self.path.display());
        fs::remove_dir_all(self.path.join(NETWORKS)).context(&doing)?;
        for name in [LINKS, ACCESS, JOIN_TOKEN, WIREGUARD_SOCKET, IDENTITY] {
            if self.path.join(name).exists() {
                fs::remove_file(self.path.join(name)).context(&doing)?;
            }
        }
        // It may also be a mount point, or in a directory that is not ours to change.
        let _ = fs::remove_dir(&self.path);
        Ok(())
    }

    fn file_of(&self, network: Uuid) -> PathBuf {
        self.path.join(NETWORKS).join(format!("{network}.json"))
    }
}

impl StateFile {
    /// What the file holds. If there is none, it is made first.
    pub(super) fn load_or<T: Serialize + DeserializeOwned>(
        &self,
        make: impl FnOnce() -> Result<T, Fault>,
    ) -> Result<T, Fault> {
        if !self.0.exists() {
            self.save(&make()?)?;
        }
        read(&self.0)
    }

    pub(super) fn save(&self, state: &impl Serialize) -> Result<(), Fault> {
        write(&self.0, &encode(state)?)
    }

    pub(super) fn save_line(&self, line: &str) -> Result<(), Fault> {
        write(&self.0, format!("{line}\n").as_bytes())
    }
}

impl Records {
    /// Fails on a file that it cannot read, since going on without it would cut that network.
    pub(super) fn load(dir: &StateDir) -> Result<Self, Fault> {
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

    pub(super) fn kept_in(self, dir: StateDir) -> Self {
        Self { dir: Some(dir), ..self }
    }

    /// The generation of its withdrawal.
    pub(super) fn withdrawn_at(&self, id: Uuid) -> Option<u64> {
        self.withdrawals.get(&id).map(|&(generation, _)| generation)
    }

    /// This and the next two return once the change would survive a power cut.
    pub(super) async fn hold(&mut self, id: Uuid, wanted: &Wanted) -> Result<(), Fault> {
        let network = Network::new(wanted);
        if self.catalog.with(id, |held| *held == network) != Some(true) {
            self.save(id, &Record::Held(wanted)).await?;
            self.catalog.insert(id, network);
            self.withdrawals.remove(&id);
        }
        Ok(())
    }

    pub(super) async fn amend(&mut self, id: Uuid, amendment: &Amendment) -> Result<(), Fault> {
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

    pub(super) async fn withdraw(&mut self, id: Uuid, generation: u64) -> Result<(), Fault> {
        let at = SystemTime::now();
        self.save(id, &Record::Withdrawn { generation, at }).await?;
        self.catalog.remove(id);
        self.withdrawals.insert(id, (generation, at));
        Ok(())
    }

    pub(super) fn forget_withdrawals(&mut self, older_than: Duration) -> Result<(), Fault> {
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

/// Keeps other agents away for as long as the file is open.
pub(super) fn lock(file: &File) -> io::Result<()> {
    file.try_lock().map_err(|error| match error {
        TryLockError::WouldBlock => io::Error::other("another agent is using it"),
        TryLockError::Error(error) => error,
    })
}

fn read<T: DeserializeOwned>(path: &Path) -> Result<T, Fault> {
    let doing = format!("read {}", path.display());
    let bytes = fs::read(path).context(&doing)?;
    let Versioned { format, state } = serde_json::from_slice(&bytes).context(&doing)?;
    if format != FORMAT {
        return Err(format!("it has format {format}, and this agent knows {FORMAT}"))
            .context(doing);
    }
    serde_json::from_value(state).context(doing)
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

fn encode(state: &impl Serialize) -> Result<Vec<u8>, Fault> {
    serde_json::to_vec(&Versioned { format: FORMAT, state }).context("encode the state")
}

fn write(path: &Path, bytes: &[u8]) -> Result<(), Fault> {
    // One name for all drafts: writes go one at a time, and a crash strands at most one file.
    let draft = path.with_file_name("draft");
    let replace = || -> io::Result<()> {
        // Some hold secrets, and a stranded draft would keep its permissions.
        _ = fs::remove_file(&draft);
        let mut file = File::options().write(true).create_new(true).mode(0o600).open(&draft)?;
        file.write_all(bytes)?;
        file.sync_all()?;
        fs::rename(&draft, path)?;
        path.parent().map_or(Ok(()), |dir| File::open(dir)?.sync_all())
    };
    replace().context(format!("write {}", path.display()))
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

    #[test]
    fn each_directory_has_its_own_identity_and_keeps_it() {
        let dirs = [(); 2].map(|()| tempfile::tempdir().unwrap());
        let [one, other] = dirs.each_ref().map(|dir| StateDir::open(dir.path()).unwrap());
        let [first, second] = [&one, &other].map(|dir| dir.identity(None).unwrap());
        assert!(first.namespace != second.namespace && first.id != second.id);

        let chosen = one.identity(Some("chosen".into())).unwrap();
        one.keep(&chosen).unwrap();

        assert_eq!(one.identity(None).unwrap(), chosen);
        let error = one.identity(Some("another".into())).unwrap_err();
        assert!(error.to_string().contains("belongs to namespace chosen"), "{error}");
    }

    #[test]
    fn a_released_agents_identity_is_kept() {
        let released = include_str!("../../../tests/fixtures/654d151/agent/agent.json");
        let dir = tempfile::tempdir().unwrap();
        fs::write(dir.path().join(IDENTITY), released).unwrap();

        let identity = StateDir::open(dir.path()).unwrap().identity(None).unwrap();

        assert_eq!(identity.namespace, "recorded");
        assert!(released.contains(&identity.id.to_string()));
    }
}
