"""What the scenarios about Nova do with servers."""

from .. import layout, resources
from ..api import Cloud, Endpoint, Resource
from .tenant import Tenant, unique


def boot(tenant: Tenant, zone: str | None, hints: Resource | None = None, **fields: object) -> str:
    """Returns the server's id once it is active."""
    server = resources.tiny_server(unique("vm"), networks="none") | fields
    if zone:
        server["availability_zone"] = zone
    body = {"server": server, "os:scheduler_hints": hints or {}}
    server_id: str = tenant.cloud.nova("POST", "/servers", body)["server"]["id"]
    tenant.adopt(server_id)
    resources.await_status(tenant.cloud.nova, "server", server_id, "ACTIVE")
    return server_id


def act(nova: Endpoint, server_id: str, **action: object) -> None:
    nova("POST", f"/servers/{server_id}/action", action)


def used(nova: Endpoint, resource: str) -> int:
    return int(nova("GET", "/limits")["limits"]["absolute"][f"total{resource}Used"])


def pod_of(server_id: str) -> str:
    (pod,) = (pod for pod in layout.PODS if Cloud("admin", pod).nova.find(f"/servers/{server_id}"))
    return pod


def host_of(server_id: str) -> str:
    return str(resources.show(Cloud("admin").nova, "server", server_id)["OS-EXT-SRV-ATTR:host"])
