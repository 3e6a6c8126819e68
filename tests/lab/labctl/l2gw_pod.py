"""A fourth pod that is only a Neutron with Debian's networking-l2gw, and that plugin's agent.

The plugin needs Zed, and takes tunnel addresses from ML2/OVS agents, so no other pod can have it.
This pod has no hosts: one is entered into its database as such an agent would report it.
"""

import contextlib
import json
import uuid
from collections.abc import Iterator

from . import database, layout, process, resources
from .api import Cloud, Endpoint
from .install import L2GW_PLUGIN
from .namespace import Namespace
from .openstack import OpenStackService
from .release import ZED, Release

REGION = "Pod4"
HOST, HOST_TUNNEL_IP = "pod4-host1", "10.251.0.41"

_DATABASE = "pod4_neutron"
_PYTHON_PATH = {"PYTHONPATH": str(L2GW_PLUGIN / "usr/lib/python3/dist-packages")}


class _Part(OpenStackService):
    templates = ("l2gw-pod.conf",)

    @property
    def release(self) -> Release:
        return ZED

    def template_values(self) -> dict[str, str]:
        return {"user": "neutron"}

    def environment(self) -> dict[str, str]:
        return _PYTHON_PATH


class _Server(_Part):
    name, port = "l2gw-neutron", "l2gw_neutron"
    module = "lab_l2gw_server"

    def configure(self) -> None:
        """Every start is with an empty database, as the switch's is."""
        super().configure()
        database.create_from_dump(_DATABASE, f"{ZED.name}/neutron-l2gw", self._migrate)
        settings = json.dumps({"tunnel_types": ["vxlan"], "tunneling_ip": HOST_TUNNEL_IP})
        database.sql(
            f"INSERT INTO {_DATABASE}.agents (id, agent_type, `binary`, topic, host, created_at,"
            " started_at, heartbeat_timestamp, configurations)"
            f" VALUES ('{uuid.uuid4()}', 'Open vSwitch agent', 'neutron-openvswitch-agent', 'N/A',"
            f" '{HOST}', UTC_TIMESTAMP(), UTC_TIMESTAMP(), UTC_TIMESTAMP(), '{settings}')"
        )

    def _migrate(self) -> None:
        for project in "neutron", "networking-l2gw":
            words = *self.config_options(), "--subproject", project, "upgrade", "heads"
            argv = ZED.program("neutron.db.migration.cli", *words)
            process.run(argv, self.home / "setup.log", process.ENVIRONMENT | _PYTHON_PATH)


class _Agent(_Part):
    name = "l2gw-agent"
    module = "networking_l2gw.cmd.eventlet.agent"

    def answers(self) -> bool:
        return bool(database.sql(f"SELECT 1 FROM {_DATABASE}.physical_ports"))


def neutron() -> Endpoint:
    return Endpoint(layout.url("l2gw_neutron") + "/v2.0", Cloud("admin").keystone.headers)


@contextlib.contextmanager
def running() -> Iterator[None]:
    """Switch 2, which is this pod's own, must be running."""
    keystone = Cloud("admin").keystone
    with contextlib.ExitStack() as cleanup:
        for service in _Server(), _Agent():
            cleanup.callback(service.stop)
            service.start()
        keystone.discard(f"/regions/{REGION}")
        resources.temporary(cleanup, keystone, "region", id=REGION)
        (network,) = resources.listed(keystone, "service", type="network")
        place = {"service_id": network["id"], "region_id": REGION, "url": _Server().address()}
        for interface in "public", "internal":
            resources.temporary(cleanup, keystone, "endpoint", interface=interface, **place)
        yield


@contextlib.contextmanager
def server(mac: str, address: str, vni: int, switch_ip: str) -> Iterator[Namespace]:
    """A namespace that is both a server and its host, with a tunnel to the pod's switch."""
    host, fabric = Namespace(HOST), Namespace("fabric")
    name = layout.namespace(HOST)
    process.output("ip", "netns", "add", name)
    try:
        fabric.run(*f"ip link add {HOST} up master wan type veth peer wan netns {name}".split())
        for line in (
            "ethtool -K wan tx off",
            f"ip address add {HOST_TUNNEL_IP}/24 dev wan",
            "ip link set wan up",
            f"ip link add eth0 type vxlan id {vni} remote {switch_ip} dstport 4789",
            f"ip link set eth0 address {mac} up",
            f"ip address add {address} dev eth0",
        ):
            host.run(*line.split())
        yield host
    finally:
        process.output("ip", "netns", "delete", name)
