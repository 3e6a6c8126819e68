"""The requests of the cloud controller manager: upstream's `pkg/openstack`, but for Octavia."""

import re
from typing import NamedTuple

from ... import resources
from ...api import Cloud, Resource
from ..expect import expect, expect_equal
from .gophercloud import all_pages, unversioned


class NodeFacts(NamedTuple):
    """What becomes a node's labels and addresses."""

    flavor: str
    zone: str
    internal: list[str]
    external: list[str]


class CloudProvider:
    def __init__(self, cloud: Cloud, router_id: str) -> None:
        self._nova, self._neutron = unversioned(cloud.nova), cloud.neutron
        self._router_id = router_id

    def server(self, server_id: str) -> Resource | None:
        """A node whose server is a 404 is removed from the cluster."""
        found = self._nova.find(f"/servers/{server_id}")
        return dict(found["server"]) if found else None

    def ids_named(self, name: str) -> list[str]:
        """How it finds a node that has no provider id yet."""
        # Go escapes fewer characters than Python does.
        quoted = re.sub(r"[\\.+*?()|\[\]{}^$]", r"\\\g<0>", name)
        return [it["id"] for it in all_pages(self._nova, "/servers/detail", name=f"^{quoted}$")]

    def facts(self, server_id: str) -> NodeFacts:
        server = resources.show(self._nova, "server", server_id)
        flavor = resources.show(self._nova, "flavor", server["flavor"]["id"])
        ports = all_pages(self._neutron, "/ports", device_id=server_id)
        internal = _active_addresses(ports, "status")
        listed = [address for on_network in server["addresses"].values() for address in on_network]
        fixed, floating = (
            [it["addr"] for it in listed if it["OS-EXT-IPS:type"] == kind]
            for kind in ("fixed", "floating")
        )
        # It merges the two, so an address of trefoil's own in Nova's list would become the node's.
        expect(f"Nova's {fixed} to be those of {ports}", fixed == _addresses(ports))
        return NodeFacts(flavor["name"], server["OS-EXT-AZ:availability_zone"], internal, floating)

    def interface_addresses(self, server_id: str) -> list[str]:
        """Older releases ask Nova for these, and then Neutron for the port by the id shown."""
        shown = self._nova("GET", f"/servers/{server_id}/os-interface")["interfaceAttachments"]
        for interface in shown:
            port = resources.show(self._neutron, "port", interface["port_id"])
            expect_equal("the interface's server", port["device_id"], server_id)
        return _active_addresses(shown, "port_state")

    def extensions(self) -> set[str]:
        return {extension["alias"] for extension in all_pages(self._neutron, "/extensions")}

    def routes(self) -> dict[str, str]:
        router = resources.show(self._neutron, "router", self._router_id)
        return {route["destination"]: route["nexthop"] for route in router["routes"]}

    def create_route(self, prefix: str, node_address: str) -> None:
        self._change_route("add", prefix, node_address)
        port = self._port_with(node_address)
        self._set_pairs(port, [*port["allowed_address_pairs"], {"ip_address": prefix}])

    def delete_route(self, prefix: str, node_address: str) -> None:
        self._change_route("remove", prefix, node_address)
        port = self._port_with(node_address)
        kept = [pair for pair in port["allowed_address_pairs"] if pair["ip_address"] != prefix]
        expect(f"{prefix} to be an address pair", kept != port["allowed_address_pairs"])
        self._set_pairs(port, kept)

    def _change_route(self, verb: str, prefix: str, node_address: str) -> None:
        body = {"router": {"routes": [{"destination": prefix, "nexthop": node_address}]}}
        self._neutron("PUT", f"/routers/{self._router_id}/{verb}_extraroutes", body)

    def _port_with(self, address: str) -> Resource:
        """It looks on each network where the router has a port."""
        wanted = f"ip_address={address}"
        (port,) = (
            port
            for own in all_pages(self._neutron, "/ports", device_id=self._router_id)
            for port in all_pages(
                self._neutron, "/ports", fixed_ips=wanted, network_id=own["network_id"]
            )
        )
        expect("port security, without which it sets no pair", port["port_security_enabled"])
        return port

    def _set_pairs(self, port: Resource, pairs: list[Resource]) -> None:
        resources.update(self._neutron, "port", port["id"], allowed_address_pairs=pairs)


def _addresses(ports: list[Resource]) -> list[str]:
    return [fixed["ip_address"] for port in ports for fixed in port["fixed_ips"]]


def _active_addresses(ports: list[Resource], status_key: str) -> list[str]:
    return _addresses([port for port in ports if port[status_key] == "ACTIVE"])
