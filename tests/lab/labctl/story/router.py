"""A tenant's router in a scenario, and what the routing scenarios have in common."""

from collections.abc import Mapping, Sequence
from functools import partial
from ipaddress import ip_address

from .. import layout, resources
from ..api import Cloud, Endpoint, Resource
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
        self.name: str = created["name"]
        stage.cleanup.callback(detach_all, self._neutron, self.id)
        for network in networks:
            self.attach(network)

    def attach(self, network: Resource) -> None:
        for subnet in resources.listed(self._neutron, "subnet", network_id=network["id"]):
            self._act("add_router_interface", {"subnet_id": subnet["id"]})

    def detach(self, network: Resource) -> None:
        for subnet in resources.listed(self._neutron, "subnet", network_id=network["id"]):
            self._act("remove_router_interface", {"subnet_id": subnet["id"]})

    def change_routes(self, verb: str, routes: Sequence[Mapping[str, str]]) -> None:
        self._act(f"{verb}_extraroutes", {"router": {"routes": routes}})

    def set_gateway(self, network: Resource) -> str:
        """Returns its IPv4 address there."""
        info = {"network_id": network["id"]}
        resources.update(self._neutron, "router", self.id, external_gateway_info=info)
        return self.outside_address(4)

    def outside_address(self, version: int) -> str:
        shown = resources.show(self._neutron, "router", self.id)["external_gateway_info"]
        addresses = (str(fixed["ip_address"]) for fixed in shown["external_fixed_ips"])
        return next(address for address in addresses if ip_address(address).version == version)

    def pods(self) -> list[str]:
        """A pod is listed once for each part that it has."""
        return [
            pod
            for pod in layout.PODS
            for _ in resources.listed(Cloud("admin", pod).neutron, "router", name=self.name)
        ]

    def routes_in(self, pod: str) -> int:
        parts = resources.listed(Cloud("admin", pod).neutron, "router", name=self.name)
        return sum(len(part["routes"]) for part in parts)

    def has_bridge(self) -> bool:
        return bool(self._bridges())

    def bridge_prefixes(self) -> list[str]:
        """Those of IPv4."""
        ipv4 = partial(resources.listed, self._stage.admin.neutron, "subnet", ip_version="4")
        return [it["cidr"] for bridge in self._bridges() for it in ipv4(network_id=bridge["id"])]

    def errors(self) -> list[str]:
        """One for each pod in which its job is failing."""
        return [job["error"] for job in self._stage.jobs(self.id, "router") if job["attempts"]]

    def avoid(self, pod: str) -> None:
        avoided = [self._stage.pod_ids()[pod]]
        resources.update(self._stage.admin.trefoil, "router", self.id, avoided_pods=avoided)

    def _bridges(self) -> list[Resource]:
        name = f"trefoil-bridge-{self.id}"
        return resources.listed(self._stage.admin.neutron, "network", name=name)

    def _act(self, action: str, body: Resource) -> None:
        self._neutron("PUT", f"/routers/{self.id}/{action}", body)


def detach_all(neutron: Endpoint, router_id: str) -> None:
    if ports := resources.listed(neutron, "port", device_id=router_id):
        resources.update(neutron, "router", router_id, routes=[])
    for port in ports:
        neutron("PUT", f"/routers/{router_id}/remove_router_interface", {"port_id": port["id"]})


def network(stage: Stage, number: int, *hints: str, slaac: bool = False) -> Resource:
    created = stage.demo.network(*hints, cidr=f"10.77.{number}.0/24")
    if slaac:
        modes = {"ipv6_ra_mode": "slaac", "ipv6_address_mode": "slaac"}
        stage.demo.subnet(created, f"fd00:77:{number}::/64", **modes)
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
