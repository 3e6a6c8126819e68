"""The last scenario of every run: all that the others deleted is gone everywhere."""

from functools import partial

from .. import layout, resources
from ..api import ApiError, Cloud, Resource
from ..shape import Shape
from .expect import eventually
from .gateway import Gateway
from .project import ids_in
from .stage import Stage

_Tag = tuple[tuple[str, object], ...]


def nothing_left(stage: Stage) -> None:
    """Nothing remains in the pods, the gateways, the routings or the pools.

    Copies of the default group stay until their grace period ends.
    """
    projects, admin_api = stage.run.project_ids, stage.admin.trefoil

    def ours(kind: str, **filters: str) -> list[Resource]:
        found = resources.listed(admin_api, kind, all_projects="true", **filters)
        return [item for item in found if item["project_id"] in projects]

    eventually("the routings", lambda: ours("routing"), [])
    eventually("the jobs that still fail", lambda: ours("job", status="FAIL"), [])
    for pod in layout.PODS:
        eventually(f"what is left in {pod}", partial(owned_in, pod, projects), [])
        eventually(f"the aggregates of no segment in {pod}", partial(_stray_aggregates, pod), [])

    eventually("the counterparts that trefoil has made", partial(_made_counterparts, stage), [])
    eventually("the routers' own networks", partial(_orphaned_helpers, stage), [])

    networks = {network["id"] for network in stage.run.networks}
    eventually(
        "the gateways that still hold a network",
        lambda: [pod for pod in layout.PODS if Gateway(pod).networks() & networks],
        [],
    )
    pod_ids = set(stage.pod_ids().values())
    tags = {_tag(it) for it in stage.run.networks if _has_pooled_tag(it, pod_ids)}
    eventually(
        "the tags that are not back in their pools",
        lambda: [tag for tag in tags if not _is_released(stage, tag, networks)],
        [],
    )


def owned_in(pod: str, projects: set[str]) -> list[str]:
    """A gateway's port is not the project's, but cannot outlast its network."""
    admin, projects = Cloud("admin", pod), ids_in(pod, projects)
    servers = resources.everybodys(admin.nova, "server")
    found = [f"server {item['id']}" for item in servers if item["tenant_id"] in projects]
    if Shape.current().cinder:
        volumes = resources.everybodys(admin.cinder, "volume")
        owner = "os-vol-tenant-attr:tenant_id"
        found += [f"volume {item['id']}" for item in volumes if item[owner] in projects]
    for kind in (
        "network",
        "subnet",
        "port",
        "security_group",
        "rbac_policy",
        "router",
        "floatingip",
        "trunk",
        "policy",
    ):
        found += [
            f"{kind} {item['id']}"
            for item in resources.listed(admin.neutron, kind)
            # A pod makes a default group of its own for every project.
            if item["project_id"] in projects and item.get("name") != "default"
        ]
    return found


def _made_counterparts(stage: Stage) -> list[str]:
    """As the foreign pods' own Keystones list them."""
    return [
        project["name"]
        for pod in filter(layout.is_foreign, layout.PODS)
        for project in resources.listed(Cloud("admin", pod).keystone, "project")
        if any(own in project["description"] for own in stage.run.project_ids)
    ]


def _stray_aggregates(pod: str) -> list[str]:
    admin, prefix = Cloud("admin", pod), "Neutron segment id "
    names = [found["name"] for found in admin.nova("GET", "/os-aggregates")["aggregates"]]
    wanted = {prefix + segment["id"] for segment in resources.listed(admin.neutron, "segment")}
    return [name for name in names if name.startswith(prefix) and name not in wanted]


def _orphaned_helpers(stage: Stage) -> list[str]:
    """Bridge networks and stand-ins, anywhere, whose router or interface has gone."""
    top = stage.admin.neutron
    owners = {item["id"] for kind in ("router", "port") for item in resources.listed(top, kind)}
    return [
        f"{network['name']} in {scope}"
        for scope in layout.SCOPES
        for network in resources.listed(Cloud("admin", scope).neutron, "network")
        if network["name"].startswith(("trefoil-bridge-", "trefoil-stand-in-"))
        and network["name"][-36:] not in owners
    ]


def _has_pooled_tag(network: Resource, pod_ids: set[str]) -> bool:
    """A pod's own pools go with it, and one that is registered again has a new id."""
    if network["router:external"]:
        return False  # Its pod has chosen the tag.
    pod_id = (network.get("provider:physical_network") or "").partition("#")[2]
    return bool(network.get("provider:segmentation_id")) and (not pod_id or pod_id in pod_ids)


def _tag(network: Resource) -> _Tag:
    """The provider attributes that ask for the same VLAN id or VNI."""
    provider = (item for item in network.items() if item[0].startswith("provider:") and item[1])
    return tuple(sorted(provider))


def _is_released(stage: Stage, tag: _Tag, former_holders: set[str]) -> bool:
    """Whether it can be taken, or somebody else who uses the lab has taken it."""
    neutron, provider = stage.admin.neutron, dict(tag)
    try:
        again = resources.create(neutron, "network", **provider)
    except ApiError as error:
        if error.status != 409:
            raise
        return any(
            network.get("provider:segmentation_id") == provider["provider:segmentation_id"]
            for network in resources.listed(neutron, "network")
            if network["id"] not in former_holders
        )
    resources.delete(neutron, "network", again["id"])
    return True
