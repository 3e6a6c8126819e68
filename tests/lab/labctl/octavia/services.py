"""Octavia's API, worker and health manager."""

from contextlib import ExitStack
from dataclasses import dataclass

from .. import database, layout, probes, process, seed
from ..add_on import OCTAVIA
from ..api import Cloud
from ..namespace import Namespace
from ..openstack import ApiService, OpenStackService
from ..outside import outside
from ..process import Command
from ..progress import each
from . import certificates, image

AGENT_PORT = 9443
HEARTBEAT_PORT = 5555

_CERTIFICATES = layout.home(layout.SHARED, "octavia-certificates")
_CALLED = "keystone", "glance", "trefoil", "mariadb", "rabbitmq"


@dataclass(frozen=True)
class Management:
    """Where amphorae are made, and from where they are managed."""

    project_id: str
    network_id: str
    group_id: str
    controller: Namespace  # It has a port on that network.
    controller_address: str


def serve(cleanup: ExitStack, management: Management) -> None:
    """Runs Octavia, and lists it in the catalog, until `cleanup` closes."""
    OCTAVIA.install()
    certificates.create(_CERTIFICATES)
    _create_account(management.project_id)
    ports = [layout.ports()[name] for name in _CALLED]
    cleanup.enter_context(outside(ports, management.controller.name))
    api, *controllers = (kind(management) for kind in (_Api, _Worker, _HealthManager))
    for service in api, *controllers:
        cleanup.callback(service.stop)
        service.stop()
    _create_database(api)
    OCTAVIA.register(cleanup, layout.url("octavia"), "public")
    each(lambda service: service.start(), [api, *controllers])


class _Octavia(OpenStackService):
    templates: tuple[str, ...] = ("octavia.conf",)

    def __init__(self, management: Management) -> None:
        super().__init__()
        self.management = management

    def template_values(self) -> dict[str, str]:
        account = {
            "auth_type": "password",
            "auth_url": layout.KEYSTONE_URL,
            "username": "octavia",
            "password": layout.PASSWORD,
            "user_domain_name": "Default",
            "project_id": self.management.project_id,
        }
        return {
            "account": "\n".join(f"{key} = {value}" for key, value in account.items()),
            "certificates": str(_CERTIFICATES),
            "image_tag": image.TAG,
            "project_id": self.management.project_id,
            "network_id": self.management.network_id,
            "group_id": self.management.group_id,
            "controller_address": self.management.controller_address,
        }

    def environment(self) -> dict[str, str]:
        return super().environment() | {"PYTHONPATH": str(OCTAVIA.packages)}


class _Api(_Octavia, ApiService):
    name = "octavia-api"
    port = "octavia"
    application = "octavia.wsgi.api"


class _Controller(_Octavia):
    """One that talks to amphorae."""

    def command(self) -> Command:
        return [*self.management.controller.command(), *super().command()]


class _Worker(_Controller):
    name = "octavia-worker"
    module = "octavia.cmd.octavia_worker"

    def answers(self) -> bool:
        return probes.consuming("heat", "octavia_provisioning_v2")


class _HealthManager(_Controller):
    name = "octavia-health-manager"
    module = "octavia.cmd.health_manager"

    def answers(self) -> bool:
        return bool(self.management.controller.run("ss", "-Hlun", f"sport = {HEARTBEAT_PORT}"))


def _create_database(service: _Octavia) -> None:
    """An empty one each time, so that Octavia does not repair what a failed run has left."""
    service.home.mkdir(parents=True, exist_ok=True)
    service.configure()
    argv = service.release.program(
        "octavia.db.migration.cli", *service.config_options(), "upgrade", "head"
    )
    environment = process.ENVIRONMENT | service.environment()
    database.create_from_dump(
        "octavia",
        f"{service.release.name}/octavia",
        lambda: process.run(argv, service.home / "setup.log", environment),
    )


def _create_account(project_id: str) -> None:
    keystone = Cloud("admin").keystone
    service_id = seed.ensure(keystone, "project", {"name": "service", "domain_id": "default"})
    seed.grant_role(keystone, "octavia", "service", service_id)
    seed.grant_role(keystone, "octavia", "admin", project_id)
