//! The state directory: one file for each network, replaced atomically and synced.

use std::{
    collections::BTreeMap,
    fs::{self, DirBuilder, File, TryLockError},
    io::{self, Write},
    os::unix::{ffi::OsStrExt, fs::DirBuilderExt},
    path::{Path, PathBuf},
    time::{Duration, SystemTime},
};

use serde::{Deserialize, Serialize, de::DeserializeOwned};
use sha2::{Digest, Sha256};
use uuid::Uuid;

use super::{Context, Fault, linux::Servers};
use crate::Wanted;

/// Goes up when an older agent would misread the files.
const FORMAT: u32 = 1;
const IDENTITY: &str = "agent.json";
const NETWORKS: &str = "networks";

/// A state directory that no other agent is using.
pub(super) struct StateDir {
    path: PathBuf,
    _lock: File,
}

/// The last word on each network.
#[derive(Default)]
pub(super) struct Records {
    records: BTreeMap<Uuid, Record>,
    /// Without one, nothing outlives the process.
    dir: Option<StateDir>,
}

#[derive(PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Record {
    Held(Wanted),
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
            return Ok(Identity { namespace, id: Uuid::new_v4(), ovn_nb: None });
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

    /// Removes our files, and the directory unless it holds others.
    pub(super) fn remove(self) -> Result<(), Fault> {
        let doing = format!("remove the state in {}", self.path.display());
        fs::remove_dir_all(self.path.join(NETWORKS)).context(&doing)?;
        let identity = self.path.join(IDENTITY);
        if identity.exists() {
            fs::remove_file(identity).context(&doing)?;
        }
        // It may also be a mount point, or in a directory that is not ours to change.
        let _ = fs::remove_dir(&self.path);
        Ok(())
    }

    fn file_of(&self, network: Uuid) -> PathBuf {
        self.path.join(NETWORKS).join(format!("{network}.json"))
    }
}

impl Records {
    /// Fails on a file that it cannot read, since going on without it would cut that network.
    pub(super) fn load(dir: StateDir) -> Result<Self, Fault> {
        let mut records = BTreeMap::new();
        let networks = dir.path.join(NETWORKS);
        let doing = format!("list {}", networks.display());
        for entry in fs::read_dir(&networks).context(&doing)? {
            let path = entry.context(&doing)?.path();
            let name = path.file_name().and_then(|name| name.to_str()?.strip_suffix(".json"));
            if let Some(network) = name.and_then(|name| name.parse().ok()) {
                records.insert(network, read(&path)?);
            }
        }
        Ok(Self { records, dir: Some(dir) })
    }

    pub(super) fn get(&self, network: Uuid) -> Option<&Record> {
        self.records.get(&network)
    }

    pub(super) fn wanted(&self, network: Uuid) -> Option<&Wanted> {
        self.get(network)?.wanted()
    }

    pub(super) fn held(&self) -> impl Iterator<Item = (Uuid, &Wanted)> {
        self.records.iter().filter_map(|(&network, record)| Some((network, record.wanted()?)))
    }

    /// Returns once the record would survive a power cut.
    pub(super) async fn put(&mut self, network: Uuid, record: Record) -> Result<(), Fault> {
        if let Some(dir) = self.dir.as_ref().filter(|_| self.get(network) != Some(&record)) {
            let (path, bytes) = (dir.file_of(network), encode(&record)?);
            tokio::task::spawn_blocking(move || write(&path, &bytes)).await.context("save")??;
        }
        self.records.insert(network, record);
        Ok(())
    }

    pub(super) fn forget_withdrawals(&mut self, older_than: Duration) -> Result<(), Fault> {
        let expired = |_: &Uuid, record: &mut Record| match record {
            Record::Withdrawn { at, .. } => at.elapsed().is_ok_and(|age| age >= older_than),
            Record::Held(_) => false,
        };
        for (network, _) in self.records.extract_if(.., expired) {
            if let Some(path) = self.dir.as_ref().map(|dir| dir.file_of(network)) {
                fs::remove_file(&path).context(format!("remove {}", path.display()))?;
            }
        }
        Ok(())
    }
}

impl Record {
    fn wanted(&self) -> Option<&Wanted> {
        match self {
            Self::Held(wanted) => Some(wanted),
            Self::Withdrawn { .. } => None,
        }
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

fn encode(state: &impl Serialize) -> Result<Vec<u8>, Fault> {
    serde_json::to_vec(&Versioned { format: FORMAT, state }).context("encode the state")
}

fn write(path: &Path, bytes: &[u8]) -> Result<(), Fault> {
    // One name for all drafts: writes go one at a time, and a crash strands at most one file.
    let draft = path.with_file_name("draft");
    let replace = || -> io::Result<()> {
        let mut file = File::create(&draft)?;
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
        let load = || Records::load(StateDir::open(dir.path()).unwrap()).unwrap();
        let (old, recent, hour) = (Uuid::new_v4(), Uuid::new_v4(), Duration::from_secs(3600));
        let mut records = load();
        for (network, age) in [(old, 2 * hour), (recent, hour / 2)] {
            let withdrawn = Record::Withdrawn { generation: 1, at: SystemTime::now() - age };
            records.put(network, withdrawn).await.unwrap();
        }

        records.forget_withdrawals(hour).unwrap();

        drop(records);
        assert_eq!(load().records.into_keys().collect::<Vec<_>>(), [recent]);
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
}
