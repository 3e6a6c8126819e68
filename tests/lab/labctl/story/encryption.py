"""What somebody on the WAN sees, changing a gateway's key, and gateways behind NAT."""

import contextlib
from collections.abc import Iterator
from itertools import permutations

from .. import nat, resources
from ..federation.plan import HOME
from ..federation.services import agents
from ..namespace import Capture, Namespace
from . import operator
from .expect import eventually, expect, expect_equal
from .flow import flow
from .forgery import FORGER
from .gateway import Gateway, observed, registered_with
from .stage import Stage

_SECRET = b"a tenant's bytes"
_HARMLESS = [
    # The hosts' own upkeep. The last is MLD, which `icmp6` misses behind its extension header.
    "arp or igmp or icmp6 or dst host ff02::16",
    # WireGuard, the rest of its fragments, and a host's word that nothing listens for it.
    "udp port 9798",
    "ip[6:2] & 0x1fff != 0",
    "icmp[icmptype] = icmp-unreach and icmp[30:2] = 9798",
    # The switches, whose links are clear by choice, and the host behind one.
    "host 10.251.0.101 or host 10.251.0.102 or host 10.251.0.41",
    f"ether src {FORGER}",
]


@contextlib.contextmanager
def wiretap() -> Iterator[Capture]:
    """Takes all that crosses the WAN outside WireGuard."""
    expression = " and ".join(f"not ({kind})" for kind in _HARMLESS)
    with Namespace("fabric").capture("wan", "inout", expression) as capture:
        yield capture


def expect_nothing_on(tap: Capture) -> None:
    """All that crossed the WAN was WireGuard, but for the hardware switches' packets."""
    (kept := HOME / "clear.pcap").write_bytes(tap.pcap)
    expect_equal(f"the packets outside WireGuard, which are in {kept}", tap.packets, 0)


def encrypted_wan(stage: Stage) -> None:
    """A capture on the WAN holds none of the pings' bytes, MACs or VNI.

    Traffic also outlasts a key's rotation.
    """
    network = stage.demo.network()
    guests = stage.demo.pingable_guests(network, "az1", "az2", "az3")
    with Namespace("fabric").capture("wan", "inout", "") as tap:
        for sender, receiver in permutations(guests, 2):
            sender.forget_neighbours()
            sender.await_reply(receiver.address(), f"-p{_SECRET.hex()}", "-s1300")
    expect("the capture to hold the pings", len(tap.pcap) > 12 * 1300)
    active, _ = Gateway("pod1").settled(network)
    vxlan_header = (8 << 56 | observed(active, network)["vni"] << 8).to_bytes(8, "big")
    macs = (bytes.fromhex(guest.mac.replace(":", "")) for guest in guests)
    shown = [secret for secret in (_SECRET, vxlan_header, *macs) if secret in tap.pcap]
    expect_equal("what the WAN shows", shown, [])

    tunnels = resources.show(stage.admin.trefoil, "network", network["id"])["tunnels"]
    expect_equal("the tunnels", [it["encryption"] for it in tunnels], ["encrypted"] * 3)

    (gateway_id,) = operator.active(stage, network, stage.pod_ids()["pod1"])
    before = resources.show(stage.admin.trefoil, "l2_gateway", gateway_id)["public_key"]
    with flow("rotation of the active gateway's key", guests[0], guests[1].address()) as loss:
        rotated = stage.admin.trefoil("POST", f"/l2_gateways/{gateway_id}/key", {})
    expect("a new key", rotated["l2_gateway"]["public_key"] != before)
    expect_equal("the duplicated pings", loss.duplicated, 0)

    def links() -> list[tuple[str, bool]]:
        found = stage.admin.trefoil("GET", "/links")["links"]
        return [(it["encryption"], it["handshake_seconds"] is not None) for it in found]

    eventually("the links, and whether each has a handshake", links, [("encrypted", True)] * 15)


def behind_nat(stage: Stage) -> None:
    """Pod1 is put behind a NAT that only lets calls out, and then one that only forwards ports.

    Its servers reach the other pods' at the full MTU, also through its standby gateway.
    """
    network, admin_api = stage.demo.network(), stage.admin.trefoil
    near, *others = stage.demo.pingable_guests(network, "az1", "az2", "az3")
    registered = {it["host"]: it["id"] for it in operator.gateways(stage, stage.pod_ids()["pod1"])}
    hidden = {registered[agent.host.name]: agent for agent in agents("pod1")}

    def all_reach() -> None:
        for far in others:
            far.reaches_at_mtu(near, network["mtu"])
            near.reaches_at_mtu(far, network["mtu"])

    def works_from_cold() -> set[str]:
        """Returns where the other pods' gateways have heard pod1's from."""
        # With new keys, no session from before the NAT is left.
        for gateway_id in hidden:
            admin_api("POST", f"/l2_gateways/{gateway_id}/key", {})
        all_reach()
        active, standby = Gateway("pod1").settled(network)
        with registered_with([active], "drained", True):
            expect_equal("the active host", Gateway("pod1").settled(network)[0].url, standby.url)
            all_reach()
        peers = [agent.get("/v1/links")["peers"] for agent in agents("pod2", "pod3")]
        return {seen[it.tunnel_ip]["endpoint"] for seen in peers for it in hidden.values()}

    all_reach()
    with nat.outbound_only("pod1"):
        addresses = {endpoint.partition(":")[0] for endpoint in works_from_cold()}
        expect_equal("the addresses of pod1's gateways", addresses, {nat.ADDRESS})

    with nat.inbound_only("pod1"), contextlib.ExitStack() as undo:
        forwarded = {key: f"{nat.ADDRESS}:{nat.forwarded_port(it)}" for key, it in hidden.items()}
        for gateway_id, endpoint in forwarded.items():
            resources.update(admin_api, "l2_gateway", gateway_id, endpoint=endpoint)
            undo.callback(resources.update, admin_api, "l2_gateway", gateway_id, endpoint="")
        expect_equal("the endpoints of pod1's gateways", works_from_cold(), {*forwarded.values()})
    all_reach()
