//! The state directory, whose files are replaced atomically and synced.

mod records;

use std::fs::{self, DirBuilder, File, TryLockError};
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use trefoil_l2gw_drivers::ovsdb::Servers;
use uuid::Uuid;

use super::{Context, Fault};
pub(super) use records::Records;

/// Goes up when an older agent would misread the files.
const FORMAT: u32 = 1;
const IDENTITY: &str = "agent.json";
const NETWORKS: &str = "networks";
const DRAFT: &str = "draft";
pub(super) const LINKS: &str = "links.json";
pub(super) const ACCESS: &str = "access.json";
pub(super) const JOIN_TOKEN: &str = "join-token";
pub(super) const WIREGUARD_SOCKET: &str = "wireguard.sock";

/// A state directory that no other agent is using.
pub(super) struct StateDir {
    path: PathBuf,
    _lock: File,
}

/// One of the directory's small files.
pub(super) struct StateFile(pub(super) PathBuf);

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
        for name in [DRAFT, LINKS, ACCESS, JOIN_TOKEN, WIREGUARD_SOCKET, IDENTITY] {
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
    let draft = path.with_file_name(DRAFT);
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
    fn a_stranded_draft_goes_with_the_state() {
        let dir = tempfile::tempdir().unwrap();
        let state = StateDir::open(dir.path()).unwrap();
        fs::write(dir.path().join(DRAFT), "a key").unwrap();

        state.remove().unwrap();

        assert!(!dir.path().exists());
    }

    #[test]
    fn a_released_agents_identity_is_kept() {
        let released = include_str!("../../../../tests/fixtures/654d151/agent/agent.json");
        let dir = tempfile::tempdir().unwrap();
        fs::write(dir.path().join(IDENTITY), released).unwrap();

        let identity = StateDir::open(dir.path()).unwrap().identity(None).unwrap();

        assert_eq!(identity.namespace, "recorded");
        assert!(released.contains(&identity.id.to_string()));
    }
}
