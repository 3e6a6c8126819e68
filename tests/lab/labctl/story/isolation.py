"""What the gateways keep apart: tenants, pods' own services, strangers and storms."""

import secrets
import struct
import time
from contextlib import ExitStack

from .. import resources
from ..federation.services import Agent
from ..namespace import Namespace
from ..progress import each, say
from .expect import eventually, expect, expect_equal
from .gateway import Gateway, observed
from .guest import Guest
from .stage import Stage
from .tenant import Tenant

_BROADCAST_LIMIT = 1000
_SEND_FRAME = """
import socket, sys, time
out = socket.socket(socket.AF_PACKET, socket.SOCK_RAW)
for number in range(int(sys.argv[2])):
    out.sendto(bytes.fromhex(sys.argv[1]), ("eth0", 0))
    time.sleep(0.01 if number % 40 == 39 else 0)
"""
_SEND_VXLAN = """
import socket, sys
out = socket.socket(type=socket.SOCK_DGRAM)
out.bind((sys.argv[2], 0))
out.sendto(bytes.fromhex(sys.argv[1]), (sys.argv[3], 4790))
"""


def twin_tenants(stage: Stage) -> None:
    """Two tenants with the same addresses and MACs hear nothing of each other.

    The same CIDR, addresses and MACs, but with the pods swapped.
    """
    macs = [f"fa:16:3e:77:{secrets.token_hex(1)}:0{number}" for number in (1, 2)]

    def pair(tenant: Tenant, zones: list[str]) -> list[Guest]:
        network, groups = tenant.network(), [tenant.ping_group()["id"]]
        ports = [
            tenant.port(
                network, mac_address=mac, fixed_ips=[{"ip_address": ip}], security_groups=groups
            )
            for mac, ip in zip(macs, ["10.77.0.101", "10.77.0.102"], strict=True)
        ]
        return each(lambda place: tenant.guest(*place), zip(zones, ports, strict=True))

    setups = [(stage.demo, ["az1", "az2"]), (stage.tenant("demo"), ["az2", "az1"])]
    pairs = each(lambda setup: pair(*setup), setups)
    for first, second in pairs:
        first.reaches(second)
    for (first, second), twins in pairs, pairs[::-1]:
        with ExitStack() as listening:
            heard = [
                listening.enter_context(guest.capture("eth0", "in", "icmp[icmptype] = icmp-echo"))
                for guest in (second, *twins)
            ]
            first.run("ping", "-c3", "-i0.2", second.address())
            first.ping("255.255.255.255", "-b", "-Ieth0", "-c2", "-i0.2", "-W0.1")
        expect_equal(
            "the pings heard by the tenant and its twins", [it.packets for it in heard], [5, 0, 0]
        )


