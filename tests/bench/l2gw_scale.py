#!/usr/bin/env python3
"""Measures real gateway agents at scale, in namespaces that end with this process. Needs root.

Each agent has a real kernel and ovsdb-server. No ovs-vswitchd runs: its cost is the pod's own.
"""

import argparse
import http.client
import json
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

_CREDENTIAL = "benchmark"
_CHANGES = 300


def _run(*argv: str | Path) -> str:
    return subprocess.run(argv, check=True, stdout=subprocess.PIPE, text=True).stdout


def _address(host: int) -> str:
    return f"192.0.2.{host}"


def _until(holds: Callable[[], object]) -> None:
    deadline = time.monotonic() + 600
    while time.monotonic() < deadline:
        with suppress(ConnectionError):
            if holds():
                return
        time.sleep(0.05)
    sys.exit("gave up waiting")


def _remote(number: int, peer: int) -> dict[str, object]:
    """With an IPv4 and an IPv6 address."""
    a, b, c = (number + 1).to_bytes(3, "big")
    ips = [f"10.{a}.{b}.{c}", f"fd00::{a:x}:{b:x}:{c:x}"]
    return {"mac": f"fa:16:3e:{a:02x}:{b:02x}:{c:02x}", "ips": ips, "peer": _address(peer)}


class Host:
    def __init__(self, cleanup: ExitStack, program: Path, number: int) -> None:
        self.number, self.name, self._program = number, f"host{number}", program
        self._home = Path(cleanup.enter_context(tempfile.TemporaryDirectory(dir="/var/tmp")))
        self._cleanup, self._generation, self.last_vni = cleanup, 0, 0
        self._api = http.client.HTTPConnection(_address(number), 9797, timeout=600)
        _run("ip", "netns", "add", self.name)
        _run(*f"ip link add {self.name} up master wan type veth peer wan netns {self.name}".split())
        _run(*f"ip -n {self.name} address add {_address(number)}/24 dev wan".split())
        _run(*f"ip -n {self.name} link set wan up".split())
        (self._home / "credential").write_text(_CREDENTIAL)
        _run("ovsdb-tool", "create", self._home / "db", "/usr/share/openvswitch/vswitch.ovsschema")
        self._ovsdb = self._spawn("ovsdb-server", "db", "--remote=punix:db.sock")
        vsctl = "ovs-vsctl", f"--db=unix:{self._home}/db.sock", "--no-wait"
        _until((self._home / "db.sock").exists)
        _run(*vsctl, "--retry", "init", "--", "add-br", "br-int")
        self.start()

    def start(self) -> None:
        options = "--state-dir=state", "--credential-file=credential", "--ovsdb=unix:db.sock"
        self._agent = self._spawn(self._program, f"--listen={_address(self.number)}:9797", *options)
        _until(lambda: self.held() is not None)

    def stop(self) -> None:
        self._api.close()
        self._agent.terminate()
        self._agent.wait()

    def call(
        self, method: str, vni: int | None, body: bytes | None = None, tolerated: int = 0
    ) -> bytes:
        path = "/v1/networks" + (f"/{uuid.UUID(int=vni)}" if vni else "")
        try:
            self._api.request(method, path, body, {"Authorization": f"Bearer {_CREDENTIAL}"})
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

    def roles(self) -> set[str]:
        return {network["role"] for network in self.held()}

    def sync(self, what: str, networks: int, macs: int, peer: int, **more: object) -> None:
        """Sends every network whole, with a new generation."""
        self._generation, self.last_vni = self._generation + 1, networks
        shared = {
            "generation": self._generation,
            "mtu": 1442,
            "tunnel_ip": _address(self.number),
            "peers": [_address(peer)],
            "population": True,
            "remote_macs": [_remote(number, peer) for number in range(macs)],
            **more,
        }
        bodies = {
            vni: json.dumps({**shared, "vni": vni, "port_id": str(uuid.UUID(int=vni))}).encode()
            for vni in range(1, networks + 1)
        }
        with self.timed(what):
            answers = [self.call("PUT", vni, body) for vni, body in bodies.items()]
        if any(len(json.loads(answer)["remote_macs"]) != macs for answer in answers):
            sys.exit(f"{self.name} does not hold what it was sent")

    def change_one_port(self, peer: int) -> float:
        """Replaces a port of the last network, which the kernel finds last. In milliseconds."""
        after, self._generation = self._generation, self._generation + 1
        new, old = (_remote(0xF00000 + number, peer) for number in (after + 1, after))
        change = {"after": after, "generation": after + 1, "set": [new], "remove": [old["mac"]]}
        started = time.perf_counter()
        self.call("PATCH", self.last_vni, json.dumps(change).encode())
        return (time.perf_counter() - started) * 1000

    def has_checked(self, vni: int) -> bool:
        """An agent checks its networks in order, and amends none that it has not checked."""
        repeat = {"after": self._generation - 1, "generation": self._generation}
        return not self.call("PATCH", vni, json.dumps(repeat).encode(), tolerated=409)

    @contextmanager
    def timed(self, what: str) -> Iterator[None]:
        """Processor time is what the clock would show on an idle machine, but for the disk."""
        started, before = time.monotonic(), self._processor_seconds()
        yield
        elapsed, after = time.monotonic() - started, self._processor_seconds()
        used = ", ".join(f"{who} {after[who] - before[who]:.2f}" for who in after)
        print(f"{what}: {elapsed:.2f} s (processor: {used})", flush=True)

    def _processor_seconds(self) -> dict[str, float]:
        def times(child: subprocess.Popen[bytes]) -> list[float]:
            fields = Path(f"/proc/{child.pid}/stat").read_text().split()
            return [int(ticks) / os.sysconf("SC_CLK_TCK") for ticks in fields[13:15]]

        user, kernel = times(self._agent)
        return {"agent": user, "kernel": kernel, "ovsdb-server": sum(times(self._ovsdb))}

    def peak_mib(self) -> float:
        status = Path(f"/proc/{self._agent.pid}/status").read_text()
        return int(re.findall(r"VmHWM:\s*(\d+)", status)[0]) / 1024

    def _spawn(self, *argv: str | Path) -> subprocess.Popen[bytes]:
        environment = {**os.environ, "OVS_RUNDIR": str(self._home), "RUST_LOG": "error"}
        argv = "nsenter", f"--net=/run/netns/{self.name}", *argv
        quiet = subprocess.DEVNULL if "ovsdb-server" in argv else None
        child = subprocess.Popen(argv, cwd=self._home, env=environment, stderr=quiet)
        self._cleanup.callback(child.wait)
        self._cleanup.callback(child.kill)
        return child


