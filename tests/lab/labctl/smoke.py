"""Boots servers in every pod, as an ordinary user, and removes them again."""

import os
from contextlib import ExitStack

from . import layout, plug, resources
from .api import Cloud, Resource
from .error import LabError
from .namespace import Namespace
from .progress import each, say
from .shape import Shape


def smoke() -> None:
    shape = Shape.required()
    each(lambda pod: _check(pod, shape.cinder), shape.pods)
    say("smoke test passed")


def _check(pod: str, cinder: bool) -> None:
    demo, admin = Cloud("demo", pod), Cloud("admin", pod)
    with ExitStack() as cleanup:
        network = resources.temporary(cleanup, demo.neutron, "network", name="smoke")["id"]
        resources.create(
            demo.neutron, "subnet", network_id=network, ip_version=4, cidr="10.99.0.0/24"
        )
        apart = {"server_group": {"name": "smoke", "policy": "anti-affinity"}}
        group = demo.nova("POST", "/os-server-groups", apart)["server_group"]["id"]
        cleanup.callback(demo.nova, "DELETE", f"/os-server-groups/{group}")
        servers = [_boot(cleanup, demo, network, group) for _ in layout.hosts(pod)]
        ports = [_bound_port(admin, server) for server in servers]
        hosts = sorted(port["binding:host_id"] for port in ports)
        if hosts != layout.hosts(pod):
            raise LabError(f"{pod}: expected a server on each host, got {hosts}")
        say(f"{pod}: servers are ACTIVE, ports bound on {' and '.join(hosts)}")
        _ping(cleanup, pod, servers, ports[1]["fixed_ips"][0]["ip_address"])
        say(f"{pod}: one pings the other")
        if cinder:
            _attach_volume(cleanup, demo, servers[0])
            say(f"{pod}: volume attached and detached")


def _boot(cleanup: ExitStack, demo: Cloud, network: str, group: str) -> str:
    request = {
        "server": resources.tiny_server("smoke", networks=[{"uuid": network}]),
        "os:scheduler_hints": {"group": group},
    }
    server: str = demo.nova("POST", "/servers", request)["server"]["id"]
    cleanup.callback(resources.delete, demo.nova, "server", server)
    resources.await_status(demo.nova, "server", server, "ACTIVE")
    return server


def _bound_port(admin: Cloud, server: str) -> Resource:
    (port,) = resources.listed(admin.neutron, "port", device_id=server)
    if port["binding:vif_type"] in ("unbound", "binding_failed"):
        raise LabError(f"port {port['id']} is {port['binding:vif_type']}")
    return port


def _ping(cleanup: ExitStack, pod: str, servers: list[str], address: str) -> None:
    """From the first server to the second, which has `address`."""
    names = [f"smoke-{os.getpid()}-{pod}-{side}" for side in "ab"]
    for server, name in zip(servers, names, strict=True):
        cleanup.callback(plug.unplug, name)
        plug.plug(pod, server, name)
    Namespace(names[0]).await_reply(address)


def _attach_volume(cleanup: ExitStack, demo: Cloud, server: str) -> None:
    volume = resources.temporary(cleanup, demo.cinder, "volume", name="smoke", size=1)["id"]
    resources.await_status(demo.cinder, "volume", volume, "available")
    attachments = f"/servers/{server}/os-volume_attachments"
    demo.nova("POST", attachments, {"volumeAttachment": {"volumeId": volume}})
    resources.await_status(demo.cinder, "volume", volume, "in-use")
    demo.nova("DELETE", f"{attachments}/{volume}")
    resources.await_status(demo.cinder, "volume", volume, "available")
