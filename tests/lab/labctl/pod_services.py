"""The services of one pod."""

from . import config, database, layout, ovs_host, seed, unified_limits
from .api import Cloud
from .dataplane import Dataplane
from .neutron import Neutron, OvnMaintenance, PeriodicWorkers, RpcServer
from .openstack import ApiService, OpenStackService, RpcService, uwsgi_options
from .process import Command
from .progress import wait_for
from .release import ZED
from .service import Component
from .shape import Shape


class Placement(ApiService):
    name = port = "placement"
    templates = ("placement.conf",)
    needs = ("mariadb",)
    application = "placement.wsgi.api"

    def command(self) -> Command:
        if self.release != ZED:
            return super().command()
        return ["uwsgi_python3", *uwsgi_options(self), "--wsgi-file=/usr/bin/placement-api"]

    def initialise(self) -> None:
        migration = "placement.cmd.manage", "db", "sync"
        self.create_database(f"{self.scope}_placement", "placement", *migration)


class _Nova(OpenStackService):
    templates: tuple[str, ...] = "nova.conf", "nova-databases.conf"

    def has_unified_limits(self) -> bool:
        return self.scope == unified_limits.POD and Shape.current().unified_limits

    def template_values(self) -> dict[str, str]:
        driver = "UnifiedLimitsDriver" if self.has_unified_limits() else "DbQuotaDriver"
        return super().template_values() | {"quota_driver": driver}


class NovaApi(_Nova, ApiService):
    name = "nova-api"
    port = "nova"
    needs = ("keystone", "rabbitmq")
    module, application = "nova.cmd.api_os_compute", "nova.wsgi.osapi_compute"

    def wsgi_config_files(self) -> tuple[str, ...]:
        """Nova takes the first for its paste pipeline."""
        return str(self.release.data("nova") / "api-paste.ini"), *self.templates

    def initialise(self) -> None:
        pod, manage = self.scope, "nova.cmd.manage"
        self.create_database(f"{pod}_nova_api", "nova_api", manage, "api_db", "sync")
        for name in f"{pod}_nova", f"{pod}_nova_cell0":
            self.create_database(name, "nova", manage, "db", "sync", "--local_cell")
        cell0 = f"{config.database_url()}/{pod}_nova_cell0"
        self.manage(manage, "cell_v2", "map_cell0", "--database_connection", cell0)
        self.manage(manage, "cell_v2", "create_cell", "--name", "cell1")

    def settle(self) -> None:
        seed.flavors(self.scope)
        if self.has_unified_limits():
            unified_limits.register()


class NovaConductor(_Nova, RpcService):
    name = "nova-conductor"
    needs = ("nova-api", "placement")
    module = "nova.cmd.conductor"
    queue = "conductor"


class NovaScheduler(NovaConductor):
    name = "nova-scheduler"
    module = "nova.cmd.scheduler"
    queue = "scheduler"


class NovaCompute(_Nova, RpcService):
    templates: tuple[str, ...] = ("nova.conf",)
    needs: tuple[str, ...] = ("nova-conductor",)
    module = "nova.cmd.compute"

    def __init__(self, pod: str, index: int) -> None:
        self.name = f"nova-compute{index}"
        self.host = layout.host(pod, index)
        self.queue = f"compute.{self.host}"
        super().__init__(pod)

    def template_values(self) -> dict[str, str]:
        return super().template_values() | {"host": self.host}


class CinderApi(ApiService):
    name = "cinder-api"
    port = "cinder"
    templates = ("cinder.conf",)
    needs = ("mariadb", "rabbitmq")
    module, application = "cinder.cmd.api", "cinder.wsgi.api"

    def initialise(self) -> None:
        # Not from a dump: the migrations make up the id of the default volume
        # type, and separate clouds would not agree on it.
        database.create(f"{self.scope}_cinder")
        self.manage("cinder.cmd.manage", "db", "sync")


class CinderScheduler(RpcService):
    name = "cinder-scheduler"
    templates = ("cinder.conf",)
    needs = ("cinder-api",)
    module = "cinder.cmd.scheduler"
    queue = "cinder-scheduler"


class CinderVolume(RpcService):
    name = "cinder-volume"
    templates: tuple[str, ...] = ("cinder.conf",)
    needs = ("cinder-scheduler", "keystone")
    module = "cinder.cmd.volume"
    back_end = "null"

    def __init__(self, pod: str) -> None:
        self.queue = f"cinder-volume.{pod}-controller@{self.back_end}"
        super().__init__(pod)


def services(pod: str, shape: Shape) -> list[Component]:
    found: list[Component] = [Dataplane(pod), Placement(pod), Neutron(pod)]
    if pod == layout.OVS_POD:
        found += [PeriodicWorkers(pod), RpcServer(pod), *ovs_host.services(pod)]
    elif shape.release(pod) != ZED:
        found += [PeriodicWorkers(pod), OvnMaintenance(pod)]
    found += [NovaApi(pod), NovaConductor(pod), NovaScheduler(pod)]
    found += [NovaCompute(pod, 1), NovaCompute(pod, 2)]
    if shape.cinder:
        found += [CinderApi(pod), CinderScheduler(pod), CinderVolume(pod)]
    return found


def wait_until_usable(pod: str, cinder: bool) -> None:
    """What a pod needs beyond each of its services answering."""
    admin = Cloud("admin", pod)
    hosts = set(layout.hosts(pod))

    def switches_alive() -> bool:
        agents = admin.neutron("GET", "/agents")["agents"]
        return hosts <= {agent["host"] for agent in agents if agent["alive"]}

    def computes_alive() -> bool:
        found = admin.nova("GET", "/os-services?binary=nova-compute")["services"]
        return hosts <= {service["host"] for service in found if service["state"] == "up"}

    if not hosts <= set(database.sql(f"SELECT host FROM {pod}_nova_api.host_mappings")):
        NovaApi(pod).manage("nova.cmd.manage", "cell_v2", "discover_hosts")
    wait_for(f"the switches of {pod}", switches_alive)
    wait_for(f"heartbeats from the compute hosts of {pod}", computes_alive)
    if cinder:
        wait_for(
            f"the storage pool of {pod}",
            lambda: admin.cinder("GET", "/scheduler-stats/get_pools")["pools"],
        )
