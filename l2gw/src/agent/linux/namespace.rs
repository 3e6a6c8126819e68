//! The private network namespace. A mount under `/run/netns`, as `ip netns add` makes it, keeps it
//! alive while the agent is not running.

use std::fs::{self, File};
use std::os::fd::{AsRawFd, RawFd};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::{io, thread};

use nix::errno::Errno;
use nix::mount::{MntFlags, MsFlags, mount, umount2};
use nix::sched::{CloneFlags, setns, unshare};

use crate::agent::state::lock;
use crate::agent::{Context, Fault};

const NAMES: &str = "/run/netns";
const CURRENT: &str = "/proc/thread-self/ns/net";

pub(super) struct Namespace {
    path: PathBuf,
    handle: File,
}

impl Namespace {
    /// Opens the namespace of that name, or creates it.
    pub(super) fn open(name: &str) -> Result<Self, Fault> {
        let doing = format!("use network namespace {name}");
        let path = Path::new(NAMES).join(name);
        let host = identity(CURRENT).context(&doing)?;
        let handle = match identity(&path) {
            Ok(found) if found == host => Err("the agent itself runs in it").context(&doing)?,
            // On any other file system it is a bare mount point, whose namespace has gone.
            Ok((file_system, _)) if file_system == host.0 => File::open(&path).context(&doing)?,
            _ => create().context(format!("create network namespace {name}, which needs root"))?,
        };
        lock(&handle).context(&doing)?;
        let namespace = Self { path, handle };
        namespace.keep_named()?;
        Ok(namespace)
    }

    /// Mounts the namespace under its name, unless it is there.
    pub(super) fn keep_named(&self) -> Result<(), Fault> {
        let source = PathBuf::from(format!("/proc/self/fd/{}", self.fd()));
        let name = || -> io::Result<()> {
            if identity(&self.path).ok() == Some(identity(&source)?) {
                return Ok(());
            }
            share_names()?;
            File::create(&self.path)?;
            mount(Some(&source), &self.path, None::<&str>, MsFlags::MS_BIND, None::<&str>)?;
            if names_stay_private()? {
                tracing::warn!(
                    "mounts under {NAMES} do not leave this process, so forwarding will stop when \
                     the agent does; start it outside `ip netns exec` and systemd's mount sandbox"
                );
            }
            Ok(())
        };
        name().context(format!("mount {}", self.path.display()))
    }

    /// Takes the name away. The kernel frees the namespace once we have let go of it too.
    pub(super) fn remove(&self) -> Result<(), Fault> {
        let doing = format!("remove {}", self.path.display());
        umount2(&self.path, MntFlags::MNT_DETACH).context(&doing)?;
        fs::remove_file(&self.path).context(doing)
    }

    pub(super) fn fd(&self) -> RawFd {
        self.handle.as_raw_fd()
    }

    /// Runs something brief inside. Sockets and processes that it creates stay there.
    pub(super) fn enter<T: Send>(
        &self,
        work: impl FnOnce() -> io::Result<T> + Send,
    ) -> io::Result<T> {
        let runtime = tokio::runtime::Handle::current();
        on_own_thread(|| {
            setns(&self.handle, CloneFlags::CLONE_NEWNET)?;
            let _in_runtime = runtime.enter();
            work()
        })
    }
}

fn create() -> io::Result<File> {
    on_own_thread(|| {
        unshare(CloneFlags::CLONE_NEWNET)?;
        File::open(CURRENT)
    })
}

/// A namespace belongs to a thread, so one that changes it must not be used again.
fn on_own_thread<T: Send>(work: impl FnOnce() -> io::Result<T> + Send) -> io::Result<T> {
    thread::scope(|scope| {
        let outcome = thread::Builder::new().spawn_scoped(scope, work)?.join();
        outcome.unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}

fn identity(path: impl AsRef<Path>) -> io::Result<(u64, u64)> {
    fs::metadata(path).map(|file| (file.dev(), file.ino()))
}

/// Makes the directory a shared mount. Otherwise `ip netns add` would, and would cover our mount.
fn share_names() -> io::Result<()> {
    let none = None::<&str>;
    let share = || mount(none, NAMES, none, MsFlags::MS_SHARED | MsFlags::MS_REC, none);
    fs::create_dir_all(NAMES)?;
    match share() {
        Err(Errno::EINVAL) => {
            mount(Some(NAMES), NAMES, none, MsFlags::MS_BIND | MsFlags::MS_REC, none)?;
            Ok(share()?)
        }
        shared => Ok(shared?),
    }
}

/// Whether the directory takes mounts from another mount namespace without giving any back.
fn names_stay_private() -> io::Result<bool> {
    let mounts = fs::read_to_string("/proc/self/mountinfo")?;
    let names = mounts.lines().rfind(|mount| mount.split(' ').nth(4) == Some(NAMES));
    Ok(names.is_some_and(|mount| mount.contains(" master:")))
}