def scale(host: Callable[[int], Host], networks: int, macs: int) -> None:
    many, small, wide, peer = host(1), host(2), host(3), 99
    many.sync(f"first build of {networks} networks with {macs} MACs each", networks, macs, peer)
    many.sync("full resync", networks, macs, peer)
    peak = many.peak_mib()
    many.stop()
    many.start()
    with many.timed("check of every network after a restart"):
        _until(lambda: many.has_checked(networks))
    print(f"peak memory: {max(peak, many.peak_mib()):.0f} MiB")
    small.sync("first build of one network with 10 MACs", 1, 10, peer)
    for what in "first build", "full resync":
        wide.sync(f"{what} of one network with {networks * macs} MACs", 1, networks * macs, peer)
    print(f"peak memory with that network: {wide.peak_mib():.0f} MiB")

    sizes = {"10 MACs": small, f"{networks} networks": many, "the one large network": wide}
    # In turns, so that whatever else the machine does disturbs all alike.
    turns = [[it.change_one_port(peer) for it in sizes.values()] for _ in range(_CHANGES)]
    for (size, it), times in zip(sizes.items(), zip(*turns, strict=True), strict=True):
        print(f"one changed port at {size}: median {statistics.median(times):.2f} ms")
        if pending := json.loads(it.call("GET", it.last_vni))["pending"]:
            sys.exit(f"the changes left {pending}")


def takeover(host: Callable[[int], Host], networks: int, macs: int) -> None:
    active, standby, far = host(1), host(2), host(3)
    members = [_address(1), _address(2)]
    far.sync("build at the peer", networks, macs, 1, standbys={members[0]: members[1:]})
    for member in active, standby:
        member.sync(f"build at {member.name}", networks, macs, 3, members=members)
    _until(lambda: (active.roles(), standby.roles()) == ({"active"}, {"standby"}))

    def has_turned(it: Host, vni: int) -> bool:
        seen = json.loads(it.call("GET", vni))
        return bool(
            seen["role"] == "active" and members[0] not in seen["peers"] and not seen["pending"]
        )

    # The agents turn their networks in the order of the VNIs.
    with standby.timed(
        f"takeover of {networks} networks, from the cut until the last is in the kernel"
    ):
        _run("ip", "link", "set", active.name, "nomaster")
        _until(lambda: has_turned(standby, networks) and has_turned(far, networks))
    if not all(has_turned(it, vni) for it in (standby, far) for vni in range(1, networks + 1)):
        sys.exit("some network has not turned")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", type=Path, help="the trefoil-l2gw to measure")
    parser.add_argument("--networks", type=int, default=1000)
    parser.add_argument("--macs", type=int, default=100, help="in each network")
    parser.add_argument("--takeover", action="store_true", help="measure a failover instead")
    options = parser.parse_args()
    if os.getpid() != 1:
        unshare = "unshare", "--net", "--pid", "--mount-proc", "--kill-child"
        os.execvp("unshare", [*unshare, sys.executable, *sys.argv])
    _run("mount", "--mkdir", "-t", "tmpfs", "tmpfs", "/run/netns")
    _run("ip", "link", "add", "wan", "up", "address", "02:00:00:00:00:fe", "type", "bridge")
    _run("ip", "address", "add", f"{_address(254)}/24", "dev", "wan")
    with ExitStack() as cleanup:
        program, measure = options.program.resolve(), takeover if options.takeover else scale
        measure(lambda number: Host(cleanup, program, number), options.networks, options.macs)
    print(f"load average: {os.getloadavg()[0]:.1f}")


if __name__ == "__main__":
    main()