def gateway_border(stage: Stage) -> None:
    """DHCP, router advertisements, strangers' VXLAN and storms stop at the gateways.

    Tenants do not reach the gateway's host, and the agent's API needs TLS.
    """
    network = stage.demo.network()
    near, far = stage.demo.pingable_guests(network, "az1", "az2")
    # Without port security, only the gateways stand in the way.
    for guest in near, far:
        unguarded = {"port_security_enabled": False, "security_groups": []}
        resources.update(stage.demo.cloud.neutron, "port", guest.port_id, **unguarded)
    (sending, standby), (receiving, _) = (Gateway(pod).settled(network) for pod in ("pod1", "pod2"))
    vni, mac = observed(sending, network)["vni"], bytes.fromhex("020000000077")
    plain = _udp(mac, 9, 9)

    def crossing(sender: Namespace, script: str, *arguments: str) -> int:
        with far.capture("eth0", "in", f"ether src {mac.hex(':')}") as capture:
            sender.run("python3", "-Sc", script, *arguments)
        return capture.packets

    def counted(agent: Agent, name: str) -> int:
        return int(observed(agent, network)["counters"][name])

    eventually("the frames that cross", lambda: crossing(near, _SEND_FRAME, plain.hex(), "3"), 3)
    for what, frame, copies in [
        ("a DHCP offer", _udp(mac, 67, 68), 0),
        ("a DHCP request", _udp(mac, 68, 67), 0),
        ("a router advertisement", _icmpv6(mac, 134), 0),
        ("other ICMPv6", _icmpv6(mac, 128), 1),
    ]:
        expect_equal(f"the copies of {what}", crossing(near, _SEND_FRAME, frame.hex(), "1"), copies)

    packet, rejected = struct.pack("!II", 8 << 24, vni << 8) + plain, counted(receiving, "rejected")
    for sender, copies in (sending, 1), (standby, 0), (Agent("pod3"), 0):
        heard = crossing(
            sender.host, _SEND_VXLAN, packet.hex(), sender.tunnel_ip, receiving.tunnel_ip
        )
        expect_equal(f"the copies of VXLAN from {sender.host.name}", heard, copies)
    expect_equal("the rejected packets", counted(receiving, "rejected") - rejected, 2)

    _host_hears_nothing(near, far, sending, vni, plain)

    started = time.monotonic()
    heard = crossing(near, _SEND_FRAME, plain.hex(), "8000")
    seconds, limited = time.monotonic() - started, counted(sending, "rate_limited")
    say(f"of 8000 broadcasts in {seconds:.1f} s, {heard} crossed and {limited} were over the limit")
    expect("the storm to be limited", limited and 0 < heard <= _BROADCAST_LIMIT * (seconds + 1))
    near.reaches(far)

    for url in sending.url, f"http://{sending.socket}":
        answer = sending.host.attempt("curl", "-sSf", "--max-time", "20", f"{url}/healthz")
        expect(f"{url} to fail for a caller without the lab's CA", answer.returncode)


def _host_hears_nothing(
    guest: Guest, remote: Guest, agent: Agent, vni: int, broadcast: bytes
) -> None:
    table, device = f"table ip story{vni}", f"tfo{vni}"
    chain = f"chain input {{ type filter hook input priority 0; iifname {device} counter; }}"
    agent.host.run("nft", f"{table} {{ {chain}; }}")
    try:
        guest.run("ip", "route", "add", agent.tunnel_ip, "dev", "eth0")
        expect("the host to ignore ARP", guest.is_ignored_by(agent.tunnel_ip))
        guest.run(
            "ip", "neigh", "replace", agent.tunnel_ip, "lladdr", "ff:" * 5 + "ff", "dev", "eth0"
        )
        expect("the host to ignore pings", guest.is_ignored_by(agent.tunnel_ip))
        # What comes from other pods passes the host's stack on its way to Open vSwitch.
        remote.run("python3", "-Sc", _SEND_FRAME, broadcast.hex(), "3")
        remote.reaches(guest)
        expect(
            "the host to take nothing in", "packets 0 " in agent.host.run("nft", f"list {table}")
        )
    finally:
        agent.host.run("nft", f"delete {table}")


def _udp(mac: bytes, source: int, destination: int) -> bytes:
    """From 0.0.0.0 to everybody."""
    header = bytes.fromhex("4500001c0000000040117ad200000000ffffffff")
    return b"\xff" * 6 + mac + b"\x08\x00" + header + struct.pack("!4H", source, destination, 8, 0)


def _icmpv6(mac: bytes, kind: int) -> bytes:
    """From fe80::1 to all nodes."""
    addresses = bytes.fromhex("fe80" + "00" * 13 + "01" + "ff02" + "00" * 13 + "01")
    words = sum(struct.unpack("!16H", addresses)) + 16 + 58 + (kind << 8)
    message = struct.pack("!BBH12x", kind, 0, 0xFFFF - words % 0xFFFF)
    start = bytes.fromhex("86dd6000000000103aff")
    return bytes.fromhex("333300000001") + mac + start + addresses + message
