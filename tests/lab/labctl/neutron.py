"""A pod's Neutron servers."""

from . import layout, probes
from .openstack import ApiService, OpenStackService
from .shape import Shape


class Configured(OpenStackService):
    """Reads the settings that all of a pod's Neutron has in common."""

    def __init__(self, pod: str) -> None:
        super().__init__(pod)
        back_end = "neutron-ovs.conf" if pod == layout.OVS_POD else "neutron-ovn.conf"
        self.templates = "neutron.conf", back_end

    def template_values(self) -> dict[str, str]:
        shape = Shape.current()
        return super().template_values() | {
            "dhcp_agents": str(shape.dhcp_agents),
            "ha": str(shape.routers == "ha"),
            "distributed": str(shape.routers == "distributed"),
            "firewall": "iptables_hybrid" if shape.firewall == "hybrid" else shape.firewall,
        }


class Neutron(Configured, ApiService):
    name = port = "neutron"
    needs = ("mariadb", "rabbitmq", "dataplane")
    module, application = "neutron.cmd.eventlet.server", "neutron.wsgi.api"

    def initialise(self) -> None:
        migration = "neutron.db.migration.cli", "--subproject", "neutron", "upgrade", "heads"
        self.create_database(f"{self.scope}_neutron", "neutron", *migration)


class PeriodicWorkers(Configured):
    """Zed's server has this and the next two inside it."""

    name = "neutron-periodic"
    needs = ("neutron",)
    module = "neutron.cmd.server:main_periodic"

    def answers(self) -> bool:
        return self.running()


class OvnMaintenance(PeriodicWorkers):
    name = "neutron-maintenance"
    module = "neutron.cmd.server:main_ovn_maintenance"


class RpcServer(Configured):
    name = "neutron-rpc"
    needs = ("neutron",)
    module = "neutron.cmd.server:main_rpc"

    def answers(self) -> bool:
        return probes.consuming(self.scope, "q-plugin")
