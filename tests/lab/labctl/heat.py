"""Stock Heat in region Central. It is installed when it is first started."""

from contextlib import ExitStack

from . import database, layout, probes, process, seed
from .add_on import HEAT
from .api import Cloud
from .openstack import ApiService, OpenStackService
from .progress import each


def serve(cleanup: ExitStack) -> None:
    """Runs Heat, and lists it in the catalog, until `cleanup` closes."""
    HEAT.install()
    _create_accounts()
    services = _Engine(), _Api()
    for service in services:
        cleanup.callback(service.stop)
        service.stop()
    HEAT.register(cleanup, url("%(project_id)s"), "public", "internal")
    each(lambda service: service.start(), services)


def url(project_id: str) -> str:
    return f"{layout.url('heat')}/v1/{project_id}"


class _Heat(OpenStackService):
    templates: tuple[str, ...] = ("heat.conf",)

    def template_values(self) -> dict[str, str]:
        return {"data": str(HEAT.packages / "etc/heat")}

    def environment(self) -> dict[str, str]:
        return super().environment() | {"PYTHONPATH": str(HEAT.packages)}


class _Api(_Heat, ApiService):
    name = "heat-api"
    port = "heat"
    application = "heat.wsgi.api"


class _Engine(_Heat):
    name = "heat-engine"
    module = "heat.cmd.engine"

    def initialise(self) -> None:
        database.create("heat")
        argv = self.release.program("heat.cmd.manage", *self.config_options(), "db_sync")
        process.run(argv, self.home / "setup.log", process.ENVIRONMENT | self.environment())

    def answers(self) -> bool:
        return probes.consuming("heat", "engine")


def _create_accounts() -> None:
    """Heat's own user, and the domain in which it makes a project for each stack."""
    keystone = Cloud("admin").keystone
    project_id = seed.ensure(keystone, "project", {"name": "service", "domain_id": "default"})
    seed.grant_role(keystone, "heat", "service", project_id)
    domain_id = seed.ensure(keystone, "domain", {"name": "heat"})
    account = {"name": "heat_domain_admin", "domain_id": domain_id}
    user_id = seed.ensure(keystone, "user", account, password=layout.PASSWORD)
    role_id = seed.ensure(keystone, "role", {"name": "admin"})
    keystone("PUT", f"/domains/{domain_id}/users/{user_id}/roles/{role_id}")
    seed.ensure(keystone, "role", {"name": "heat_stack_user"})
