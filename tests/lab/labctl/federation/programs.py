"""Trefoil's two programs. The lab runs copies, which a rebuild cannot disturb."""

import contextlib
import dataclasses
import filecmp
import shutil
import sqlite3
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path

from .. import layout, process
from ..error import LabError
from .plan import BINARIES, SQLITE, Plan

TREFOIL, AGENT = "trefoil", "trefoil-l2gw"


def build_release() -> Path:
    target = layout.REPOSITORY / "target"
    build = "cargo", "build", "--release", "--locked", "--workspace", "--bins"
    if subprocess.run([*build, f"--target-dir={target}"], cwd=layout.REPOSITORY).returncode:
        raise LabError("cargo build failed")
    return target / "release"


def are_installed(directory: Path) -> bool:
    return all(_is_installed(directory / name) for name in (TREFOIL, AGENT))


def _is_installed(program: Path) -> bool:
    installed = BINARIES / program.name
    return installed.exists() and program.exists() and filecmp.cmp(installed, program)


class Candidates:
    """Copies that can be examined while their predecessors still run."""

    def __init__(self, directory: Path) -> None:
        self._directory = directory

    def is_new(self, name: str) -> bool:
        return not _is_installed(self._directory / name)

    def rehearse(self, plan: Plan, keeping_data: bool) -> None:
        """Fail if trefoil refuses its settings, or needs a schema that it cannot migrate to."""
        wanted = self._upgraded_schema(plan, self._directory / "empty.db")
        if keeping_data and not plan.database and SQLITE.exists():
            copy = self._directory / "copy.db"
            with _connect(SQLITE) as live, _connect(copy) as backup:
                live.backup(backup)
            if self._upgraded_schema(plan, copy) != wanted:
                raise LabError("a migration has changed since the database was made; use --fresh")

    def install(self) -> None:
        BINARIES.mkdir(parents=True, exist_ok=True)
        for name in TREFOIL, AGENT:
            (self._directory / name).replace(BINARIES / name)

    def _upgraded_schema(self, plan: Plan, database: Path) -> set[str]:
        config = self._directory / "trefoil.toml"
        dataclasses.replace(plan, database=f"sqlite://{database}").write_config(config)
        process.output(self._directory / TREFOIL, "db", "upgrade", "--config", config)
        with _connect(database) as upgraded:
            return {sql for (sql,) in upgraded.execute("SELECT sql FROM sqlite_master")}


@contextlib.contextmanager
def candidates(source: Path) -> Iterator[Candidates]:
    if absent := [name for name in (TREFOIL, AGENT) if not (source / name).is_file()]:
        raise LabError(f"{source} has no {' and no '.join(absent)}")
    with tempfile.TemporaryDirectory(dir=layout.LAB_DIR) as directory:
        for name in TREFOIL, AGENT:
            shutil.copy2(source / name, directory)
        yield Candidates(Path(directory))


def _connect(database: Path) -> contextlib.closing[sqlite3.Connection]:
    return contextlib.closing(sqlite3.connect(database))
