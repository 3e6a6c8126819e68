"""A pod whose Nova takes its quotas from Keystone."""

from urllib.parse import urlencode

from .. import resources
from .expect import expect_equal, refused
from .servers import boot, used
from .stage import Stage


def unified_limits(stage: Stage) -> None:
    """A project's limit in Keystone follows the top's quota, until the pod's operator sets it."""
    demo, keystone = stage.demo, stage.admin.keystone
    _lower_default(stage, "servers", 1)
    _lower_default(stage, "server_metadata_items", 2)

    # Keystone changes no default while a project has an exception to it.
    stage.cleanup.callback(_delete_limits, stage)

    def limits() -> list[tuple[str, str, int]]:
        own = resources.listed(keystone, "limit", project_id=demo.project.id)
        return [(it["region_id"], it["resource_name"], it["resource_limit"]) for it in own]

    stage.limit_servers(2)
    boot(demo, "az1")
    expect_equal("the project's limits", limits(), [])
    boot(demo, "az1")
    expect_equal("the project's limits", limits(), [("Pod1", "servers", 2)])

    stage.limit_servers(5)
    with refused(403, naming="metadata_items in zone az1: the zone has a limit of its own, of 2"):
        boot(demo, "az1", metadata={"a": "1", "b": "2"})
    boot(demo, "az1")
    expect_equal("the project's limits", limits(), [("Pod1", "servers", 5)])

    (own,) = resources.listed(keystone, "limit", project_id=demo.project.id)
    keystone("PATCH", f"/limits/{own['id']}", {"limit": {"resource_limit": 3}})
    with refused(403, naming="instances in zone az1: its operator limits this project to 3"):
        boot(demo, "az1")
    expect_equal("the operator's limit", limits(), [("Pod1", "servers", 3)])
    boot(demo, "az2")
    expect_equal("the servers that count", used(demo.cloud.nova, "Instances"), 4)


def _delete_limits(stage: Stage) -> None:
    keystone = stage.admin.keystone
    for limit in resources.listed(keystone, "limit", project_id=stage.demo.project.id):
        keystone.discard(f"/limits/{limit['id']}")


def _lower_default(stage: Stage, resource: str, limit: int) -> None:
    """Until the scenario ends."""
    keystone, which = stage.admin.keystone, {"region_id": "Pod1", "resource_name": resource}
    (found,) = keystone("GET", f"/registered_limits?{urlencode(which)}")["registered_limits"]

    def set_to(value: int) -> None:
        change = {"registered_limit": {"default_limit": value}}
        keystone("PATCH", f"/registered_limits/{found['id']}", change)

    stage.cleanup.callback(set_to, found["default_limit"])
    set_to(limit)
