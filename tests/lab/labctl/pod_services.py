"""The services of one pod."""

from . import config, database, layout, seed
from .api import Cloud
from .dataplane import Dataplane
from .progress import wait_for
from .service import Component, EventletService, RpcService, UwsgiService


class Placement(UwsgiService):
    name = port = "placement"
    templates = ("placement.conf",)
    needs = ("mariadb",)
    script = "/usr/bin/placement-api"

    def environment(self) -> dict[str, str]:
        return {"OS_PLACEMENT_CONFIG_DIR": str(self.home)}

    def initialise(self) -> None:
        database.create_from_dump(
            f"{self.scope}_placement",
            "placement",
            lambda: self.manage("placement.cmd.manage", "db", "sync"),
        )


class Neutron(EventletService):
    name = port = "neutron"
    templates = ("neutron.conf",)
    needs = ("mariadb", "rabbitmq", "dataplane")
    module = "neutron.cmd.eventlet.server"

    def initialise(self) -> None:
        database.create_from_dump(
            f"{self.scope}_neutron",
            "neutron",
            lambda: self.manage(
                "neutron.db.migration.cli", "--subproject", "neutron", "upgrade", "heads"
            ),
        )


class NovaApi(EventletService):
    name = "nova-api"
    port = "nova"
    templates = ("nova.conf", "nova-databases.conf")
    needs = ("keystone", "rabbitmq")
    module = "nova.cmd.api_os_compute"

    def initialise(self) -> None:
        def manage(*args: str) -> None:
            self.manage("nova.cmd.manage", *args)

        pod = self.scope
        database.create_from_dump(f"{pod}_nova_api", "nova_api", lambda: manage("api_db", "sync"))
        for name in f"{pod}_nova", f"{pod}_nova_cell0":
            database.create_from_dump(name, "nova", lambda: manage("db", "sync", "--local_cell"))
        manage(
            "cell_v2",
            "map_cell0",
            "--database_connection",
            f"{config.database_url()}/{pod}_nova_cell0",
        )
        manage("cell_v2", "create_cell", "--name", "cell1")

    def settle(self) -> None:
        seed.flavors(self.scope)


class NovaConductor(RpcService):
    name = "nova-conductor"
    templates = NovaApi.templates
    needs = ("nova-api", "placement")
    module = "nova.cmd.conductor"
    queue = "conductor"


class NovaScheduler(NovaConductor):
    name = "nova-scheduler"
    module = "nova.cmd.scheduler"
    queue = "scheduler"


class NovaCompute(RpcService):
    templates = ("nova.conf",)
    needs = ("nova-conductor",)
    module = "nova.cmd.compute"

    def __init__(self, pod: str, index: int) -> None:
        self.name = f"nova-compute{index}"
        self.host = layout.hosts(pod)[index - 1]
        self.queue = f"compute.{self.host}"
        super().__init__(pod)

    def template_values(self) -> dict[str, str]:
        return {"host": self.host}


class CinderApi(EventletService):
    name = "cinder-api"
    port = "cinder"
    templates = ("cinder.conf",)
    needs = ("mariadb", "rabbitmq")
    module = "cinder.cmd.api"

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
    templates = ("cinder.conf",)
    needs = ("cinder-scheduler", "keystone")
    module = "cinder.cmd.volume"
    queue = "cinder-volume"


def services(pod: str, cinder: bool) -> list[Component]:
    found: list[Component] = [
        Dataplane(pod),
        Placement(pod),
        Neutron(pod),
        NovaApi(pod),
        NovaConductor(pod),
        NovaScheduler(pod),
        NovaCompute(pod, 1),
        NovaCompute(pod, 2),
    ]
    if cinder:
        found += [CinderApi(pod), CinderScheduler(pod), CinderVolume(pod)]
    return found


def wait_until_usable(pod: str, cinder: bool) -> None:
    """What a pod needs beyond each of its services answering."""
    admin = Cloud("admin", pod)
    hosts = set(layout.hosts(pod))

    def chassis_alive() -> bool:
        agents = admin.neutron("GET", "/agents")["agents"]
        return hosts <= {agent["host"] for agent in agents if agent["alive"]}

    def computes_alive() -> bool:
        found = admin.nova("GET", "/os-services?binary=nova-compute")["services"]
        return hosts <= {service["host"] for service in found if service["state"] == "up"}

    if not hosts <= set(database.sql(f"SELECT host FROM {pod}_nova_api.host_mappings")):
        NovaApi(pod).manage("nova.cmd.manage", "cell_v2", "discover_hosts")
    wait_for(f"the OVN chassis of {pod}", chassis_alive)
    wait_for(f"heartbeats from the compute hosts of {pod}", computes_alive)
    if cinder:
        wait_for(
            f"the storage pool of {pod}",
            lambda: admin.cinder("GET", "/scheduler-stats/get_pools")["pools"],
        )
