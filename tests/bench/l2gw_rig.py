"""What the gateway benchmarks share: real agents, in namespaces that end with the process.

Each agent has a real kernel and ovsdb-server. No ovs-vswitchd runs: its cost is the pod's own.
"""

import argparse
import ctypes
import http.client
import json
import os
import re
import subprocess
import sys
import tempfile
import time
import uuid
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

from speed.load import seconds_of

API = "127.0.0.1", 9797
CREDENTIAL = "benchmark"
MTU = 1390
_CLONE_NEWNET = 0x40000000


def arguments(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    release = Path(__file__).resolve().parents[2] / "target/release"
    parser.add_argument("--binaries", type=Path, default=release, metavar="DIR")
    parser.add_argument("--quick", action="store_true", help="only show that the benchmark runs")
    return parser


def run(line: str) -> str:
    return subprocess.run(line.split(), check=True, stdout=subprocess.PIPE, text=True).stdout


def address(host: int) -> str:
    return f"192.0.2.{host}"


def until(what: str, holds: Callable[[], object], pause: float = 0.05) -> None:
    deadline = time.monotonic() + 180
    while time.monotonic() < deadline:
        with suppress(ConnectionError):
            if holds():
                return
        time.sleep(pause)
    sys.exit(f"gave up waiting for {what}")


def print_table(heads: Iterable[str], rows: Iterable[Iterable[str]]) -> None:
    heads = list(heads)
    print("| " + " | ".join(heads) + " |\n" + "|---" * len(heads) + "|")
    for row in rows:
        print("| " + " | ".join(row) + " |")
    print(f"\nLoad average: {os.getloadavg()[0]:.1f}")


def remote(number: int, peer: int) -> dict[str, Any]:
    """A port with an IPv4 and an IPv6 address."""
    a, b, c = (number + 1).to_bytes(3, "big")
    ips = [f"10.{a}.{b}.{c}", f"fd00::{a:x}:{b:x}:{c:x}"]
    return {"mac": f"fa:16:3e:{a:02x}:{b:02x}:{c:02x}", "ips": ips, "peer": address(peer)}


@contextmanager
def inside(namespace: str) -> Iterator[None]:
    """Sockets and processes that the thread makes meanwhile stay there."""

    def enter(descriptor: int) -> None:
        if ctypes.CDLL(None, use_errno=True).setns(descriptor, _CLONE_NEWNET):
            raise OSError(ctypes.get_errno(), f"cannot enter or leave {namespace}")

    with (
        Path("/proc/thread-self/ns/net").open() as home,
        Path("/run/netns", namespace).open() as to,
    ):
        enter(to.fileno())
        try:
            yield
        finally:
            enter(home.fileno())


class Rig(ExitStack):
    """A WAN, in namespace `wan`. The process stays in its own network namespace."""

    def __init__(self, agent: Path) -> None:
        super().__init__()
        if os.geteuid() != 0:
            sys.exit("this benchmark needs root")
        if not agent.is_file():
            sys.exit(f"{agent} is missing: build it, or name another directory with --binaries")
        if os.getpid() != 1:
            unshare = "unshare", "--pid", "--mount-proc", "--kill-child"
            os.execvp("unshare", [*unshare, sys.executable, *sys.argv])
        self.agent = agent.resolve()
        run("mount --mkdir -t tmpfs tmpfs /run/netns")
        run("ip netns add wan")
        run("ip -n wan link add wan up address 02:00:00:00:00:fe type bridge")
        run(f"ip -n wan address add {address(254)}/24 dev wan")

    def directory(self) -> Path:
        """On a disk, since agents and trefoil sync what they write."""
        return Path(self.enter_context(tempfile.TemporaryDirectory(dir="/var/tmp")))

    def spawn(self, *argv: str | Path, **options: Any) -> subprocess.Popen[bytes]:
        child = subprocess.Popen(argv, **options)
        self.callback(child.wait)
        self.callback(child.kill)
        return child

    def machine(self, number: int) -> str:
        """A namespace on the WAN."""
        name = f"host{number}"
        run(f"ip netns add {name}")
        run(f"ip -n wan link add {name} up master wan type veth peer wan netns {name}")
        run(f"ip -n {name} address add {address(number)}/24 dev wan")
        for device in "wan", "lo":
            run(f"ip -n {name} link set {device} up")
        return name


class Host:
    """A machine with an agent, whose API is on the machine's own loopback."""

    def __init__(self, rig: Rig, number: int) -> None:
        self.number, self.name, self._rig = number, rig.machine(number), rig
        self.private = f"private{number}"
        self._home = rig.directory()
        self.generation = 0
        self._api = http.client.HTTPConnection(*API, timeout=600)
        (self._home / "credential").write_text(CREDENTIAL)
        run(f"ovsdb-tool create {self._home}/db /usr/share/openvswitch/vswitch.ovsschema")
        self._ovsdb = self._spawn("ovsdb-server", "db", "--remote=punix:db.sock", "-vconsole:off")
        until("ovsdb-server", (self._home / "db.sock").exists)
        run(f"ovs-vsctl --db=unix:{self._home}/db.sock --no-wait --retry init -- add-br br-int")
        self.start()

    def start(self) -> None:
        options = "--state-dir=state", "--credential-file=credential", "--ovsdb=unix:db.sock"
        place = f"--listen={API[0]}:{API[1]}", f"--namespace={self.private}"
        self.agent = self._spawn(self._rig.agent, *place, *options)
        until("the agent", lambda: self.held() is not None)

    def stop(self) -> None:
        self._api.close()
        self.agent.terminate()
        self.agent.wait()

    def call(
        self, method: str, vni: int | None, body: bytes | None = None, tolerated: int = 0
    ) -> bytes:
        path = "/v1/networks" + (f"/{uuid.UUID(int=vni)}" if vni else "")
        return self._request(method, path, body, tolerated)

    def links(self) -> Any:
        return json.loads(self._request("GET", "/v1/links"))

    def set_links(self, peers: dict[str, object]) -> None:
        wanted = {"generation": 1, "tunnel_ip": address(self.number), "peers": peers}
        self._request("PUT", "/v1/links", json.dumps(wanted).encode())

    def _request(
        self, method: str, path: str, body: bytes | None = None, tolerated: int = 0
    ) -> bytes:
        try:
            if not self._api.sock:
                with inside(self.name):
                    self._api.connect()
            self._api.request(method, path, body, {"Authorization": f"Bearer {CREDENTIAL}"})
            response = self._api.getresponse()
        except ConnectionError:
            self._api.close()
            raise
        answer = response.read()
        if response.status >= 300 and response.status != tolerated:
            sys.exit(f"{self.name}: {method} {path}: {answer.decode()}")
        return answer

    def held(self) -> list[dict[str, Any]]:
        return list(json.loads(self.call("GET", None)))

    def sync(self, networks: int, macs: range, peer: int, **more: object) -> float:
        """Sends every network whole, with a new generation. Returns the seconds that took."""
        self.generation += 1
        shared = {
            "generation": self.generation,
            "mtu": MTU,
            "tunnel_ip": address(self.number),
            "peers": [address(peer)],
            "population": True,
            "remote_macs": [remote(number, peer) for number in macs],
            **more,
        }
        bodies = {
            vni: json.dumps({**shared, "vni": vni, "port_id": str(uuid.UUID(int=vni))}).encode()
            for vni in range(1, networks + 1)
        }
        started = time.monotonic()
        answers = [self.call("PUT", vni, body) for vni, body in bodies.items()]
        elapsed = time.monotonic() - started
        if any(len(json.loads(answer)["remote_macs"]) != len(macs) for answer in answers):
            sys.exit(f"{self.name} does not hold what it was sent")
        self.wire()
        return elapsed

    def wire(self) -> None:
        """Tags the agent's new ports, as the pod would."""
        nothing: list[object] = ["set", []]
        row = {"tag": 1, "vlan_mode": nothing, "trunks": nothing}
        update = {"op": "update", "table": "Port", "where": [["tag", "==", 4095]], "row": row}
        request = json.dumps(["Open_vSwitch", update], separators=(",", ":"))
        run(f"ovsdb-client transact unix:{self._home}/db.sock {request}")

    def processor_seconds(self) -> float:
        """Of the agent and its ovsdb-server, with the kernel's work for them."""
        return seconds_of(self.agent.pid) + seconds_of(self._ovsdb.pid)

    def peak_mib(self) -> float:
        status = Path(f"/proc/{self.agent.pid}/status").read_text()
        return int(re.findall(r"VmHWM:\s*(\d+)", status)[0]) / 1024

    def _spawn(self, *argv: str | Path) -> subprocess.Popen[bytes]:
        environment = {**os.environ, "OVS_RUNDIR": str(self._home), "RUST_LOG": "error"}
        with inside(self.name):
            return self._rig.spawn(*argv, cwd=self._home, env=environment)


def link(hosts: list[Host], encrypted: bool) -> None:
    """Tells each of its links to the others, as trefoil would."""

    def towards(peer: Host) -> object:
        if not encrypted:
            return "clear"
        own = peer.links()
        endpoint = f"{address(peer.number)}:{own['port']}"
        return {"encrypted": {"public_key": own["public_key"], "endpoint": endpoint}}

    for host in hosts:
        host.set_links({address(it.number): towards(it) for it in hosts if it is not host})
