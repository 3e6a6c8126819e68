"""One project's calls, while another project or a client without a token floods trefoil."""

import socket
import statistics
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext, suppress
from functools import partial
from typing import NamedTuple
from urllib.parse import urlsplit

from . import database
from .client import Client
from .load import Request, flooding, seconds_of
from .setting import Setting, millis, table
from .site import TENANTS, simulated
from .top import memory, serving

_CONNECTIONS = 400
_ROUNDS = 800
# Nearly all that a process keeps.
_HELD_CONNECTIONS = 990
# A project's default quota.
_PORTS = 500
_POST = b"POST /network/v2.0/ports HTTP/1.1\r\nHost: top\r\n"
_UNFINISHED = {
    "Unfinished bodies of 1 MB": _POST + b"Content-Length: 1000001\r\n\r\n" + b" " * 1_000_000,
    "Unfinished headers of 70 KB": _POST + b"Padding: " + b"x" * 70_000,
}


class _Times(NamedTuple):
    median: float
    p99: float
    longest: float

    def beside(self, usual: "_Times") -> str:
        return ", ".join(f"{millis(a)} ({a / b:.1f})" for a, b in zip(self, usual, strict=True))


def run(setting: Setting) -> None:
    calls = "Show a port", "Create a port", "List servers"
    head = "Database", "The flood", *calls, "Trefoil's cores", "Peak memory"
    rows = (row for engine in database.both(setting.home) for row in _rows(setting, engine))
    table("A neighbour's median, p99 and longest, with their ratios to the usual", head, rows)


def _rows(setting: Setting, engine: database.Database) -> Iterator[list[str]]:
    with simulated(setting, 2) as site, serving(setting, site, engine) as top:
        top.register_pods()
        noisy, quiet = (site.log_in(name) for name in TENANTS[:2])
        calls = _calls(top.neutron(quiet), top.nova(quiet))
        crowd = partial(flooding, connections=setting.size(_CONNECTIONS, 4))
        floods = _floods(setting, top.neutron(noisy), top.nova(noisy))
        # The first shows how far a ratio strays with no flood at all.
        noises: dict[str, AbstractContextManager[None]] = {"None": nullcontext()}
        noises |= {name: crowd(requests) for name, requests in floods.items()}
        for name, start in _UNFINISHED.items():
            noises[name] = _holding(top.neutron(noisy), start, setting.size(_HELD_CONNECTIONS, 4))
        rounds = setting.size(_ROUNDS, 4)
        before = _time(calls, rounds // 2)
        for name, noise in noises.items():
            with noise:
                started, used = time.monotonic(), seconds_of(top.pid)
                during = _time(calls, rounds)
                cores = (seconds_of(top.pid) - used) / (time.monotonic() - started)
            _await_calm(top.neutron(noisy))
            # The machine's speed wanders, so the usual is taken on both sides of each flood.
            after = _time(calls, rounds // 2)
            pairs = zip(_summarise(during), _summarise(before + after), strict=True)
            ratios = (it.beside(usual) for it, usual in pairs)
            yield [top.name, name, *ratios, f"{cores:.2f}", memory(top.pid, "VmHWM")]
            before = after


def _await_calm(noisy: Client) -> None:
    """Changes that were admitted go on after their client has hung up."""
    for _ in range(100):
        started = time.monotonic()
        with suppress(SystemExit):
            noisy.create("network")
            if time.monotonic() - started < 0.1:
                return
        time.sleep(1)
    raise SystemExit("a flood's requests have not ended")


def _calls(neutron: Client, nova: Client) -> list[Callable[[], object]]:
    network = neutron.network()
    port = neutron.create("port", network_id=network)["id"]
    nova.boot({"uuid": neutron.network()})
    return [
        lambda: neutron("GET", f"/ports/{port}"),
        # In a group, each port would make the next one's job longer.
        lambda: neutron.create("port", network_id=network, security_groups=[]),
        lambda: nova("GET", "/servers/detail"),
    ]


def _time(calls: list[Callable[[], object]], rounds: int) -> list[list[float]]:
    def timed(call: Callable[[], object]) -> float:
        # A user who paused for longer would be measuring a cold machine.
        time.sleep(0.005)
        started = time.monotonic()
        call()
        return time.monotonic() - started

    return [[timed(call) for call in calls] for _ in range(rounds)]


def _summarise(rounds: list[list[float]]) -> list[_Times]:
    return [
        _Times(statistics.median(column), statistics.quantiles(column, n=100)[98], max(column))
        for column in zip(*rounds, strict=True)
    ]


@contextmanager
def _holding(client: Client, start: bytes, connections: int) -> Iterator[None]:
    """Connections without a token, which send the start of a request and then nothing."""
    url = urlsplit(client.url)
    with ExitStack() as held:
        for _ in range(connections):
            connection = held.enter_context(socket.create_connection((url.hostname, url.port)))
            with suppress(ConnectionError):
                connection.sendall(start)
        yield


def _floods(setting: Setting, neutron: Client, nova: Client) -> dict[str, list[Request]]:
    network = neutron.network()
    options = [{"opt_name": str(number), "opt_value": "x" * 255} for number in range(26)]
    port = {"network_id": network, "extra_dhcp_opts": options}
    for _ in range(setting.size(_PORTS)):
        tags = [f"{number:0250}" for number in range(32)]
        neutron("PUT", f"/ports/{neutron.create('port', **port)['id']}/tags", {"tags": tags})
    nova.boot({"uuid": neutron.network()})
    outside = {"network_id": network, "fixed_ips": [{"ip_address": "192.0.2.1"}]}
    doomed = [*[{"network_id": network}] * (_PORTS - 1), outside]
    strangers = [Client(neutron.url, f"forged{number}") for number in range(20_000)]
    return {
        "Small reads": [Request(neutron, f"/networks/{network}")],
        "Lists of 8 MB": [Request(neutron, "/ports")],
        "Server lists": [Request(nova, "/servers/detail")],
        "Bulks that fail at their end": [Request(neutron, "/ports", {"ports": doomed})],
        "Bodies of 65,000 values": [Request(neutron, "/ports", {"port": {"x": [{}] * 32_500}})],
        "Bad tokens": [Request(stranger, "/networks") for stranger in strangers],
    }
