"""Stock Heat in region Central. It is installed when it is first started."""

import filecmp
import os
import shutil
from contextlib import ExitStack

from . import database, layout, probes, process, resources, seed
from .api import Cloud
from .openstack import ApiService, OpenStackService
from .progress import each, say
from .release import CURRENT, VENV

_REQUIREMENTS = layout.SOURCE / "current/heat.txt"
# What Heat needs beyond the current release's environment, where no other service sees it.
_PACKAGES = layout.CACHE / "heat"


def serve(cleanup: ExitStack) -> None:
    """Runs Heat, and lists it in the catalog, until `cleanup` closes."""
    _install()
    _create_accounts()
    services = _Engine(), _Api()
    for service in services:
        cleanup.callback(service.stop)
        service.stop()
    _register(cleanup)
    each(lambda service: service.start(), services)


def url(project_id: str) -> str:
    return f"{layout.url('heat')}/v1/{project_id}"


class _Heat(OpenStackService):
    templates: tuple[str, ...] = ("heat.conf",)

    def template_values(self) -> dict[str, str]:
        return {"data": str(_PACKAGES / "etc/heat")}

    def environment(self) -> dict[str, str]:
        return super().environment() | {"PYTHONPATH": str(_PACKAGES)}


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


def _install() -> None:
    installed = _PACKAGES / _REQUIREMENTS.name
    if installed.exists() and filecmp.cmp(_REQUIREMENTS, installed, shallow=False):
        return
    say("installing Heat")
    shutil.rmtree(_PACKAGES, ignore_errors=True)
    log = layout.CACHE / "heat-install.log"
    pip = VENV / "bin/pip", "install", "--no-deps", "--no-compile", "--use-pep517"
    # With the caller's environment, which says how to reach the package index.
    process.run([*pip, f"--target={_PACKAGES}", f"--requirement={_REQUIREMENTS}"], log, os.environ)
    process.run([CURRENT.python, "-m", "compileall", "-q", "-x", "/tests/", _PACKAGES], log)
    shutil.copy(_REQUIREMENTS, installed)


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


def _register(cleanup: ExitStack) -> None:
    keystone = Cloud("admin").keystone
    service_id = seed.ensure(keystone, "service", {"type": "orchestration"}, name="heat")
    # Its endpoints go with it.
    cleanup.callback(resources.delete, keystone, "service", service_id)
    for interface in "public", "internal":
        place = {"service_id": service_id, "region_id": layout.region(layout.SHARED)}
        seed.ensure(
            keystone, "endpoint", place | {"interface": interface}, url=url("%(project_id)s")
        )
