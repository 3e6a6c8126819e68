"""Routing between networks in different pods."""

import itertools

from .. import outage, resources
from ..api import Cloud, Resource
from ..federation import setup
from ..federation.plan import BINARIES, Plan
from ..progress import each
from .expect import eventually, expect, expect_equal
from .router import Router, await_advertisement, converse, guests, network, open_group
from .stage import Stage


def expansion(stage: Stage) -> None:
    """One router in one pod serves networks in two, with no bridge network.

    A SLAAC server away from it hears an advertisement. Ping and TCP pass over IPv4 and IPv6.
    """
    wide, narrow = network(stage, 1, slaac=True), network(stage, 2, "az2", slaac=True)
    router = Router(stage, wide, narrow)
    far, near = guests(stage, [("az1", wide), ("az2", narrow)])

    # The one in pod1 only advertises.
    eventually("the router's pods", router.pods, ["pod1", "pod2"])
    eventually("the wide network's pods", lambda: stage.pods_holding(wide), ["pod1", "pod2"])
    converse(far, near)
    far.reaches_at_mtu(near, wide["mtu"])
    each(await_advertisement, [far, near])
    converse(far, near, version=6)
    expect("no bridge network", not router.has_bridge())


def bridge(stage: Stage) -> None:
    """Networks tied to three pods are routed over a bridge network, with IPv4 and IPv6.

    A second router with the same prefixes stays apart.
    """
    zones = ["az1", "az2", "az3"]
    networks = [network(stage, n, zone, slaac=True) for n, zone in enumerate(zones, 1)]
    twins = [network(stage, n, zone) for n, zone in enumerate(zones[:2], 1)]
    router = Router(stage, *networks)
    Router(stage, *twins)
    everybody = guests(
        stage, [*zip(zones, networks, strict=True), *zip(zones, twins, strict=False)]
    )
    ours, theirs = everybody[:3], everybody[3:]

    each(await_advertisement, ours)
    for first, second in itertools.combinations(ours, 2):
        converse(first, second)
        converse(first, second, version=6)
    ours[0].reaches_at_mtu(ours[2], networks[0]["mtu"])
    expect_equal("the router's pods", router.pods(), ["pod1", "pod2", "pod3"])
    expect("a bridge network", router.has_bridge())

    expect_equal("the twin's address", theirs[1].address(), ours[1].address())
    with ours[1].capture("eth0", "in", "icmp or tcp") as strays:
        converse(theirs[0], theirs[1])
    expect_equal("the other router's packets that arrived", strays.packets, 0)


def rehoming(stage: Stage) -> None:
    """Routing stops with a subnet's home pod, and returns once an operator has moved it."""
    left, right = network(stage, 1), network(stage, 2)
    router = Router(stage, left, right)
    guests(stage, [("az3", left)])
    eventually("the router's pods", router.pods, ["pod3"])
    first, second = guests(stage, [("az1", left), ("az2", right)])
    first.reaches(second)

    stage.cleanup.callback(outage.heal, "pod3", "wan")
    outage.cut("pod3", "wan")
    expect("no routing without the home", first.is_ignored_by(second.address()))
    router.avoid("pod3")
    converse(first, second)


def local_routing(stage: Stage) -> None:
    """With the OVN exemption each pod routes IPv4 and IPv6 by itself, also with the WAN cut."""
    plan = Plan.current()
    if plan and not plan.asymmetric_routing:
        stage.cleanup.callback(setup.federate, BINARIES, asymmetric_routing=False)
        setup.federate(BINARIES, asymmetric_routing=True)
    left, right = network(stage, 1, slaac=True), network(stage, 2, slaac=True)
    router = Router(stage, left, right)
    places = [("az1", left), ("az1", right), ("az2", left), ("az2", right)]
    group = open_group(stage)
    servers = each(lambda place: (place[0], stage.demo.boot(*place, groups=[group])), places)
    # A lease taken earlier would name the home's gateway until it is renewed.
    eventually("the pods' own gateways", lambda: _distinct_gateways(stage, left, right), 8)
    (left1,), (right1,), (left2,), (right2,) = each(lambda vm: stage.demo.plug(*vm), servers)

    each(await_advertisement, [left1, right1, left2, right2])
    for version in 4, 6:
        converse(left1, right2, version)
        converse(left2, right1, version)
    expect_equal("the router's pods", router.pods(), ["pod1", "pod2"])
    expect("no bridge network", not router.has_bridge())

    stage.cleanup.callback(outage.heal, "pod2", "wan")
    outage.cut("pod2", "wan")
    expect("the pods to be apart", left1.is_ignored_by(right2.address()))
    for first, second in (left1, right1), (left2, right2):
        first.forget_neighbours()
        converse(first, second)
        converse(first, second, version=6)


def _distinct_gateways(stage: Stage, *networks: Resource) -> int:
    return len(
        {
            subnet["gateway_ip"]
            for pod in ("pod1", "pod2")
            for stretched in networks
            for copy in stage.copies(stretched, pod)
            for subnet in resources.listed(
                Cloud("admin", pod).neutron, "subnet", network_id=copy["id"]
            )
        }
    )
