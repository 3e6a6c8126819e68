#!/usr/bin/env python3
"""Compares TCP through two agents' devices with the same devices set up by hand. Needs root.

The devices by hand have the same tables and offloads, and no packet filter at all. A kernel bridge
stands in for Open vSwitch on both paths, since the userspace datapath would hide any difference.
"""

import json
import shutil
import statistics
import subprocess
import sys

from l2gw_rig import MTU, Host, Rig, address, arguments, inside, print_table, remote, run, until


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
    if not shutil.which("iperf3"):
        sys.exit("this benchmark needs iperf3")
    rounds, size = (2, "10M") if options.quick else (40, "200M")
    with Rig(options.binaries / "trefoil-l2gw") as rig:
        agents = [Host(rig, 1), Host(rig, 2)]
        for host, far in zip(agents, (1, 0), strict=True):
            # With a standby, which need not exist, a frame meets every rule that there is.
            members = [address(host.number), address(host.number + 100)]
            host.sync(1, range(far, far + 1), agents[far].number, members=members)
        until("the claims", lambda: all(host.held()[0]["role"] == "active" for host in agents))
        paths = [host.name for host in agents], [_by_hand(rig, 3, 1, 4), _by_hand(rig, 4, 0, 3)]
        senders = [_path(rig, hosts) for hosts in paths]

        rows = [_compare("TCP", senders, rounds, size)]
        for guest in senders:
            run(f"ip netns exec {guest} ethtool -K eth0 tx off")
        rows.append(_compare("TCP, with no offloads in the guest", senders, rounds, size))
    heads = "Throughput", "Two agents", "By hand", f"Median ratio of {rounds} rounds", "Quartiles"
    print_table(heads, rows)


if __name__ == "__main__":
    main()
