"""Somebody on the WAN who forges gateways' packets, and replays those that were captured."""

import contextlib
import json
import socket
import struct
from collections.abc import Iterator

from ..api import Resource
from ..federation.services import Agent, agents
from ..namespace import Namespace
from . import operator
from .expect import eventually, expect, expect_equal
from .flow import flow
from .gateway import Gateway, observed
from .stage import Stage

# The source of the forger's frames, on the WAN and inside VXLAN.
FORGER = "02:00:00:00:0b:ad"
_STRANGER = "10.251.0.99"
_VXLAN_PORT, _HEARTBEAT_PORT = 4790, 9797
_FORGED_CLAIM = 1_000_000
_FABRIC = Namespace("fabric")
_SEND = """
import socket, sys
wire = socket.socket(socket.AF_PACKET, socket.SOCK_RAW)
wire.bind(("wan", 0))
for frame in sys.argv[1:]:
    wire.send(bytes.fromhex(frame))
"""


def forged_packets(stage: Stage) -> None:
    """Forged VXLAN, forged heartbeats and replayed WireGuard packets change nothing.

    That holds in each pod, and after a flush of the firewall, even while the agent is stopped.
    """
    network = stage.demo.network()
    guests = stage.demo.pingable_guests(network, "az1", "az2", "az3")
    pods = "pod1", "pod2", "pod3"
    for index, (pod, guest) in enumerate(zip(pods, guests, strict=True)):
        sender = guests[index - 1]
        sender.reaches(guest)
        (active, standby), (peer, _) = (
            Gateway(it).settled(network) for it in (pod, pods[index - 1])
        )
        claim = observed(active, network)["claim"]
        frames = _forged_vxlan(network, peer, active), _forged_claim(network, standby, active)

        to_active = f"udp dst port 9798 and dst host {active.tunnel_ip}"
        with _FABRIC.capture("wan", "inout", to_active) as tap:
            sender.await_reply(guest.address(), "-c5", "-i0.1", "-s333")
        replays = [_frame(active, packet) for packet in _ip_packets(tap.pcap)]
        expect("the capture to hold the pings", len(replays) >= 5)

        # The replayed pings are known by their length.
        with guest.capture("eth0", "in", f"ether src {FORGER} or ip[2:2] = 361") as received:
            with flow(f"forgery against {pod}", sender, guest.address()) as loss:
                _send(*frames[0], frames[1], *replays)
            expect_equal("the pings lost and duplicated", (loss.lost, loss.duplicated), (0, 0))

            active.host.run("nft", "flush", "ruleset")
            _send(*frames[0], frames[1])
            sender.reaches(guest)
            expect_equal("the claim", observed(active, network)["claim"], claim)

            with _stopped(active):
                active.host.run("nft", "flush", "ruleset")
                _send(*frames[0])
                learnt = active.private.run("bridge", "fdb", "show")
            sender.reaches(guest)
        expect_equal(f"the forged and replayed frames that reached {pod}", received.packets, 0)
        expect("the gateway to learn nothing from them", FORGER not in learnt)

    # The same packets do have their effect where the operator has chosen clear links.
    pod_ids = stage.pod_ids()
    stage.cleanup.callback(eventually, "the states of all links", _link_states, {"encrypted"})
    operator.allow_clear(stage, pod_ids["pod1"], pod_ids["pod3"])
    operator.allow_clear(stage, pod_ids["pod1"], pod_ids["pod1"])
    (active, standby), (peer, _) = (Gateway(it).settled(network) for it in ("pod1", "pod3"))

    def links() -> list[str]:
        return [active.get("/v1/links")["peers"][it.tunnel_ip]["state"] for it in (peer, standby)]

    eventually("the links", links, ["clear"] * 2)
    with guests[0].capture("eth0", "in", f"ether src {FORGER}") as received:
        _send(*_forged_vxlan(network, peer, active))
    expect_equal("the forged frames that pass a clear link", received.packets, 1)
    _send(_forged_claim(network, standby, active))
    eventually(
        "the forged claim having been taken",
        lambda: observed(active, network)["claim"]["number"] >= _FORGED_CLAIM,
        True,
    )


@contextlib.contextmanager
def _stopped(agent: Agent) -> Iterator[None]:
    agent.stop()
    try:
        yield
    finally:
        agent.start()


def _forged_vxlan(network: Resource, peer: Agent, target: Agent) -> list[bytes]:
    """A broadcast, from the peer's address and from a stranger's."""
    header = struct.pack("!II", 8 << 24, observed(target, network)["vni"] << 8)
    # An ARP request passes every security group.
    addresses = _octets(FORGER) + bytes([192, 0, 2, 1]) + bytes(6) + bytes([192, 0, 2, 2])
    arp = struct.pack("!HHHBBH", 0x0806, 1, 0x0800, 6, 4, 1) + addresses
    payload = header + b"\xff" * 6 + _octets(FORGER) + arp
    return [_udp(it, target, _VXLAN_PORT, payload) for it in (peer.tunnel_ip, _STRANGER)]


def _forged_claim(network: Resource, standby: Agent, target: Agent) -> bytes:
    """A heartbeat in which the standby says that it has taken the network."""
    claim = {"number": _FORGED_CLAIM, "holder": standby.tunnel_ip, "key": 1}
    notice = {"vni": observed(target, network)["vni"], "ours": claim}
    beat = {"run": 1, "hears": [target.tunnel_ip], "notices": [notice]}
    return _udp(standby.tunnel_ip, target, _HEARTBEAT_PORT, json.dumps(beat).encode())


def _udp(source: str, target: Agent, port: int, payload: bytes) -> bytes:
    datagram = struct.pack("!HHHH", port, port, 8 + len(payload), 0) + payload
    start = struct.pack("!HHIBB", 0x4500, 20 + len(datagram), 0, 64, socket.IPPROTO_UDP)
    addresses = socket.inet_aton(source) + socket.inet_aton(target.tunnel_ip)
    checksum = -int.from_bytes(start + addresses, "big") % 0xFFFF
    return _frame(target, start + checksum.to_bytes(2, "big") + addresses + datagram)


def _frame(target: Agent, packet: bytes) -> bytes:
    (link,) = json.loads(target.host.run("ip", "-json", "link", "show", "wan"))
    return _octets(link["address"]) + _octets(FORGER) + b"\x08\x00" + packet


def _ip_packets(pcap: bytes) -> Iterator[bytes]:
    """Without their UDP checksums, which a capture shows before the device has filled them in."""
    at = 24
    while at < len(pcap):
        (length,) = struct.unpack_from("I", pcap, at + 8)
        packet = pcap[at + 16 + 14 : at + 16 + length]
        yield packet[:26] + bytes(2) + packet[28:]
        at += 16 + length


def _octets(mac: str) -> bytes:
    return bytes.fromhex(mac.replace(":", ""))


def _send(*frames: bytes) -> None:
    _FABRIC.run("python3", "-c", _SEND, *(frame.hex() for frame in frames))


def _link_states() -> set[str]:
    links = (agent.get("/v1/links") for agent in agents("pod1", "pod3"))
    return {peer["state"] for it in links for peer in it["peers"].values()}
