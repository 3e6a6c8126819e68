"""What crosses the operator's trunk on a `vlan` network, which has no gateway to filter it."""

import sys
from collections.abc import Callable
from contextlib import ExitStack

from .. import layout, resources
from ..api import Resource
from ..namespace import Namespace
from ..progress import each, say
from .expect import eventually, expect_equal
from .guest import Guest
from .router import Router, await_advertisement
from .stage import Stage

_KINDS = {
    "DHCP request": "udp dst port 67",
    "DHCP reply": "udp dst port 68",
    "DHCPv6 reply": "udp dst port 546",
    "solicitation": "icmp6 and ip6[40] = 133",
    "advertisement": "icmp6 and ip6[40] = 134",
}


def vlan_trunk(stage: Stage) -> None:
    demo, network = stage.demo, stage.typed_network("vlan")
    modes = {"ipv6_ra_mode": "slaac", "ipv6_address_mode": "slaac"}
    place = {"network_id": network["id"], "cidr": "fd00:77::/64", "ip_version": 6}
    resources.create(demo.cloud.neutron, "subnet", **place, **modes)
    router = Router(stage, network)
    ping = demo.ping_group()
    secured: Resource = {"security_groups": [ping["id"]]}
    unsecured: Resource = {"port_security_enabled": False}
    places = [("az1", secured), ("az2", secured), ("az1", unsecured), ("az2", unsecured)]
    guests = each(lambda it: demo.guest(it[0], demo.port(network, **it[1])), places)
    first, second, open_first, open_second = guests
    first.reaches(second)
    open_first.reaches(open_second)
    each(await_advertisement, guests)
    say(f"{router.pods()}")
    for guest in guests:
        say(guest.run("ip", "-6", "route"))
    listeners = {g.name: g for g in guests}
    for g in guests:
        for what, act in ("lease", _lease), ("solicit", await_advertisement), ("announce", _announce):
            say(f"{g.name} {what} {_heard(listeners, lambda: act(g))}")
    for guest in guests:
        say(guest.run("ip", "-6", "route"))


def _lease(guest: Guest) -> None:
    guest.run("busybox", "udhcpc", "-ieth0", "-fqn", "-T1", "-s", "/bin/true")


def _announce(guest: Guest) -> None:
    guest.run(sys.executable, "-S", str(layout.SOURCE / "runtime/announce.py"))


def _heard(listeners, action):
    with ExitStack() as listening:
        heard = {
            (n, kind): listening.enter_context(g.capture("eth0", "in", expression))
            for n, g in listeners.items() for kind, expression in _KINDS.items() if 1
        }
        action()
    return {k: c.packets for k, c in heard.items() if c.packets}
