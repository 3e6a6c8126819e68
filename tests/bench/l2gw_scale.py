#!/usr/bin/env python3
"""Measures real gateway agents with many networks. Needs root."""

import json
import socket
import statistics
import sys
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from l2gw_rig import Host, Rig, address, arguments, inside, link, print_table, remote, run, until

Rows = Iterator[tuple[str, str]]
_PEER = 99
# Set aside for experiments.
_ETHER_TYPE = 0x88B5


def scale(rig: Rig, networks: int, macs: int, changes: int) -> Rows:
    many, small, wide = (Host(rig, number) for number in (1, 2, 3))
    for what in "First build", "Full resync":
        before = many.processor_seconds()
        elapsed = many.sync(networks, range(macs), _PEER)
        yield what, f"{elapsed:.2f} s ({many.processor_seconds() - before:.2f} s on a processor)"
    peak = many.peak_mib()
    many.stop()
    many.start()
    started = time.monotonic()
    until("the check", lambda: _has_checked(many, networks))
    yield "Check of every network after a restart", f"{time.monotonic() - started:.2f} s"
    yield "Peak resident memory", f"{max(peak, many.peak_mib()):.0f} MiB"

    small.sync(1, range(10), _PEER)
    wide.sync(1, range(networks * macs), _PEER)
    # The kernel finds the last network last.
    sizes = {
        "at an agent with 10 MACs": (small, 1),
        f"in the last of {networks:,} networks": (many, networks),
        f"in one network of {networks * macs:,} MACs": (wide, 1),
    }
    # In turns, so that whatever else the machine does disturbs all alike.
    turns = [[_change_one_port(*place) for place in sizes.values()] for _ in range(changes)]
    medians = [statistics.median(times) for times in zip(*turns, strict=True)]
    for (size, (host, vni)), median in zip(sizes.items(), medians, strict=True):
        yield f"One changed port {size}", f"{median:.2f} ms ({median / medians[0]:.2f} times)"
        if pending := json.loads(host.call("GET", vni))["pending"]:
            sys.exit(f"the changes left {pending}")
    yield "Peak resident memory with that one network", f"{wide.peak_mib():.0f} MiB"


def _has_checked(host: Host, vni: int) -> bool:
    """An agent checks its networks in order, and amends none that it has not checked."""
    repeat = {"after": host.generation - 1, "generation": host.generation}
    return not host.call("PATCH", vni, json.dumps(repeat).encode(), tolerated=409)


def _change_one_port(host: Host, vni: int) -> float:
    """In milliseconds."""
    after, host.generation = host.generation, host.generation + 1
    new, old = (remote(0xF00000 + number, _PEER) for number in (after + 1, after))
    change = {"after": after, "generation": after + 1, "set": [new], "remove": [old["mac"]]}
    started = time.perf_counter()
    host.call("PATCH", vni, json.dumps(change).encode())
    return (time.perf_counter() - started) * 1000


class _Probe:
    """Finds the networks that carry a frame from one host's pod to a remote MAC in the other's."""

    def __init__(self, sender: Host, receiver: Host, networks: int, port: int) -> None:
        with inside(sender.name):
            self._out = socket.socket(socket.AF_PACKET, socket.SOCK_RAW)
        with inside(receiver.name):
            self._in = socket.socket(socket.AF_PACKET, socket.SOCK_RAW, socket.htons(_ETHER_TYPE))
        self._in.setblocking(False)
        addresses = f"{remote(port, _PEER)['mac']}:02:00:00:00:00:{sender.number:02x}"
        self._frame = bytes.fromhex(addresses.replace(":", "")) + _ETHER_TYPE.to_bytes(2, "big")
        self._waiting = [f"tfo{vni}" for vni in range(1, networks + 1)]

    def all_pass(self) -> bool:
        """Stops at the first that does not, so that asking costs the agents little time."""
        while self._waiting:
            self._out.sendto(self._frame.ljust(60, b"\0"), (self._waiting[-1], 0))
            arrived = set()
            with suppress(BlockingIOError):
                while True:
                    arrived.add(self._in.recvfrom(100)[1][0])
            if self._waiting[-1] not in arrived:
                return False
            self._waiting.pop()
        return True


def _frames_to_pod(host: Host) -> dict[str, int]:
    lines = map(str.split, Path(f"/proc/{host.agent.pid}/net/dev").read_text().splitlines())
    return {fields[0]: int(fields[2]) for fields in lines if fields[0].startswith("tfo")}


def takeover(rig: Rig, networks: int, macs: int) -> Rows:
    active, standby, far = (Host(rig, number) for number in (1, 2, 3))
    link([active, standby, far], encrypted=True)
    members = [address(1), address(2)]
    far.sync(networks, range(macs), 1, standbys={members[0]: members[1:]})
    for member in active, standby:
        member.sync(networks, range(macs, 2 * macs), 3, members=members)

    def roles() -> list[set[str]]:
        return [{network["role"] for network in host.held()} for host in (active, standby)]

    until("the roles", lambda: roles() == [{"active"}, {"standby"}])
    # Until the first claims' announcements have ended.
    time.sleep(4)
    probes = _Probe(standby, far, networks, 2 * macs - 1), _Probe(far, standby, networks, macs - 1)
    if any(probe.all_pass() for probe in probes):
        sys.exit("the standby forwards")
    before, used = _frames_to_pod(standby), [it.processor_seconds() for it in (standby, far)]

    def has_announced() -> bool:
        return all(now - before[name] > macs for name, now in _frames_to_pod(standby).items())

    started = time.monotonic()
    run(f"ip -n wan link set {active.name} nomaster")
    active.agent.kill()
    until("frames to pass", lambda: all(probe.all_pass() for probe in probes), 0.01)
    yield "From the loss until frames pass in every network", f"{time.monotonic() - started:.2f} s"
    until("the announcements", has_announced, 0.02)
    yield "Until every remote MAC has been announced too", f"{time.monotonic() - started:.2f} s"
    for name, host, earlier in zip(("standby", "peer"), (standby, far), used, strict=True):
        yield f"Processor time of the {name}", f"{host.processor_seconds() - earlier:.2f} s"

    for host, peer in (standby, address(3)), (far, members[1]):
        for vni in range(1, networks + 1):
            seen = json.loads(host.call("GET", vni))
            if (seen["role"], seen["peers"], seen["pending"]) != ("active", [peer], []):
                sys.exit(f"network {vni} has not turned at {host.name}: {seen['pending']}")


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("program", type=Path, nargs="?", help="in place of --binaries")
    parser.add_argument("--networks", type=int, default=1000)
    parser.add_argument("--macs", type=int, default=100, help="in each network")
    parser.add_argument("--takeover", action="store_true", help="measure a failover instead")
    options = parser.parse_args()
    networks, macs, changes = (5, 10, 5) if options.quick else (options.networks, options.macs, 300)
    with Rig(options.program or options.binaries / "trefoil-l2gw") as rig:
        rows = list(
            takeover(rig, networks, macs)
            if options.takeover
            else scale(rig, networks, macs, changes)
        )
    print_table([f"{networks:,} networks of {macs:,} remote MACs", "Measured"], rows)


if __name__ == "__main__":
    main()
