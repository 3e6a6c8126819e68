"""The services that all pods use. A foreign pod has three of them for itself."""

import shutil

from . import config, database, layout, seed
from .openstack import ApiService, OpenStackService
from .process import Command
from .release import ZED, Release
from .service import Component, TcpService
from .shape import Shape

_PORTS = layout.ports()


class MariaDB(TcpService):
    name = port = "mariadb"
    templates = ("mariadb.cnf",)
    grace = 60

    def initialise(self) -> None:
        database.create_data_directory()

    def command(self) -> Command:
        return ["mariadbd", f"--defaults-file={self.conf()}"]

    def settle(self) -> None:
        database.create_account()


class Memcached(TcpService):
    name = port = "memcached"

    def command(self) -> Command:
        return [
            "memcached",
            "--user=nobody",
            "--listen=127.0.0.1",
            "--udp-port=0",
            f"--port={self.port_number()}",
            "--threads=1",
        ]


class Epmd(TcpService):
    """Erlang's name server. Started here, or RabbitMQ would leave one behind."""

    name = port = "epmd"

    def command(self) -> Command:
        return ["epmd", "-address", "127.0.0.1", "-port", str(_PORTS["epmd"])]


class RabbitMQ(TcpService):
    name = port = "rabbitmq"
    templates = ("rabbitmq.conf", "rabbitmq-definitions.json")
    needs = ("epmd",)
    grace = 20

    def command(self) -> Command:
        return ["/usr/lib/rabbitmq/bin/rabbitmq-server"]

    def environment(self) -> dict[str, str]:
        return {
            "HOME": str(self.home),
            "ERL_EPMD_ADDRESS": "127.0.0.1",
            "ERL_EPMD_PORT": str(_PORTS["epmd"]),
            "ERL_AFLAGS": "-kernel inet_dist_use_interface {127,0,0,1}",
            "RABBITMQ_NODENAME": "lab@localhost",
            "RABBITMQ_DIST_PORT": str(_PORTS["erlang"]),
            "RABBITMQ_CONFIG_FILE": str(self.conf()),
            "RABBITMQ_CONF_ENV_FILE": str(self.home / "rabbitmq-env.conf"),
            "RABBITMQ_ADVANCED_CONFIG_FILE": str(self.home / "advanced.config"),
            "RABBITMQ_ENABLED_PLUGINS_FILE": str(self.home / "plugins"),
            "RABBITMQ_MNESIA_BASE": str(self.home / "data"),
            "RABBITMQ_LOG_BASE": str(self.home),
            # One scheduler, and no spinning while it waits for work.
            "RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS": "+S 1 +sbwt none +sbwtdcpu none +sbwtdio none",
        }


class Keystone(ApiService):
    name = port = "keystone"
    templates = ("keystone.conf",)
    needs = ("mariadb", "memcached")
    application = "keystone.wsgi.api"

    def __init__(self, shape: Shape, scope: str = layout.SHARED) -> None:
        super().__init__(scope)
        self.shape = shape

    def initialise(self) -> None:
        manage = "keystone.cmd.manage"
        name = config.database_prefix(self.scope) + "keystone"
        self.create_database(name, "keystone", manage, "db_sync")
        for keys in "fernet-keys", "credential-keys":
            seed.key_repository(self.home / keys)
        self.manage(manage, "bootstrap", "--bootstrap-password", layout.PASSWORD)

    def settle(self) -> None:
        seed.accounts(self.scope)
        seed.catalog(self.shape, self.scope)


class Glance(OpenStackService):
    name = port = "glance"
    templates = ("glance.conf",)
    needs = ("keystone",)
    module = "glance.cmd.api"

    @property
    def release(self) -> Release:
        """Trefoil serves no images, so Debian's is enough."""
        return ZED

    def initialise(self) -> None:
        name = config.database_prefix(self.scope) + "glance"
        self.create_database(name, "glance", "glance.cmd.manage", "db", "sync")
        shutil.copy(self.release.data("glance") / "schema-image.json", self.home)

    def settle(self) -> None:
        if self.scope == layout.SHARED:
            seed.image()


def services(shape: Shape) -> list[Component]:
    return [MariaDB(), Memcached(), Epmd(), RabbitMQ(), Keystone(shape), Glance()]


def own_services(pod: str, shape: Shape) -> list[Component]:
    return [Memcached(pod), Keystone(shape, pod), Glance(pod)] if layout.is_foreign(pod) else []
