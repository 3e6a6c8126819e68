"""MariaDB's data directory and the services' schemas."""

import collections
import shutil
import threading
from collections.abc import Callable

from . import layout, process

_HOME = layout.home(layout.SHARED, "mariadb")
_CONNECT = ["--no-defaults", f"--socket={_HOME}/mariadb.sock", "--user=root"]
_LOG = _HOME / "setup.log"
_dump_locks: dict[str, threading.Lock] = collections.defaultdict(threading.Lock)


def sql(statement: str) -> list[str]:
    options = "--batch", "--skip-column-names", "--execute", statement
    return process.output("mariadb", *_CONNECT, *options).splitlines()


def create_data_directory() -> None:
    shutil.rmtree(_HOME / "data", ignore_errors=True)
    process.run(
        [
            "mariadb-install-db",
            f"--defaults-file={_HOME}/mariadb.cnf",
            "--skip-test-db",
            "--skip-name-resolve",
        ],
        _LOG,
    )


def create_account() -> None:
    sql(
        f"CREATE USER IF NOT EXISTS lab@'127.0.0.1' IDENTIFIED BY '{layout.PASSWORD}';"
        "GRANT ALL ON *.* TO lab@'127.0.0.1'"
    )


def create(name: str) -> None:
    sql(f"DROP DATABASE IF EXISTS {name}; CREATE DATABASE {name}")


def create_from_dump(name: str, kind: str, migrate: Callable[[], None]) -> None:
    """Migrations are slow: run them for the first database of a kind, copy it after."""
    dump = layout.CACHE / "schemas" / f"{kind}.sql"
    dump.parent.mkdir(parents=True, exist_ok=True)
    create(name)
    with _dump_locks[kind]:
        if not dump.exists():
            migrate()
            partial = dump.with_suffix(".partial")
            process.run(["mariadb-dump", *_CONNECT, f"--result-file={partial}", name], _LOG)
            partial.rename(dump)
            return
    with dump.open() as statements:
        process.run(["mariadb", *_CONNECT, name], _LOG, stdin=statements)
