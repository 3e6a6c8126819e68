//! The state directory: one file for each network, replaced atomically and synced.

use std::{
    collections::BTreeMap,
    fs::{self, DirBuilder, File, TryLockError},
    io::{self, Write},
    os::unix::fs::DirBuilderExt,
    path::{Path, PathBuf},
    time::{Duration, SystemTime},
};

use serde::{Deserialize, Serialize, de::DeserializeOwned};
use uuid::Uuid;

use super::{Context, Fault};
use crate::Wanted;

/// Goes up when an older agent would misread the files.
const FORMAT: u32 = 1;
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
        let lock = File::open(path).context(&doing)?;
        match lock.try_lock() {
            Err(TryLockError::WouldBlock) => Err("another agent is using it").context(&doing)?,
            locked => locked.context(&doing)?,
        }
        Ok(Self { path: path.canonicalize().context(&doing)?, _lock: lock })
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
