"""An empty database of either engine, and a quick way to fill it."""

import json
import os
import sqlite3
import subprocess
import uuid
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing
from itertools import chain
from pathlib import Path
from typing import Protocol

Row = Mapping[str, object]


class Database(Protocol):
    name: str
    url: str

    def one(self, table: str, column: str, value: str) -> Row: ...

    def load(self, table: str, rows: Iterator[Row]) -> None:
        """Indexes are made anew afterwards, which is far quicker than keeping them."""

    def warm(self) -> None:
        """Brings it into memory, as on a server that has been in use."""


class Sqlite:
    name = "SQLite"

    def __init__(self, home: Path) -> None:
        self._path = home / f"{uuid.uuid4()}.db"
        self.url = f"sqlite://{self._path}"

    def one(self, table: str, column: str, value: str) -> Row:
        with closing(sqlite3.connect(self._path)) as db:
            db.row_factory = sqlite3.Row
            return dict(db.execute(f"SELECT * FROM {table} WHERE {column} = ?", [value]).fetchone())

    def load(self, table: str, rows: Iterator[Row]) -> None:
        first = next(rows)
        insert = f"INSERT INTO {table} ({','.join(first)}) VALUES ({','.join('?' * len(first))})"
        own = "SELECT name, sql FROM sqlite_master WHERE type = 'index' AND sql NOT NULL"
        with closing(sqlite3.connect(self._path)) as db, db:
            db.execute("PRAGMA cache_size = -2000000")
            db.execute("PRAGMA journal_mode = OFF")
            indexes = db.execute(f"{own} AND tbl_name = ?", [table]).fetchall()
            for name, _ in indexes:
                db.execute(f"DROP INDEX {name}")
            db.executemany(insert, (tuple(row.values()) for row in chain([first], rows)))
            for _, sql in indexes:
                db.execute(sql)

    def warm(self) -> None:
        with self._path.open("rb", buffering=0) as file:
            while file.read(1 << 20):
                pass


class Postgres:
    name = "PostgreSQL"

    def __init__(self) -> None:
        self.url = os.environ["TREFOIL_TEST_DATABASE_URL"]
        if self._sql("SHOW fsync", "SHOW synchronous_commit").split() != ["on", "on"]:
            raise SystemExit("this PostgreSQL server's commits are not durable")
        name = f"bench_{uuid.uuid4().hex}"
        self._sql(f"CREATE DATABASE {name}")
        self.url = f"{self.url.rpartition('/')[0]}/{name}"

    def one(self, table: str, column: str, value: str) -> Row:
        query = f"SELECT row_to_json(t) FROM {table} t WHERE {column} = '{value}' LIMIT 1"
        return dict(json.loads(self._sql(query)))

    def load(self, table: str, rows: Iterator[Row]) -> None:
        first = next(rows)
        own = f"FROM pg_indexes WHERE tablename = '{table}' AND indexname LIKE '{table}_by_%'"
        names = self._sql(f"SELECT indexname {own}").split()
        definitions = self._sql(f"SELECT indexdef {own}").splitlines()
        argv = self._argv(
            "SET session_replication_role = replica",
            "SET maintenance_work_mem = '512MB'",
            *(f"DROP INDEX {name}" for name in names),
            f"COPY {table} ({','.join(first)}) FROM STDIN WITH (NULL 'None')",
            *definitions,
            f"VACUUM ANALYZE {table}",
            "CHECKPOINT",
        )
        with subprocess.Popen(argv, stdin=subprocess.PIPE, text=True) as psql:
            assert psql.stdin
            lines = ("\t".join(map(str, row.values())) + "\n" for row in chain([first], rows))
            psql.stdin.writelines(lines)
        if psql.returncode:
            raise SystemExit(f"cannot fill {table}")

    def warm(self) -> None:
        stored = "relnamespace = 'public'::regnamespace AND relkind IN ('r', 'i')"
        self._sql(
            "SET client_min_messages = warning",
            "CREATE EXTENSION IF NOT EXISTS pg_prewarm",
            f"SELECT sum(pg_prewarm(oid)) FROM pg_class WHERE {stored}",
        )

    def _argv(self, *statements: str) -> list[str]:
        commands: Iterable[str] = (f"--command={statement}" for statement in statements)
        return ["psql", "-XqAt", "--set=ON_ERROR_STOP=1", *commands, self.url]

    def _sql(self, *statements: str) -> str:
        return subprocess.check_output(self._argv(*statements), text=True)


def both(home: Path) -> list[Database]:
    return [Sqlite(home), Postgres()]
