"""What a pod's operator sets in the pod stays as it is."""

from collections.abc import Iterable

from .. import layout, resources
from ..api import Cloud
from .expect import eventually, expect_equal, refused
from .servers import boot
from .stage import Stage
from .tenant import unique


def operators_limits(stage: Stage) -> None:
    """A project's caps in a pod's Nova, Cinder and Neutron hold, and add up at the top.

    In pod2 and pod3, since pod1 may have unified limits.
    """
    demo, zones = stage.demo, {"pod2": "az2", "pod3": "az3"}
    network = demo.network()
    for pod, zone in zones.items():
        operator, project = Cloud("admin", pod), demo.project.id_in(pod)
        path = f"/os-quota-sets/{project}"
        for api, limits in (operator.nova, {"instances": 0}), (operator.cinder, {"volumes": 0}):
            stage.cleanup.callback(api.discard, path)
            api("PUT", path, {"quota_set": limits})
        resources.update(operator.neutron, "quota", project, floatingip=1, port=0)

        with refused(403, naming=f"instances in zone {zone}: its operator limits"):
            boot(demo, zone)
        with refused(413, naming=f"zone {zone}"):
            resources.create(demo.cloud.cinder, "volume", size=1, availability_zone=zone)
        operator.nova("PUT", path, {"quota_set": {"instances": 25}})
        with refused(403, naming="port"):
            demo.boot(zone, network)
        kept = (
            operator.cinder("GET", path)["quota_set"]["volumes"],
            resources.show(operator.neutron, "quota", project)["port"],
        )
        expect_equal(f"{pod}'s limits", kept, (0, 0))

    limits = demo.cloud.nova("GET", f"/os-quota-sets/{demo.project.id}")["quota_set"]
    expect_equal("the top's limit", limits["instances"], 25 * len(_trusted(zones)))
    public = stage.external_network("Pod3", "198.51.100.0/24")
    demo.create("floatingip", floating_network_id=public["id"])
    with refused(409, naming="floatingip"):
        demo.create("floatingip", floating_network_id=public["id"])


def raise_taken_back(stage: Stage) -> None:
    """A raise of a quota is not repeated once the pod's operator has taken it back.

    The operator sets a limit that trefoil has raised back to the pod's default.
    """
    demo, path = stage.demo, f"/os-quota-sets/{stage.demo.project.id}"
    stage.cleanup.callback(stage.admin.nova.discard, path)
    stage.admin.nova("PUT", path, {"quota_set": {"metadata_items": 200}})
    many = {f"key{number}": "" for number in range(150)}
    for pod in "pod2", "pod3":
        operator, zone = Cloud("admin", pod).nova, layout.zone(pod)
        path = f"/os-quota-sets/{demo.project.id_in(pod)}"
        stage.cleanup.callback(operator.discard, path)
        boot(demo, zone, metadata=many)
        default = operator("GET", f"{path}/defaults")["quota_set"]["metadata_items"]
        operator("PUT", path, {"quota_set": {"metadata_items": default}})
        with refused(403, naming=f"its operator limits this project to {default}"):
            boot(demo, zone, metadata=many)
        expect_equal("the limit", operator("GET", path)["quota_set"]["metadata_items"], default)


def caps_of_the_owner(stage: Stage) -> None:
    """A project's caps count also when an admin creates for it.

    Its cap is above the top's default of ten routers.
    """
    neutron = stage.admin.neutron
    for pod in _trusted(layout.PODS):
        project = stage.tenant("demo").project.id
        resources.update(Cloud("admin", pod).neutron, "quota", project, router=11)
        for _ in range(11):
            resources.temporary(stage.cleanup, neutron, "router", project_id=project)
        with refused(409, naming="router"):
            resources.create(neutron, "router", project_id=project)


def operators_catalog(stage: Stage) -> None:
    """A pod's changes to its own flavor and volume type stay, and the top follows them.

    The changes are to access and specs, and a deletion. The copies in other pods follow too.
    """
    demo, project, name = stage.demo, stage.demo.project.id, unique("own")
    operator = Cloud("admin", "pod2")
    size = {"vcpus": 1, "ram": 64, "disk": 1, "os-flavor-access:is_public": False}
    flavor = resources.temporary(stage.cleanup, operator.nova, "flavor", name=name, **size)
    private = {"name": name, "os-volume-type-access:is_public": False}
    volume_type = operator.cinder("POST", "/types", {"volume_type": private})["volume_type"]
    flavor_path, type_path = f"/flavors/{flavor['id']}", f"/types/{volume_type['id']}"
    stage.cleanup.callback(operator.cinder.discard, type_path)

    def offers(cloud: Cloud) -> list[bool]:
        types = cloud.cinder("GET", "/types?is_public=none")["volume_types"]
        return [bool(cloud.nova.find(flavor_path)), any(it["name"] == name for it in types)]

    def awaited(what: str, clouds: list[Cloud], wanted: bool) -> None:
        stage.resync()
        eventually(what, lambda: {it for cloud in clouds for it in offers(cloud)}, {wanted})

    tenants = [demo.cloud, *(demo.project.member(pod) for pod in layout.PODS)]
    for verb, is_offered in ("add", True), ("remove", False):
        operator.nova("POST", f"{flavor_path}/action", {f"{verb}TenantAccess": {"tenant": project}})
        access = {f"{verb}ProjectAccess": {"project": project}}
        operator.cinder("POST", f"{type_path}/action", access)
        operator.nova("POST", f"{flavor_path}/os-extra_specs", {"extra_specs": {verb: "yes"}})
        awaited("the project's access", tenants, is_offered)
    for cloud in operator, stage.admin:
        specs = cloud.nova("GET", f"{flavor_path}/os-extra_specs")["extra_specs"]
        expect_equal("the flavor's specs", specs, {"add": "yes", "remove": "yes"})

    operator.nova.discard(flavor_path)
    operator.cinder.discard(type_path)
    admins = [stage.admin, *(Cloud("admin", pod) for pod in layout.PODS)]
    awaited("the flavor and the type", admins, False)


def _trusted(pods: Iterable[str]) -> list[str]:
    """A foreign pod's caps hold there, but raise none of the top's limits."""
    return [pod for pod in pods if not layout.is_foreign(pod)]
