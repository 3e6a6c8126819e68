"""The table that `lab status` prints."""

from typing import NamedTuple

from . import lifecycle
from .progress import each
from .service import Component, Service
from .shape import Shape


class _Row(NamedTuple):
    label: str
    state: str
    pid: int | None
    mib: int
    address: str


def status() -> int:
    """Returns the exit status: 0 if everything answers."""
    rows = each(_row, lifecycle.components(Shape.required()))
    heading = "SERVICE", "STATE", "PID", "MiB", "ADDRESS"
    total = _Row("total", "", None, sum(row.mib for row in rows), "")
    for label, state, pid, mib, address in heading, *rows, total:
        print(f"{label:26}{state:8}{pid or '':>8}{mib or '':>6}  {address}".rstrip())
    return int(any(row.state != "up" for row in rows))


def _row(component: Component) -> _Row:
    if not isinstance(component, Service):
        state = "up" if component.answers() else "stopped"
        return _Row(component.label, state, None, 0, component.address())
    pid = component.daemon.pid()
    state = "stopped" if not pid else "up" if component.answers() else "silent"
    return _Row(component.label, state, pid, component.daemon.memory_mib(), component.address())
