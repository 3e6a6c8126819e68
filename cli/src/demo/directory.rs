//! Where the demo keeps its database and its `clouds.yaml`.

use std::fs::{self, File, TryLockError};
use std::io;
use std::path::{Path, PathBuf};

use tempfile::TempDir;
use trefoil_podsim::PASSWORD;
use url::Url;

const DATABASE: &str = "trefoil-demo.db";
const CLOUDS: &str = "clouds.yaml";
/// Tells our `clouds.yaml` from somebody's real one.
const HEADER: &str = "# Written by `trefoil demo --keep`, and valid only while that runs.\n";

/// A directory that no other demo is using.
pub(super) struct Directory {
    path: PathBuf,
    _lock: File,
    _temporary: Option<TempDir>,
}

impl Directory {
    /// Without a path, makes a directory that goes when this is dropped.
    pub(super) fn open(path: Option<&Path>) -> Result<Self, String> {
        let Some(path) = path else {
            let temporary = TempDir::with_prefix("trefoil-demo-")
                .map_err(|error| format!("cannot make a directory (try --dir): {error}"))?;
            let directory = Self::open(Some(temporary.path()))?;
            return Ok(Self { _temporary: Some(temporary), ..directory });
        };
        Self::claim(path).map_err(|error| format!("cannot use {}: {error}", path.display()))
    }

    fn claim(path: &Path) -> io::Result<Self> {
        fs::create_dir_all(path).map_err(|error| match error.kind() {
            io::ErrorKind::AlreadyExists => io::Error::other("it is not a directory"),
            _ => error,
        })?;
        let lock = File::open(path)?;
        lock.try_lock().map_err(|error| match error {
            TryLockError::WouldBlock => io::Error::other("another demo is running there"),
            TryLockError::Error(error) => error,
        })?;
        let directory = Self { path: path.canonicalize()?, _lock: lock, _temporary: None };
        directory.clear()?;
        Ok(directory)
    }

    /// An earlier demo's files describe pods that ended with it.
    fn clear(&self) -> io::Result<()> {
        let clouds = self.path.join(CLOUDS);
        if clouds.is_symlink()
            || clouds.exists() && !fs::read(&clouds)?.starts_with(HEADER.as_bytes())
        {
            return Err(io::Error::other(format!("its {CLOUDS} was not written by the demo")));
        }
        let database = ["", "-wal", "-shm"].map(|end| self.path.join(format!("{DATABASE}{end}")));
        for file in database.into_iter().chain([clouds]).filter(|file| file.exists()) {
            fs::remove_file(file)?;
        }
        // Fails now, and by name, in a directory that we may not write to.
        File::create_new(self.path.join(DATABASE)).map(drop)
    }

    pub(super) fn database_url(&self) -> String {
        let file = Url::from_file_path(self.path.join(DATABASE)).expect("the path is absolute");
        format!("sqlite://{}", file.path())
    }

    /// The file appears whole, so a script can wait for it.
    pub(super) fn write_clouds(&self, auth_url: &str, region: &str) -> Result<PathBuf, String> {
        let cloud = |user: &str| {
            format!(
                "  {user}:
    region_name: {region}
    identity_api_version: 3
    auth:
      auth_url: {auth_url}
      username: {user}
      password: {PASSWORD}
      project_name: {user}
      user_domain_name: Default
      project_domain_name: Default
"
            )
        };
        let text = format!("{HEADER}clouds:\n{}", ["admin", "demo", "alt"].map(cloud).concat());
        let (draft, path) = (self.path.join("trefoil-demo.draft"), self.path.join(CLOUDS));
        let written = fs::write(&draft, text).and_then(|()| fs::rename(&draft, &path));
        written.map_err(|error| format!("cannot write {}: {error}", path.display()))?;
        Ok(path)
    }
}
