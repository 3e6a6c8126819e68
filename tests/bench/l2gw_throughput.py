#!/usr/bin/env python3
"""Measures TCP through two agents' devices, encrypted and clear. Needs root.

The encrypted path is set beside the same gateways over wireguard-go, and the clear one beside the
same devices set up by hand, which have no packet filter at all. A kernel bridge stands in for Open
vSwitch on every path, since the userspace datapath would hide any difference.
"""

import json
import shutil
import statistics
import subprocess
import sys
from pathlib import Path

from l2gw_rig import (
    MTU,
    Host,
    Rig,
    address,
    arguments,
    inside,
    link,
    print_table,
    remote,
    run,
    until,
)

_WIREGUARD_GO = "wireguard-go"


def _agents(rig: Rig, first: int, encrypted: bool) -> list[Host]:
    agents = [Host(rig, first), Host(rig, first + 1)]
    link(agents, encrypted)
    for host, far in zip(agents, (1, 0), strict=True):
        # With a standby, which need not exist, a frame meets every rule that there is.
        members = [address(host.number), address(host.number + 100)]
        host.sync(1, range(far, far + 1), agents[far].number, members=members)
    until("the claims", lambda: all(host.held()[0]["role"] == "active" for host in agents))
    return agents


def _put_over_wireguard_go(rig: Rig, agents: list[Host]) -> None:
    """The tunnel addresses stay, and the hosts get other ones for WireGuard."""
    run("mount --mkdir -t tmpfs tmpfs /run/wireguard")
    keys = rig.directory()
    for host in agents:
        (keys / host.name).write_text(run("wg genkey"))
        with inside(host.name):
            quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
            rig.spawn(_WIREGUARD_GO, "--foreground", f"wg{host.number}", **quiet)
        until("wireguard-go", Path(f"/run/wireguard/wg{host.number}.sock").exists)
        run(f"wg set wg{host.number} listen-port 51820 private-key {keys / host.name}")
    for host, peer in zip(agents, agents[::-1], strict=True):
        device, key = f"wg{host.number}", run(f"wg show wg{peer.number} public-key").strip()
        endpoint = f"198.51.100.{peer.number}:51820"
        for line in [
            f"ip -n {host.name} address add 198.51.100.{host.number}/24 dev wan",
            f"wg set {device} peer {key} endpoint {endpoint} allowed-ips {address(peer.number)}",
            f"ip -n {host.name} link set {device} mtu 1440 up",
            f"ip -n {host.name} route add {address(peer.number)} dev {device} src "
            + address(host.number),
        ]:
            run(line)


def _by_hand(rig: Rig, number: int, far_port: int, peer: int) -> str:
    host, private, port = rig.machine(number), f"private{number}", remote(far_port, peer)
    tunnel = f"vxlan id 1 local {address(number)} dstport 4790"
    for line in [
        f"ip netns add {private}",
        f"ip -n {host} link add tfo1 mtu {MTU} up type veth peer tfi1 mtu {MTU} netns {private}",
        f"ip -n {host} link add tfx1 netns {private} mtu {MTU} type {tunnel}",
        f"ip -n {private} link add tfb1 up type bridge mcast_snooping 0",
        f"ip netns exec {private} ethtool -K tfi1 tx off",
        f"ip -n {private} link set tfi1 master tfb1 up",
        f"ip -n {private} link set tfx1 master tfb1 up",
        f"bridge -n {private} link set dev tfx1 neigh_suppress on",
        f"bridge -n {private} fdb append 00:00:00:00:00:00 dev tfx1 dst {address(peer)}",
        f"bridge -n {private} fdb replace {port['mac']} dev tfx1 dst {address(peer)}",
        f"bridge -n {private} fdb replace {port['mac']} dev tfx1 master static sticky",
        f"ip -n {private} neighbour replace {port['ips'][0]} lladdr {port['mac']} dev tfb1",
    ]:
        run(line)
    return host


def _plug_guest(host: str, port: int) -> str:
    guest, own = f"{host}-guest", remote(port, 0)
    for line in [
        f"ip netns add {guest}",
        f"ip -n {host} link add br-int up type bridge mcast_snooping 0",
        f"ip -n {host} link set tfo1 master br-int",
        f"ip -n {host} link add tap mtu {MTU} up master br-int type veth peer eth0 netns {guest}",
        f"ip -n {guest} link set eth0 mtu {MTU} address {own['mac']} up",
        f"ip -n {guest} address add {own['ips'][0]}/24 dev eth0",
    ]:
        run(line)
    return guest


def _path(rig: Rig, hosts: list[str]) -> str:
    """Returns the guest that sends, once the other listens."""
    sender, receiver = (_plug_guest(host, port) for port, host in enumerate(hosts))
    with inside(receiver):
        rig.spawn("iperf3", "--server", stdout=subprocess.DEVNULL)
    until("iperf3", lambda: run(f"ss -N {receiver} -Hltn"))
    return sender


def _gigabits(guest: str, size: str) -> float:
    # On one core, so that the whole path's work counts and the scheduler adds no noise.
    client = f"iperf3 --json --affinity 0,0 --bytes {size} --client {remote(1, 0)['ips'][0]}"
    report = json.loads(run(f"ip netns exec {guest} {client}"))
    return float(report["end"]["sum_received"]["bits_per_second"]) / 1e9


def _compare(what: str, senders: list[str], rounds: int, size: str) -> list[str]:
    pairs = []
    for number in range(rounds):
        rates = {guest: _gigabits(guest, size) for guest in senders[:: -1 if number % 2 else 1]}
        pairs.append([rates[guest] for guest in senders])
    low, ratio, high = statistics.quantiles(ours / plain for ours, plain in pairs)
    medians = [f"{statistics.median(rates):.2f} Gbit/s" for rates in zip(*pairs, strict=True)]
    return [what, *medians, f"{ratio:.3f}", f"{low:.3f} to {high:.3f}"]


def main() -> None:
    options = arguments(__doc__).parse_args()
    for program in "iperf3", "wg", _WIREGUARD_GO:
        if not shutil.which(program):
            sys.exit(f"this benchmark needs {program}")
    rounds, size = (2, "10M") if options.quick else (40, "200M")
    with Rig(options.binaries / "trefoil-l2gw") as rig:
        pairs = [_agents(rig, first, encrypted=first == 1) for first in (1, 3, 5)]
        _put_over_wireguard_go(rig, pairs[1])
        encrypted, over_go, clear = (_path(rig, [host.name for host in it]) for it in pairs)
        by_hand = _path(rig, [_by_hand(rig, 7, 1, 8), _by_hand(rig, 8, 0, 7)])

        ours = f"Encrypted ({pairs[0][0].links()['implementation']})"
        rows = [
            _compare(f"{ours}, and over wireguard-go", [encrypted, over_go], rounds, size),
            _compare(f"{ours}, and clear", [encrypted, clear], rounds, size),
            _compare("Clear, and by hand", [clear, by_hand], rounds, size),
        ]
        for guest in clear, by_hand:
            run(f"ip netns exec {guest} ethtool -K eth0 tx off")
        rows.append(_compare("The same, without offloads", [clear, by_hand], rounds, size))
    print_table(["TCP", "First", "Second", f"Median ratio of {rounds} rounds", "Quartiles"], rows)


if __name__ == "__main__":
    main()
