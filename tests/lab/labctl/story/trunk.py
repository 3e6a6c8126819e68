"""What crosses the operator's trunk on a `vlan` network, which has no gateway to filter it."""

import sys
import time
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial

from .. import dataplane, layout, resources
from ..api import Cloud, Resource
from ..progress import each
from .expect import expect_equal
from .guest import Guest
from .router import Router, await_advertisement
from .stage import Stage

_QUESTIONS = "udp dst port 67 or (icmp6 and ip6[40] = 133)"
_DHCP_REPLIES = "udp dst port 68 or udp dst port 546"
_ADVERTISEMENTS = "icmp6 and ip6[40] = 134"
_ADVERTISEMENT_SECONDS = 4


def vlan_trunk(stage: Stage) -> None:
    """Which DHCP messages and router advertisements cross the trunk of a `vlan` network."""
    demo, network = stage.demo, stage.typed_network("vlan")
    demo.subnet(network, "fd00:77::/64", ipv6_ra_mode="slaac", ipv6_address_mode="slaac")
    Router(stage, network)
    secured: Resource = {"security_groups": [demo.ping_group()["id"]]}
    places = [("az1", secured), ("az2", secured), ("az2", {"port_security_enabled": False})]
    guests = each(lambda it: demo.guest(it[0], demo.port(network, **it[1])), places)
    near, far, far_unsecured = guests
    near.reaches(far)
    each(await_advertisement, guests)

    def ask() -> None:
        near.run("busybox", "udhcpc", "-ieth0", "-fqn", "-T1", "-s", "/bin/true")
        await_advertisement(near)

    questions = f"ether src {near.mac} and ({_QUESTIONS})"
    expect_equal("the questions that crossed", _heard(ask, (far_unsecured, questions)), [0])

    routers = [_hurry_router(stage, network, pod) for pod in ("pod1", "pod2")]
    listeners = [
        (guest, f"ether src {mac} and {_ADVERTISEMENTS}")
        for guest in (near, far_unsecured)
        for mac in routers
    ]
    heard = _heard(partial(time.sleep, 3 * _ADVERTISEMENT_SECONDS), *listeners)
    own_router_only = [True, False, False, True]
    expect_equal("who hears which router", [count > 0 for count in heard], own_router_only)

    announce = partial(near.run, sys.executable, "-S", str(layout.SOURCE / "runtime/announce.py"))
    listeners = [
        (guest, f"ether src {near.mac} and ({kind})")
        for guest in (far, far_unsecured)
        for kind in (_DHCP_REPLIES, _ADVERTISEMENTS)
    ]
    expect_equal(
        "what a tenant's own server gets across", _heard(announce, *listeners), [0, 1, 2, 1]
    )


def _hurry_router(stage: Stage, network: Resource, pod: str) -> str:
    """Has the pod's router advertise every few seconds instead of minutes, and returns its MAC."""
    (copy,) = stage.copies(network, pod)
    interfaces = {"network_id": copy["id"], "device_owner": "network:router_interface"}
    ports = resources.listed(Cloud("admin", pod).neutron, "port", **interfaces)
    (port,) = (it for it in ports if any(":" in ip["ip_address"] for ip in it["fixed_ips"]))
    intervals = {"min": _ADVERTISEMENT_SECONDS - 1, "max": _ADVERTISEMENT_SECONDS}
    settings = (f"ipv6_ra_configs:{end}_interval={seconds}" for end, seconds in intervals.items())
    change = "ovn-nbctl", "--wait=hv", "set", "logical_router_port", f"lrp-{port['id']}"
    dataplane.script("exec", pod, "host1", *change, *settings)
    return str(port["mac_address"])


def _heard(action: Callable[[], object], *listeners: tuple[Guest, str]) -> list[int]:
    """How many packets that match its expression each guest receives during `action`."""
    with ExitStack() as listening:
        captures = [
            listening.enter_context(guest.capture("eth0", "in", expression))
            for guest, expression in listeners
        ]
        action()
    return [capture.packets for capture in captures]
