"""What the L2 gateways do with a stretched network's packets."""

import ipaddress
import itertools
from contextlib import ExitStack

from .. import outage
from ..api import Resource
from ..progress import each
from .expect import eventually, expect, expect_equal
from .gateway import Gateway
from .guest import Guest
from .stage import Stage

# In tenant.CIDR, far from both ends, where servers' and pods' addresses come from.
_UNUSED_ADDRESS = "10.77.0.128"
_BROADCASTS = 3


def ipv6(stage: Stage) -> None:
    """The gateways are populated with IPv6 addresses, and carry IPv6 at the full MTU."""
    demo = stage.demo
    network, ping = demo.network(), demo.ping_group()
    demo.subnet(network, "fd00:77::/64")
    demo.allow(ping, ethertype="IPv6", protocol="ipv6-icmp", remote_ip_prefix="::/0")
    guests = each(lambda zone: demo.guest(zone, network, ping), ["az1", "az2", "az3"])
    for guest in guests:
        guest.run("ip", "address", "add", f"{guest.address(6)}/64", "dev", "eth0", "nodad")
    Gateway("pod1").await_population(network, pod2=guests[1], pod3=guests[2])
    for sender, receiver in itertools.permutations(guests, 2):
        sender.reaches_at_mtu(receiver, network["mtu"], version=6)


def three_pods(stage: Stage) -> None:
    """In three pods, every server reaches every other and hears each broadcast once."""
    guests = stage.demo.pingable_guests(stage.demo.network(), "az1", "az2", "az3")
    for sender, receiver in itertools.permutations(guests, 2):
        sender.reaches(receiver)
    for sender in guests:
        wanted = {guest.name: 0 if guest is sender else 2 * _BROADCASTS for guest in guests}
        expect_equal(f"the broadcasts heard from {sender.name}", _broadcast(sender, guests), wanted)


def population(stage: Stage) -> None:
    """No ARP request crosses the WAN with population on; with it off, pings still pass.

    With population off, the ARP requests do cross.
    """
    network, gateway = stage.demo.network(), Gateway("pod1")
    near, far = stage.demo.pingable_guests(network, "az1", "az2")
    gateway.await_population(network, pod2=far)
    expect_equal("ARP requests on the WAN", _arp_on_wan(gateway, network, near, far), 0)

    with gateway.population_off():
        eventually("the remote MACs in pod1", lambda: gateway.remote_macs(network), {})
        Gateway("pod2").await_population(network, pod1=near)
        expect("ARP requests on the WAN", _arp_on_wan(gateway, network, near, far))

    gateway.await_population(network, pod2=far)
    expect_equal("ARP requests on the WAN", _arp_on_wan(gateway, network, near, far), 0)


def management_cut(stage: Stage) -> None:
    """Packets flow while trefoil cannot reach an agent, and the agent catches up later.

    Other pods go on changing meanwhile.
    """
    network, gateway = stage.demo.network(), Gateway("pod1")
    near, far = stage.demo.pingable_guests(network, "az1", "az2")
    gateway.await_population(network, pod2=far)

    outage.cut("pod1", "management")
    try:
        (newcomer,) = stage.demo.pingable_guests(network, "az3")
        newcomer.reaches(far)
        near.reaches(far)
        expect("pod1 not to have heard of pod3", newcomer.mac not in gateway.remote_macs(network))
    finally:
        outage.heal("pod1", "management")

    gateway.await_population(network, pod2=far, pod3=newcomer)
    near.reaches(newcomer)


def _broadcast(sender: Guest, guests: list[Guest]) -> dict[str, int]:
    """How many each guest hears. ARP and IP take different ways through a gateway."""
    ours = f"ether src {sender.mac} and ether broadcast and (icmp or arp host {_UNUSED_ADDRESS})"
    with ExitStack() as listening:
        heard = {
            guest.name: listening.enter_context(guest.capture("eth0", "in", ours))
            for guest in guests
        }
        sender.ping("255.255.255.255", "-b", "-Ieth0", f"-c{_BROADCASTS}", "-i0.2", "-W0.1")
        sender.attempt("busybox", "arping", f"-c{_BROADCASTS}", "-Ieth0", _UNUSED_ADDRESS)
    return {name: capture.packets for name, capture in heard.items()}


def _arp_on_wan(gateway: Gateway, network: Resource, near: Guest, far: Guest) -> int:
    """How many ARP broadcasts leave `gateway` when `near` pings `far` with a cold cache."""
    frame = 16  # Its offset: the UDP and VXLAN headers come first.
    target = int(ipaddress.ip_address(far.address()))
    request = (
        f"udp[{frame}] = 0xff and udp[{frame + 12}:2] = 0x806 and udp[{frame + 38}:4] = {target}"
    )
    active, _ = gateway.settled(network)
    tunnel = active.wireguard_device()
    with active.host.capture(tunnel, "out", f"udp dst port 4790 and {request}") as capture:
        near.forget_neighbours()
        near.reaches(far)
    return capture.packets
