#!/usr/bin/env python3
"""Times a port from the request that puts it in a pod to the other pods' gateways. Needs root.

Trefoil, its database and the agents are real; the pods are simulated. The commit lies between the
request and its answer, so a clock starts at each. Both stop when the kernel of the last gateway,
standbys included, reports the port's neighbour entry, which an agent writes after its forwarding
entries.
"""

import math
import re
import socket
import statistics
import subprocess
import sys
import threading
import time
import urllib.error
import urllib.request
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple

from l2gw_rig import API, CREDENTIAL, Host, Rig, address, arguments, inside, print_table, until
from speed.client import Client
from speed.site import Site

_PODS = 1, 2, 3
_CLIENTS = 16
_RTMGRP_NEIGH, _RTM_NEWNEIGH, _SO_RCVBUFFORCE = 4, 28, 33
# A link-layer address attribute with one of our MACs.
_OUR_MAC = re.compile(rb"\x0a\x00\x02\x00(\x02\xbe\x00...)", re.DOTALL)
_HTTP = urllib.request.build_opener(urllib.request.ProxyHandler({}))


class Gateway:
    """An agent, the relay by which trefoil reaches it, and a watch on its kernel."""

    def __init__(self, rig: Rig, pod: int, number: int) -> None:
        self.host, self.name = Host(rig, 10 * pod + number), f"pod{pod}-host{number}"
        self.pod, self.calls = pod, 0
        self.arrivals: dict[str, float] = {}
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.url = f"http://127.0.0.1:{self._listener.getsockname()[1]}"
        with inside(self.host.private):
            self._kernel = socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, socket.NETLINK_ROUTE)
        self._kernel.setsockopt(socket.SOL_SOCKET, _SO_RCVBUFFORCE, 16 << 20)
        self._kernel.bind((0, _RTMGRP_NEIGH))
        for work in self._relay, self._watch:
            threading.Thread(target=work, daemon=True).start()

    def _watch(self) -> None:
        while message := self._kernel.recv(4096):
            is_new = (message[4], message[16]) == (_RTM_NEWNEIGH, socket.AF_INET)
            if is_new and (found := _OUR_MAC.search(message)):
                self.arrivals.setdefault(found[1].hex(":"), time.monotonic())

    def _relay(self) -> None:
        while True:
            near, _ = self._listener.accept()
            with inside(self.host.name):
                far = socket.create_connection(API)
            for ends in (near, far), (far, near):
                ends[0].setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                threading.Thread(target=self._copy, args=ends, daemon=True).start()

    def _copy(self, source: socket.socket, sink: socket.socket) -> None:
        with suppress(OSError):
            while data := source.recv(1 << 16):
                self.calls += data.startswith((b"PATCH /", b"PUT /"))
                sink.sendall(data)
            sink.shutdown(socket.SHUT_WR)


class Top:
    """`trefoil serve`, in front of the pods of a `trefoil demo` that is otherwise idle."""

    def __init__(self, rig: Rig, program: Path, database: str | None) -> None:
        home = rig.directory()
        demo = "demo", "--keep", "--port=0", f"--pods={len(_PODS)}", f"--dir={home}"
        rig.spawn(program, *demo, stdout=subprocess.DEVNULL)
        until("the simulated pods", (home / "clouds.yaml").exists)
        cloud = dict(re.findall(r"(auth_url|password): (\S+)", (home / "clouds.yaml").read_text()))
        with socket.create_server(("127.0.0.1", 0)) as free:
            listen = f"127.0.0.1:{free.getsockname()[1]}"
        settings = {
            "API__LISTEN": listen,
            "DATABASE__URL": database or f"sqlite://{home}/top.db",
            "KEYSTONE__AUTH_URL": cloud["auth_url"],
            "KEYSTONE__USERNAME": "trefoil",
            "KEYSTONE__PASSWORD": cloud["password"],
            "KEYSTONE__PROJECT_NAME": "service",
            "QUOTAS__PORT": "-1",
        }
        environment = {f"TREFOIL_{key}": value for key, value in settings.items()}
        server = rig.spawn(program, "serve", env={**environment, "RUST_LOG": "error"})
        site = Site(cloud["auth_url"], cloud["password"], len(_PODS))
        self._url, self._token = f"http://{listen}", site.log_in("admin").token

        def is_ready() -> bool:
            if server.poll() is not None:
                sys.exit("trefoil has stopped")
            with suppress(urllib.error.URLError), _HTTP.open(f"{self._url}/readyz"):
                return True
            return False

        until("trefoil", is_ready)

    def create(self, path: str, envelope: str, body: object) -> Any:
        """Over a connection of its own, since many threads call."""
        return Client(self._url, self._token)("POST", path, {envelope: body})[envelope]


