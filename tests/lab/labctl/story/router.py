"""A tenant's router in a scenario, and what the routing scenarios have in common."""

from collections.abc import Sequence

from .. import layout, resources
from ..api import Cloud, Resource
from ..progress import each, wait_for
from . import tcp
from .expect import expect_equal
from .guest import Guest
from .stage import Stage
from .tenant import unique


class Router:
    def __init__(self, stage: Stage, *networks: Resource) -> None:
        self._stage = stage
        self._neutron = stage.demo.cloud.neutron
        created = stage.demo.create("router", name=unique("router"))
        self.id: str = created["id"]
        self._name: str = created["name"]
        stage.cleanup.callback(self._detach_all)
        for network in networks:
            self.attach(network)

    def attach(self, network: Resource) -> None:
        for subnet in resources.listed(self._neutron, "subnet", network_id=network["id"]):
            self._interface("add", subnet_id=subnet["id"])

    def set_gateway(self, network: Resource) -> str:
        """Returns its address there."""
        info = {"network_id": network["id"]}
        resources.update(self._neutron, "router", self.id, external_gateway_info=info)
        shown = resources.show(self._neutron, "router", self.id)["external_gateway_info"]
        return str(shown["external_fixed_ips"][0]["ip_address"])

    def pods(self) -> list[str]:
        """A pod is listed once for each part that it has."""
        return [
            pod
            for pod in layout.PODS
            for _ in resources.listed(Cloud("admin", pod).neutron, "router", name=self._name)
        ]

    def has_bridge(self) -> bool:
        name = f"trefoil-bridge-{self.id}"
        return bool(resources.listed(self._stage.admin.neutron, "network", name=name))

    def avoid(self, pod: str) -> None:
        avoided = [self._stage.pod_ids()[pod]]
        resources.update(self._stage.admin.trefoil, "router", self.id, avoided_pods=avoided)

    def _detach_all(self) -> None:
        for port in resources.listed(self._neutron, "port", device_id=self.id):
            self._interface("remove", port_id=port["id"])

    def _interface(self, verb: str, **which: str) -> None:
        self._neutron("PUT", f"/routers/{self.id}/{verb}_router_interface", which)


def network(stage: Stage, number: int, *hints: str, slaac: bool = False) -> Resource:
    created = stage.demo.network(*hints, cidr=f"10.77.{number}.0/24")
    if slaac:
        modes = {"ipv6_ra_mode": "slaac", "ipv6_address_mode": "slaac"}
        place = {"network_id": created["id"], "cidr": f"fd00:77:{number}::/64", "ip_version": 6}
        resources.create(stage.demo.cloud.neutron, "subnet", **place, **modes)
    return created


def open_group(stage: Stage) -> Resource:
    """Lets in ping and one TCP port, so that the pods track connections."""
    group = stage.demo.group("routed")
    for ethertype in "IPv4", "IPv6":
        stage.demo.allow(group, ethertype=ethertype, protocol="icmp")
        ports = {"port_range_min": tcp.PORT, "port_range_max": tcp.PORT}
        stage.demo.allow(group, ethertype=ethertype, protocol="tcp", **ports)
    return group


def guests(stage: Stage, places: Sequence[tuple[str, Resource]]) -> list[Guest]:
    group = open_group(stage)
    return each(lambda place: stage.demo.guest(place[0], place[1], group), places)


def await_advertisement(guest: Guest) -> None:
    """The guest must learn its IPv6 address and its default route from a router."""

    def has_both() -> bool:
        shown = guest.run("ip", "-6", "address", "show", "-tentative")
        return f"{guest.address(6)}/64" in shown and "default" in guest.run("ip", "-6", "route")

    # A guest solicits ever more rarely; this has it start again.
    for value in 1, 0:
        guest.run("sysctl", "-w", f"net.ipv6.conf.eth0.disable_ipv6={value}")
    wait_for(f"{guest.name} to hear a router advertisement", has_both, timeout=90)


def converse(first: Guest, second: Guest, version: int = 4) -> None:
    """Ping and TCP pass both ways, untranslated."""
    for client, server in (first, second), (second, first):
        client.reaches(server, version)
        seen = tcp.source_seen(client, server, server.address(version))
        expect_equal(f"the source of {client.name}'s connection", seen, client.address(version))
