"""What every part is given, and how it reports."""

import time
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import NamedTuple


class Setting(NamedTuple):
    binaries: Path
    home: Path
    # Small sizes, and a simulated pod in place of the stock one. The figures mean nothing.
    is_quick: bool

    def size(self, full: int, quick: int = 1) -> int:
        return quick if self.is_quick else full


def table(title: str, head: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    print(f"\n### {title}\n\n| {' | '.join(head)} |\n|{'---|' * len(head)}")
    for row in rows:
        print(f"| {' | '.join(row)} |", flush=True)


def millis(seconds: float) -> str:
    value = seconds * 1000
    return f"{value:,.{2 if value < 10 else 1 if value < 100 else 0}f} ms"


def until(holds: Callable[[], object], what: str, pause: float = 0.1, patience: int = 180) -> None:
    deadline = time.monotonic() + patience
    while not holds():
        if time.monotonic() > deadline:
            raise SystemExit(f"gave up waiting for {what}")
        time.sleep(pause)