class Creation(NamedTuple):
    pod: int
    asked: float
    answered: float


def _p99(delays: list[float]) -> float:
    return sorted(delays)[math.ceil(0.99 * len(delays)) - 1]


class Network:
    """One that is stretched over all the pods, each with two gateways."""

    def __init__(self, rig: Rig, top: Top) -> None:
        self._top, self._numbers = top, count(1)
        self._gateways = [Gateway(rig, pod, number) for pod in _PODS for number in (1, 2)]
        self._sent: dict[str, Creation] = {}
        for pod in _PODS:
            place = {"region_name": f"Pod{pod}", "az_name": f"az{pod}"}
            pod_id = top.create("/admin/v1.0/pods", "pod", place)["pod_id"]
            for it in (it for it in self._gateways if it.pod == pod):
                known_by = {"pod_id": pod_id, "url": it.url, "credential": CREDENTIAL}
                known_by |= {"host": it.name, "tunnel_ip": address(it.host.number)}
                top.create("/admin/v1.0/l2_gateways", "l2_gateway", known_by)
        self._id = top.create("/network/v2.0/networks", "network", {})["id"]
        subnet = {"network_id": self._id, "cidr": "10.0.0.0/16", "ip_version": 4}
        top.create("/network/v2.0/subnets", "subnet", subnet)
        for mac in [mac for pod in _PODS for mac in self._add(pod)]:
            self._arrival(mac)

        def have_elected() -> bool:
            for it in self._gateways:
                it.host.wire()
            held = (network for it in self._gateways for network in it.host.held())
            return Counter(network["role"] for network in held)["active"] == len(_PODS)

        until("the elections", have_elected)

    def measure(self, ports: int, clients: int = 1, bulk: int = 1) -> list[str]:
        """Ports that come one at a time go to the pods in turn, and a burst goes to the first."""
        before, calls = len(self._sent), [it.calls for it in self._gateways]
        pods = [_PODS[n % len(_PODS) if clients == 1 else 0] for n in range(ports // bulk)]
        started = time.monotonic()
        with ThreadPoolExecutor(clients) as pool:
            macs = [mac for some in pool.map(lambda it: self._add(it, bulk), pods) for mac in some]
        rate = len(macs) / (time.monotonic() - started)
        arrivals = [(self._arrival(mac), self._sent[mac]) for mac in macs]
        delays = [at - it.asked for at, it in arrivals]
        after_answers = [at - it.answered for at, it in arrivals]
        figures = statistics.median(delays), _p99(delays), _p99(after_answers)
        most = max(it.calls - earlier for it, earlier in zip(self._gateways, calls, strict=True))
        times = (f"{1000 * seconds:.1f} ms" for seconds in figures)
        return [f"{before:,}", f"{rate:.0f}", *times, f"{most:,}"]

    def _add(self, pod: int, ports: int = 1) -> list[str]:
        macs = ["02:be:00:" + next(self._numbers).to_bytes(3, "big").hex(":") for _ in range(ports)]
        bound = {"network_id": self._id, "binding:host_id": f"pod{pod}-host1"}
        bodies, asked = [{**bound, "mac_address": mac} for mac in macs], time.monotonic()
        self._top.create("/network/v2.0/ports", "ports", bodies)
        self._sent.update(dict.fromkeys(macs, Creation(pod, asked, time.monotonic())))
        return macs

    def _arrival(self, mac: str) -> float:
        others = [it.arrivals for it in self._gateways if it.pod != self._sent[mac].pod]
        until(f"{mac} to arrive", lambda: all(mac in arrivals for arrivals in others))
        return max(arrivals[mac] for arrivals in others)


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--database", metavar="URL", help="an empty one [default: SQLite]")
    options = parser.parse_args()
    singles, burst = (6, 20) if options.quick else (300, 1000)
    with Rig(options.binaries / "trefoil-l2gw") as rig:
        network = Network(rig, Top(rig, options.binaries.resolve() / "trefoil", options.database))
        rows = [
            [f"{singles} ports, one at a time", *network.measure(singles)],
            [f"{burst:,} ports from {_CLIENTS} clients", *network.measure(burst, _CLIENTS)],
            [f"{singles} ports, one at a time", *network.measure(singles)],
            [f"{burst:,} ports in one request", *network.measure(burst, bulk=burst)],
        ]
    what = "From the request to the last of four gateways", "Ports before", "A second"
    print_table([*what, "Median", "p99", "p99 from the answer", "Calls to one gateway"], rows)


if __name__ == "__main__":
    main()
