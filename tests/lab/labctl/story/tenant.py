"""What a tenant does in a scenario. All of it is undone when the scenario ends."""

import itertools
import os
import secrets
from collections.abc import Sequence
from contextlib import ExitStack

from .. import layout, plug, resources
from ..api import Cloud, Resource
from ..progress import each
from .guest import Guest
from .project import Project

CIDR = "10.77.0.0/24"

_POD_IN = {layout.zone(pod): pod for pod in layout.PODS}
_guest_numbers = itertools.count(1)


def unique(name: str) -> str:
    """Copies keep the top's names, so a unique name finds them."""
    return f"story-{name}-{secrets.token_hex(3)}"


class Tenant:
    def __init__(self, cleanup: ExitStack, project: Project) -> None:
        self.project = project
        self.cloud = project.member()
        self._cleanup = cleanup
        self._servers: dict[str, list[str]] = {}  # The names of each one's guests.

    # Networking.

    def create(self, kind: str, /, **fields: object) -> Resource:
        return resources.temporary(self._cleanup, self.cloud.neutron, kind, **fields)

    def network(self, *hints: str, cidr: str = CIDR) -> Resource:
        """One of the default type, with a subnet."""
        network = self.create("network", name=unique("net"), availability_zone_hints=hints)
        self.subnet(network, cidr)
        return network

    def subnet(self, network: Resource, cidr: str = CIDR, **fields: object) -> Resource:
        place = {"network_id": network["id"], "cidr": cidr, "ip_version": 6 if ":" in cidr else 4}
        return resources.create(self.cloud.neutron, "subnet", **place, **fields)

    def port(self, network: Resource, **fields: object) -> Resource:
        return self.create("port", network_id=network["id"], **fields)

    def group(self, name: str) -> Resource:
        return self.create("security_group", name=unique(name))

    def allow(self, group: Resource, **rule: object) -> None:
        rule |= {"security_group_id": group["id"], "direction": "ingress"}
        resources.create(self.cloud.neutron, "security_group_rule", **rule)

    def ping_group(self) -> Resource:
        group = self.group("ping")
        self.allow(group, protocol="icmp", remote_ip_prefix="0.0.0.0/0")
        return group

    def ports_of(self, server_id: str) -> list[Resource]:
        return resources.listed(self.cloud.neutron, "port", device_id=server_id)

    # Servers.

    def image_in(self, pod: str) -> str:
        """For a boot that is made directly in the pod."""
        if not layout.is_foreign(pod):
            return layout.IMAGE_ID
        return resources.public_image(self._cleanup, Cloud("admin", pod).glance)

    def boot(self, zone: str, *attachments: Resource, groups: Sequence[Resource] = ()) -> str:
        """Ask for a server on networks or ports; returns its id without waiting."""
        networks = [
            {"port" if "mac_address" in item else "uuid": item["id"]} for item in attachments
        ]
        server = resources.tiny_server(unique("vm"), availability_zone=zone, networks=networks)
        if groups:
            server["security_groups"] = [{"name": group["name"]} for group in groups]
        server_id: str = resources.create(self.cloud.nova, "server", **server)["id"]
        self.adopt(server_id)
        return server_id

    def adopt(self, server_id: str) -> None:
        """Have a server deleted at the end."""
        self._servers[server_id] = []

    def plug(self, zone: str, server_id: str, cloud: Cloud | None = None) -> list[Guest]:
        """A guest for each port of a server, once it is active in `cloud` or else at the top.

        For a server that has moved, give its id in its pod.
        """
        cloud = cloud or self.cloud
        resources.await_status(cloud.nova, "server", server_id, "ACTIVE")
        listed = resources.listed(cloud.neutron, "port", device_id=server_id)
        ports = {port["mac_address"]: port for port in listed}
        name = f"story{os.getpid()}-{zone}-vm{next(_guest_numbers)}"
        # Noted first, since plugging can fail half way.
        self._servers[server_id] = plug.names(name, len(ports))
        plugged = plug.plug(_POD_IN[zone], server_id, name)
        return [
            Guest(name, server_id, ports[copy["mac_address"]]) for name, copy in plugged.items()
        ]

    def guest(self, zone: str, attachment: Resource, *groups: Resource) -> Guest:
        """Boot and plug a server with one port."""
        (guest,) = self.plug(zone, self.boot(zone, attachment, groups=groups))
        return guest

    def pingable_guests(self, network: Resource, *zones: str) -> list[Guest]:
        """One in each of `zones`, booted at the same time."""
        ping = self.ping_group()
        return each(lambda zone: self.guest(zone, network, ping), zones)

    def unplug(self, server_id: str) -> None:
        for name in self._servers[server_id]:
            plug.unplug(name)

    def delete_server(self, server_id: str) -> None:
        self.unplug(server_id)
        resources.delete(self.cloud.nova, "server", server_id)
        del self._servers[server_id]

    def delete_servers(self) -> None:
        each(self.delete_server, self._servers, limit=4)
