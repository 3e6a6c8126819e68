"""`lab unfederate`: takes trefoil away, with all that it made, and leaves the pods running."""

import shutil

from .. import layout, lifecycle, resources
from ..api import Cloud, Endpoint, Resource
from ..progress import each, say
from ..shape import Shape
from .plan import HOME
from .services import Relay, agents, purge_agents, services

# How the description of a copy begins.
_MARKER = "trefoil:"
# The metadata key of a server or volume that trefoil made.
_MARKER_KEY = "trefoil:marker"


def unfederate() -> None:
    with lifecycle.exclusive():
        remove_everything()
    say("the lab is no longer federated")


def remove_everything() -> None:
    shape = Shape.required()
    lifecycle.stop_all(services(layout.PODS))
    purge_agents()
    each(_delete_copies, shape.pods)
    _remove_from_catalog()
    for agent in agents(*layout.PODS):
        for service in agent, Relay(agent.scope, agent.number):
            shutil.rmtree(service.home, ignore_errors=True)
    shutil.rmtree(HOME, ignore_errors=True)


def _delete_copies(pod: str) -> None:
    admin = Cloud("admin", pod)
    _delete_marked(admin.nova, "server")
    if Shape.required().cinder:
        _delete_marked(admin.cinder, "backup")
        _delete_marked(admin.cinder, "snapshot")
        _delete_marked(admin.cinder, "volume")
    for address in _copies(admin.neutron, "floatingip"):
        resources.delete(admin.neutron, "floatingip", address["id"])
    for router in _copies(admin.neutron, "router"):
        _delete_router(admin.neutron, router["id"])
    for network in _copies(admin.neutron, "network"):
        for port in resources.listed(admin.neutron, "port", network_id=network["id"]):
            resources.delete(admin.neutron, "port", port["id"])
        resources.delete(admin.neutron, "network", network["id"])
    for group in _copies(admin.neutron, "security_group"):
        resources.delete(admin.neutron, "security_group", group["id"])
    if layout.is_foreign(pod):
        _delete_own_domain(admin)


def _delete_own_domain(admin: Cloud) -> None:
    for image in admin.glance("GET", "/images?visibility=all&limit=1000")["images"]:
        if "trefoil_copy_of" in image:
            admin.glance.discard(f"/images/{image['id']}")
    for domain in resources.listed(admin.keystone, "domain"):
        if domain["name"].startswith("trefoil-"):
            admin.keystone("PATCH", f"/domains/{domain['id']}", {"domain": {"enabled": False}})
            admin.keystone("DELETE", f"/domains/{domain['id']}")


def _delete_marked(endpoint: Endpoint, kind: str) -> None:
    for found in resources.everybodys(endpoint, kind):
        if _MARKER_KEY in found["metadata"]:
            resources.delete(endpoint, kind, found["id"])


def _delete_router(neutron: Endpoint, router_id: str) -> None:
    resources.update(neutron, "router", router_id, routes=[])
    for port in resources.listed(neutron, "port", device_id=router_id):
        if port["device_owner"] != "network:router_gateway":
            neutron("PUT", f"/routers/{router_id}/remove_router_interface", {"port_id": port["id"]})
    resources.delete(neutron, "router", router_id)


def _copies(neutron: Endpoint, kind: str) -> list[Resource]:
    everything = resources.listed(neutron, kind)
    return [found for found in everything if (found["description"] or "").startswith(_MARKER)]


def _remove_from_catalog() -> None:
    keystone = Cloud("admin").keystone
    emptied, in_use = set(), set()
    for endpoint in resources.listed(keystone, "endpoint"):
        if endpoint["url"].startswith(layout.url("trefoil")):
            keystone("DELETE", f"/endpoints/{endpoint['id']}")
            emptied.add(endpoint["service_id"])
        else:
            in_use.add(endpoint["service_id"])
    for service_id in emptied - in_use:
        keystone("DELETE", f"/services/{service_id}")
