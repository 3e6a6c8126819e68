"""Gives a fake server a network namespace that really sends packets."""

import ipaddress

from . import dataplane, layout, resources
from .api import Cloud, Endpoint, Resource
from .error import LabError


def _static_address(neutron: Endpoint, port: Resource) -> list[str]:
    """Arguments that set the address by hand; none if DHCP will supply it."""
    subnets = [resources.show(neutron, "subnet", fixed["subnet_id"]) for fixed in port["fixed_ips"]]
    if not subnets or any(s["enable_dhcp"] and s["ip_version"] == 4 for s in subnets):
        return []
    length = ipaddress.ip_network(subnets[0]["cidr"]).prefixlen
    address = f"{port['fixed_ips'][0]['ip_address']}/{length}"
    return [address, *filter(None, [subnets[0]["gateway_ip"]])]


def _command(details: Resource) -> list[str]:
    if details.get("bridge_name", "").startswith("tbr-"):
        return ["plug-trunk", details["bridge_name"]]
    return ["plug-hybrid" if details.get("ovs_hybrid_plug") else "plug"]


def names(name: str, count: int) -> list[str]:
    """The namespaces of a server with `count` ports: NAME, NAME-2 and so on."""
    return [name if index == 1 else f"{name}-{index}" for index in range(1, count + 1)]


def plug(pod: str, server_id: str, name: str) -> dict[str, Resource]:
    """One namespace per port, oldest first; returns the port in each."""
    neutron = Cloud("admin", pod).neutron
    ports = resources.listed(neutron, "port", device_id=server_id)
    if not ports:
        raise LabError(f"{pod} has no port of server {server_id}")
    ports.sort(key=lambda port: port["created_at"])
    plugged = dict(zip(names(name, len(ports)), ports, strict=True))
    for numbered, port in plugged.items():
        place = pod, port["binding:host_id"], port["id"], port["mac_address"]
        dataplane.script(
            *_command(port["binding:vif_details"]),
            *place,
            numbered,
            *_static_address(neutron, port),
        )
    return plugged


def plug_and_report(pod: str, server_id: str, name: str) -> None:
    for numbered, port in plug(pod, server_id, name).items():
        addresses = [fixed["ip_address"] for fixed in port["fixed_ips"]]
        print(layout.namespace(numbered), port["binding:host_id"], port["id"], *addresses)


def unplug(name: str) -> None:
    dataplane.script("unplug", name)
