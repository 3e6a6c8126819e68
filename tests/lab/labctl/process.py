"""Commands, and daemons known only by the pid recorded when they started."""

import contextlib
import os
import signal
import subprocess
import time
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import IO

from .error import LabError
from .layout import CACHE

Command = Sequence[str | Path]

# Nothing is inherited: no proxy settings, no OS_* variables, no other Python.
ENVIRONMENT = {
    "PATH": "/usr/sbin:/usr/bin:/sbin:/bin",
    "LANG": "C.UTF-8",
    "HOME": str(CACHE),
    "PYTHONDONTWRITEBYTECODE": "1",
    "PYTHONUNBUFFERED": "1",
    "PYTHONWARNINGS": "ignore",
    "EVENTLET_NO_GREENDNS": "yes",
    "OPENBLAS_NUM_THREADS": "1",
}


def output(*argv: str | Path, env: Mapping[str, str] = ENVIRONMENT) -> str:
    """Run a command to its end, and return what it printed."""
    # In a session of its own, so that Ctrl-C spares the daemons that it leaves running.
    done = subprocess.run(
        argv,
        env=env,
        start_new_session=True,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
    )
    if done.returncode:
        raise LabError(f"{' '.join(map(str, argv))}: {done.stderr.strip()}")
    return done.stdout


def run(
    argv: Command,
    log: Path,
    env: Mapping[str, str] = ENVIRONMENT,
    stdin: IO[str] | int = subprocess.DEVNULL,
) -> None:
    """Run a command to its end, appending its output to `log`."""
    log.parent.mkdir(parents=True, exist_ok=True)
    with log.open("ab") as out:
        if subprocess.run(argv, env=env, stdin=stdin, stdout=out, stderr=out).returncode:
            raise LabError(f"{' '.join(map(str, argv))} failed\n{tail(log)}")


def tail(log: Path) -> str:
    lines = log.read_text(errors="replace").splitlines()[-15:]
    return "\n".join([f"--- end of {log}", *lines])


def _stat(pid: int) -> list[str] | None:
    """The fields of /proc/PID/stat after the name, or None if it has ended."""
    try:
        fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    except OSError:
        return None
    return None if fields[0] == "Z" else fields


def _identity(pid: int) -> str | None:
    """Tells this process from a later one that has been given the same pid."""
    fields = _stat(pid)
    boot = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
    return f"{pid} {fields[19]} {boot}" if fields else None


def _processes() -> Iterator[tuple[int, int, int]]:
    """The id of each, of its parent, and of its process group."""
    for entry in Path("/proc").iterdir():
        if entry.name.isdigit() and (fields := _stat(int(entry.name))):
            yield int(entry.name), int(fields[1]), int(fields[2])


def _groups(leader: int) -> set[int]:
    """A program that is started through another may leave that one's group."""
    children = ((pid, group) for pid, parent, group in _processes() if parent == leader)
    return {leader} | {group for pid, group in children if not _outlives_its_parent(pid)}


def _outlives_its_parent(pid: int) -> bool:
    """A gateway's WireGuard does, as under the shipped unit."""
    with contextlib.suppress(OSError):
        return Path(f"/proc/{pid}/comm").read_text() == "trefoil-wg\n"
    return False


def _members(groups: set[int]) -> list[int]:
    return [pid for pid, _, group in _processes() if group in groups]


def _signal(groups: set[int], how: signal.Signals) -> None:
    for group in groups:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(group, how)


class Daemon:
    """A process and its workers, in a process group of their own."""

    def __init__(self, home: Path) -> None:
        self.home = home
        self.log = home / "log"
        self._record = home / "pid"

    def pid(self) -> int | None:
        try:
            recorded = self._record.read_text().strip()
            pid = int(recorded.split()[0])
        except (OSError, ValueError, IndexError):
            return None
        return pid if _identity(pid) == recorded else None

    def start(self, argv: Command, env: dict[str, str]) -> None:
        if self.log.exists():
            self.log.replace(self.home / "log.previous")
        with self.log.open("ab") as out:
            child = subprocess.Popen(
                argv,
                env=ENVIRONMENT | env,
                cwd=self.home,
                start_new_session=True,
                stdin=subprocess.DEVNULL,
                stdout=out,
                stderr=out,
            )
        self._record.write_text(f"{_identity(child.pid)}\n")

    def started(self) -> float:
        """When, in seconds since the epoch."""
        return self._record.stat().st_mtime

    def freeze(self) -> None:
        """Leaves its sockets open and unanswered, until it is stopped."""
        if pid := self.pid():
            _signal(_groups(pid), signal.SIGSTOP)

    @contextlib.contextmanager
    def paused(self) -> Iterator[None]:
        """Requests wait, and are answered afterwards."""
        if not (pid := self.pid()):
            raise LabError(f"nothing runs in {self.home}")
        try:
            self.freeze()
            yield
        finally:
            _signal(_groups(pid), signal.SIGCONT)

    def stop(self, grace: float) -> None:
        if pid := self.pid():
            groups = _groups(pid)
            for how, patience in (signal.SIGTERM, grace), (signal.SIGKILL, 10):
                _signal(groups, how)
                deadline = time.monotonic() + patience
                while _members(groups) and time.monotonic() < deadline:
                    time.sleep(0.2)
                if not _members(groups):
                    break
        self._record.unlink(missing_ok=True)

    def memory_mib(self) -> int:
        """Proportional set size of the process and its workers."""
        kib = 0
        for pid in _members(_groups(leader)) if (leader := self.pid()) else []:
            with contextlib.suppress(OSError):
                text = Path(f"/proc/{pid}/smaps_rollup").read_text()
                kib += int(text.partition("Pss:")[2].split()[0])
        return kib // 1024
