"""Neutron's API and boots, straight to a stock pod and through trefoil on each engine."""

import re
import statistics
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import NamedTuple
from urllib.parse import urlsplit

from . import database
from .client import Client
from .load import Request, Result, busy_seconds, measure, seconds_of
from .setting import Setting, millis, table, until
from .site import BOOTER, TENANTS, Site, User, simulated, stock
from .top import Top, memory, serving

_CONNECTIONS = 8


class _Subject(NamedTuple):
    name: str
    neutron: Callable[[User], Client]
    nova: Callable[[User], Client]
    pid: int
    is_stock: bool = False


def run(setting: Setting) -> None:
    with _subjects(setting) as (site, subjects):
        head = "Work", "Served by", "Median", "Times stock"
        table("Boots, until Nova's answer", head, _boots(setting, subjects, site.log_in(BOOTER)))
        columns = "Work", "Served by", "Per second", "Times stock", "Median", "p99", "CPU each"
        users = [site.log_in(name) for name in TENANTS]
        table("Neutron's API", (*columns, "Its own", "Resident"), _calls(setting, subjects, users))


def run_many(setting: Setting) -> None:
    with _subjects(setting) as (site, subjects):
        head = "Served by", "Until all run", "Times stock", "The machine's CPU", "Trefoil's"
        table("One request for 100 servers", head, _many(setting, subjects, site.log_in(BOOTER)))


@contextmanager
def _subjects(setting: Setting) -> Iterator[tuple[Site, list[_Subject]]]:
    with ExitStack() as stack:
        site: Site = stack.enter_context(simulated(setting, 1) if setting.is_quick else stock())
        subjects = [_stock(site.log_in(TENANTS[0]))]
        for engine in database.both(setting.home):
            top: Top = stack.enter_context(serving(setting, site, engine))
            top.register_pods()
            subjects.append(_Subject(top.name, top.neutron, top.nova, top.pid))
        yield site, subjects


def _stock(user: User) -> _Subject:
    pid = _worker(user.pod("network"))
    return _Subject("Stock", lambda it: it.pod("network"), lambda it: it.pod("compute"), pid, True)


def _worker(neutron: Client) -> int:
    """All of Neutron's processes hold its socket, but only one answers."""
    port = urlsplit(neutron.url).port
    listeners = subprocess.check_output(["ss", "-Hltnp", f"sport = {port}"], text=True)
    before = {pid: seconds_of(pid) for pid in map(int, re.findall(r"pid=(\d+)", listeners))}
    for _ in range(20):
        neutron("GET", "/networks")
    return max(before, key=lambda pid: seconds_of(pid) - before[pid])


def _works(setting: Setting, clients: list[Client]) -> dict[str, list[Request]]:
    """One tenant reads its own ports, and eight create."""
    networks = [client.network() for client in clients]
    reader, listed = clients[1], clients[1].network()
    bulk = {"ports": [{"network_id": listed, "name": "listed"}] * setting.size(25)}
    ports = [port for _ in range(4) for port in reader("POST", "/ports", bulk)["ports"]]
    homes = zip(clients, networks, strict=True)
    return {
        "Show a port": [Request(reader, f"/ports/{port['id']}") for port in ports],
        "List 100 ports": [Request(reader, f"/ports?network_id={listed}&name=listed")],
        "Create a port": [Request(it, "/ports", {"port": {"network_id": id}}) for it, id in homes],
        "Create a network": [Request(it, "/networks", {"network": {}}) for it in clients],
    }


def _calls(setting: Setting, subjects: list[_Subject], users: list[User]) -> Iterator[list[str]]:
    works = [_works(setting, [subject.neutron(user) for user in users]) for subject in subjects]
    for work in works[0]:
        results: list[Result] = []
        for subject, own in zip(subjects, works, strict=True):
            seconds = setting.size(15 if subject.is_stock else 5)
            results.append(it := measure(own[work], seconds, _CONNECTIONS, subject.pid))
            ratio = it.per_second / results[0].per_second
            rate = f"{it.per_second:,.{int(it.per_second < 100)}f}"
            times = map(millis, (it.median, it.p99, it.cpu, it.own_cpu))
            yield [work, subject.name, rate, f"{ratio:,.0f}", *times, memory(subject.pid)]
            # The requests that wrk has left behind must end before the next turn.
            time.sleep(it.p99)


def _boots(setting: Setting, subjects: list[_Subject], user: User) -> Iterator[list[str]]:
    """The subjects take turns, and each server is running before the next is asked for."""
    homes = [subject.neutron(user).network() for subject in subjects]
    boot = partial(_boot, user=user, rest=setting.size(2, 0))
    for subject, home in zip(subjects, homes, strict=True):
        boot(subject, home)
    for work, networks in ("On a network in the pod", homes), ("First", [None] * len(homes)):
        turns = list(zip(subjects, networks, strict=True))
        rounds = [[boot(it, home) for it, home in turns] for _ in range(setting.size(9))]
        medians = [statistics.median(times) for times in zip(*rounds, strict=True)]
        for subject, median in zip(subjects, medians, strict=True):
            yield [work, subject.name, millis(median), f"{median / medians[0]:.2f}"]


def _boot(subject: _Subject, network: str | None, user: User, rest: float) -> float:
    """Making a new network counts on either side."""
    neutron, nova, started = subject.neutron(user), subject.nova(user), time.monotonic()
    network = network or neutron.network()
    if subject.is_stock:
        server = nova.boot({"port": neutron.create("port", network_id=network)["id"]})
    else:
        server = nova.boot({"uuid": network})
    took, watcher = time.monotonic() - started, user.pod("compute")
    until(lambda: watcher.is_active(server), "a server", pause=0.5)
    # The jobs that follow a boot would slow the next subject's.
    time.sleep(rest)
    return took


def _many(setting: Setting, subjects: list[_Subject], user: User) -> Iterator[list[str]]:
    """Each finds the pod empty. It makes the ports itself when it is asked directly."""
    pod, count, pause = user.pod("compute"), setting.size(100, 2), setting.size(3)
    times: list[float] = []
    for subject in subjects:
        nova, nic = subject.nova(user), {"uuid": subject.neutron(user).network()}
        started, before = time.monotonic(), (busy_seconds(), seconds_of(subject.pid))
        nova.boot(nic, min_count=count, max_count=count)
        until(lambda: len(_servers(pod, "ACTIVE")) == count, "the servers", pause, patience=900)
        times.append(time.monotonic() - started)
        busy, own = busy_seconds() - before[0], seconds_of(subject.pid) - before[1]
        cpu = f"{busy:.0f} s", "" if subject.is_stock else f"{own:.1f} s"
        yield [subject.name, f"{times[-1]:.0f} s", f"{times[-1] / times[0]:.2f}", *cpu]
        if subject is not subjects[-1]:
            _empty(nova, user, pause)


def _servers(pod: Client, status: str) -> list[object]:
    return list(pod("GET", f"/servers?status={status}")["servers"])


def _empty(nova: Client, user: User, pause: int) -> None:
    for server in nova("GET", "/servers")["servers"]:
        nova("DELETE", f"/servers/{server['id']}")
    neutron, ports = user.pod("network"), "/ports?fields=device_owner"

    def has_only_its_own_ports() -> bool:
        return all(
            it["device_owner"].startswith("network:") for it in neutron("GET", ports)["ports"]
        )

    until(has_only_its_own_ports, "the pod to be empty", pause, patience=900)
