"""What address pairs are used for behind a router: keepalived, and routes to containers."""

import itertools
from collections.abc import Mapping

from .. import resources
from ..api import Resource
from ..progress import each
from . import tcp
from .expect import eventually, expect, expect_equal
from .flow import flow
from .guest import Guest
from .moving import move
from .north_south import FAR_AWAY, INTERNET, public_network
from .router import Router, guests, network, open_group
from .stage import Stage

_VIP = "10.77.0.200"
_PINGS_IN_A_SECOND = 100


def floating_virtual_address(stage: Stage) -> None:
    """A virtual address that has a floating IP moves out of the hub and back.

    It is reached through the router and from outside within a second.
    """
    _follows(stage, hub=1, other=2, clients=3)


def floating_virtual_address_through_pod2(stage: Stage) -> None:
    """As `floating_virtual_address`, with the hub on Zed."""
    _follows(stage, hub=2, other=3, clients=1)


def floating_virtual_address_through_pod3(stage: Stage) -> None:
    """As `floating_virtual_address`, with the hub on ML2/OVS."""
    _follows(stage, hub=3, other=1, clients=2)


def _follows(stage: Stage, hub: int, other: int, clients: int) -> None:
    demo, neutron = stage.demo, stage.demo.cloud.neutron
    public = public_network(stage, stage.admin.neutron, availability_zone_hints=[f"Pod{hub}"])
    service, behind = network(stage, 0), network(stage, 1)
    Router(stage, service, behind).set_gateway(public)
    addresses = [{"ip_address": _VIP}]
    reserving = demo.port(service, fixed_ips=addresses)
    places = [(f"az{hub}", service), (f"az{other}", service), (f"az{clients}", behind)]
    near, far, client = guests(stage, places)
    floating = demo.create("floatingip", floating_network_id=public["id"], port_id=reserving["id"])
    outside = floating["floating_ip_address"]
    for guest in near, far:
        resources.update(neutron, "port", guest.port_id, allowed_address_pairs=addresses)
    near.run("ip", "address", "add", f"{_VIP}/24", "dev", "eth0")

    def moves_in_time(old: Guest, new: Guest, where: str) -> None:
        with (
            flow(f"move {where}, through the router", client, _VIP) as routed,
            flow(f"move {where}, from outside", INTERNET, outside) as translated,
        ):
            move(_VIP, old, new)
        lost = max(routed.lost, translated.lost)
        expect(f"less than a second's pings to be lost, not {lost}", lost < _PINGS_IN_A_SECOND)
        expect_equal("the source inside", tcp.source_seen(INTERNET, new, outside), "203.0.113.1")

    moves_in_time(near, far, f"out of hub pod{hub}")
    moves_in_time(far, near, f"into hub pod{hub}")

    # Neutron treats a port differently if the pairs are there first.
    for port_id in None, reserving["id"]:
        resources.update(neutron, "floatingip", floating["id"], port_id=port_id)
    moves_in_time(near, far, f"out of hub pod{hub} after a new association")

    demo.delete_server(near.server_id)
    far.run("ip", "route", "add", FAR_AWAY, "via", "10.77.0.1", "src", _VIP)
    expect_equal("the source outside", tcp.source_seen(far, INTERNET, FAR_AWAY), outside)
    expect_equal("the source inside", tcp.source_seen(client, far, _VIP), client.address())


def container_routes(stage: Stage) -> None:
    """Nodes and containers in three pods reach the containers untranslated.

    As Kubernetes' OpenStack provider sets them up: a route and a prefix address pair for each node.
    Removing a pair ends that.
    """
    demo, nodes_network, group = stage.demo, network(stage, 0), open_group(stage)
    router = Router(stage, nodes_network)
    nodes = each(lambda zone: demo.guest(zone, nodes_network, group), ["az1", "az2", "az3"])
    containers = {node: f"10.244.{number}.1" for number, node in enumerate(nodes)}

    def admit(node: Guest, *prefixes: str) -> None:
        pairs: list[Resource] = [{"ip_address": prefix} for prefix in prefixes]
        resources.update(demo.cloud.neutron, "port", node.port_id, allowed_address_pairs=pairs)

    for number, (node, container) in enumerate(containers.items()):
        prefix = f"10.244.{number}.0/24"
        admit(node, prefix)
        router.change_routes("add", [{"destination": prefix, "nexthop": node.address()}])
        node.run("ip", "address", "add", container, "dev", "eth0")

    def reach_containers_from(sources: Mapping[Guest, str]) -> None:
        for node, source in sources.items():
            node.run("ip", "route", "replace", "10.244.0.0/16", "via", "10.77.0.1", "src", source)
        for client, server in itertools.permutations(nodes, 2):
            client.await_reply(containers[server])
            seen = tcp.source_seen(client, server, containers[server])
            expect_equal(f"the source of {client.name}'s connection", seen, sources[client])

    # The replies to a node's own address do not pass the router.
    reach_containers_from({node: node.address() for node in nodes})
    reach_containers_from(containers)

    first, second, third = nodes
    admit(third)
    eventually("the node being cut off", lambda: first.is_ignored_by(containers[third]), True)
    first.await_reply(containers[second])
