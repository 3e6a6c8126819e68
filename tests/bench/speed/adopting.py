"""Adopting a project that has very many ports in a simulated pod."""

import time
from collections.abc import Iterator
from functools import partial

from . import database
from .client import Client
from .load import seconds_of
from .setting import Setting, table, until
from .site import TENANTS, simulated
from .top import memory, serving


def run(setting: Setting) -> None:
    times = "Seconds", "Ratio for each port", "Trefoil's CPU"
    head = "Database", "Ports", *times, "Calls to the pod", "Peak memory"
    rows = (row for engine in database.both(setting.home) for row in _rows(setting, engine))
    table("Adopting a project", head, rows)


def _rows(setting: Setting, engine: database.Database) -> Iterator[list[str]]:
    with simulated(setting, 1) as site, serving(setting, site, engine) as top:
        (pod_id,), api = top.register_pods(), top.admin_api()
        costs: list[float] = []
        sizes = setting.size(10_000, 20), setting.size(100_000, 200)
        for user, size in zip(map(site.log_in, TENANTS), sizes, strict=False):
            pod = user.pod("network")
            first = pod.create("port", network_id=pod.network("10.0.0.0/14"))
            site.multiply_port(first["id"], size - 1)
            top.settle()
            site.calls()
            started, before = time.monotonic(), seconds_of(top.pid)
            path = (
                "/adoptions/"
                + api.create("adoption", pod_id=pod_id, project_id=user.project_id)["id"]
            )
            until(partial(_has_ended, api, path), "the adoption", pause=0.05)
            seconds, adoption = time.monotonic() - started, api("GET", path)["adoption"]
            if (adoption["state"], adoption["report"]["found"]["port"]) != ("adopted", size):
                raise SystemExit(f"{size} ports were not adopted: {adoption}")
            costs.append(seconds / size)
            own = seconds_of(top.pid) - before
            times = f"{seconds:.1f}", f"{costs[-1] / costs[0]:.2f}", f"{own:.1f} s"
            yield [top.name, f"{size:,}", *times, str(site.calls()), memory(top.pid, "VmHWM")]


def _has_ended(api: Client, path: str) -> bool:
    return not api("GET", path)["adoption"]["is_busy"]
