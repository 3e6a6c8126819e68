"""What the scenarios about Nova do with servers."""

from contextlib import ExitStack

from .. import layout, resources
from ..api import Cloud, Endpoint, Resource
from .tenant import Tenant, unique

_PUBLIC_KEY = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIJdD7y3aLq454yWBdwLWbieU1ebz9/cu7/QEXn9OIeZJ"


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


def root_disk(image_id: str) -> Resource:
    """Nova adds this mapping only to a request that has no others."""
    return {"source_type": "image", "destination_type": "local", "uuid": image_id, "boot_index": 0}


def key_pair(cleanup: ExitStack, nova: Endpoint) -> str:
    """Returns its name."""
    name = unique("key")
    nova("POST", "/os-keypairs", {"keypair": {"name": name, "public_key": _PUBLIC_KEY}})
    cleanup.callback(nova.discard, f"/os-keypairs/{name}")
    return name


def server_group(cleanup: ExitStack, nova: Endpoint, policy: str) -> str:
    body = {"server_group": {"name": unique("group"), "policy": policy}}
    group_id: str = nova("POST", "/os-server-groups", body)["server_group"]["id"]
    cleanup.callback(nova.discard, f"/os-server-groups/{group_id}")
    return group_id


def act(nova: Endpoint, server_id: str, **action: object) -> None:
    nova("POST", f"/servers/{server_id}/action", action)


def used(nova: Endpoint, resource: str) -> int:
    return int(nova("GET", "/limits")["limits"]["absolute"][f"total{resource}Used"])


def pod_of(server_id: str) -> str:
    (pod,) = (pod for pod in layout.PODS if Cloud("admin", pod).nova.find(f"/servers/{server_id}"))
    return pod


def host_of(server_id: str) -> str:
    return str(resources.show(Cloud("admin").nova, "server", server_id)["OS-EXT-SRV-ATTR:host"])
