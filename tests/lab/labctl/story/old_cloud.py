"""Projects that have called the pods themselves, and the operator who adopts them."""

from collections.abc import Callable
from functools import partial

from .. import layout, resources
from ..api import Cloud, Endpoint, Resource
from . import operator
from .expect import eventually, expect_equal
from .leftovers import owned_in
from .project import ids_in, in_top_terms
from .router import detach_all
from .stage import Stage
from .tenant import CIDR, Tenant, unique

# In an order in which they can be deleted.
_KINDS = (
    "floatingip",
    "router",
    "port",
    "network",
    "subnetpool",
    "security_group",
    "address_group",
)
_SHOWN = *_KINDS, "subnet", "security_group_rule", "rbac_policy"
# One port at the top stands for all of these.
_PODS_OWN = "network:dhcp", "network:distributed"
# A pod's zones are those of its agents.
_DIFFERING = {"availability_zones"}
# The pod and the top each count their own changes.
HISTORY = "revision_number", "updated_at"


class OldProject:
    """A new project that works in `pod`, and has not called the top."""

    def __init__(self, tenant: Tenant, pod: str) -> None:
        self.tenant, self.pod, self.id = tenant, pod, tenant.project.id
        self.direct, self.pod_admin = tenant.project.member(pod), Cloud("admin", pod)
        self.top, self.id_in_pod = tenant.cloud, tenant.project.id_in(pod)
        self.words = layout.region(pod), f"--project={tenant.project.name}"

    def create(self, kind: str, /, **fields: object) -> Resource:
        return resources.create(self.direct.neutron, kind, **fields)

    def network(self, cidr: str = CIDR, **admins_fields: object) -> Resource:
        """Its MTU passes between the pods."""
        fields = {"name": unique("old"), "project_id": self.id_in_pod, "mtu": 1400, **admins_fields}
        network = resources.create(self.pod_admin.neutron, "network", **fields)
        self.create("subnet", network_id=network["id"], cidr=cidr, ip_version=4)
        return network

    def boot(self, network: Resource, hints: Resource | None = None, **fields: object) -> str:
        fields.setdefault("imageRef", self.tenant.image_in(self.pod))
        server = resources.tiny_server(unique("old"), networks=[{"uuid": network["id"]}], **fields)
        body = {"server": server, "os:scheduler_hints": hints or {}}
        server_id: str = self.direct.nova("POST", "/servers", body)["server"]["id"]
        self.tenant.adopt(server_id)
        resources.await_status(self.direct.nova, "server", server_id, "ACTIVE")
        return server_id

    def adopt(self) -> str:
        return operator.run("adopt", *self.words)

    def release(self) -> None:
        operator.run("release", *self.words)

    def expect_same_answers(self, *ignored: str) -> None:
        """The top shows all that the pod does, alike in each attribute that both have."""
        top = partial(answers, self.top.neutron)

        def differences() -> list[str]:
            return compare(in_top_terms(self.pod, answers(self.direct.neutron)), top(), *ignored)

        eventually(f"what the top shows otherwise than {self.pod}", differences, [])


class OldCloud:
    """Removes whatever its projects have at the end, be they adopted or not."""

    def __init__(self, stage: Stage) -> None:
        self._stage = stage
        self._project_ids: set[str] = set()
        stage.cleanup.callback(self._clear)

    def project(self, pod: str, user: str = "demo") -> OldProject:
        project = OldProject(self._stage.tenant(user), pod)
        self._project_ids.add(project.id)
        return project

    def _clear(self) -> None:
        _delete_all(self._stage.admin.neutron, self._project_ids)
        release_all(self._stage, lambda project_id: project_id in self._project_ids)
        for pod in layout.PODS:
            _delete_all(Cloud("admin", pod).neutron, ids_in(pod, self._project_ids))
            expect_equal(f"what is left in {pod}", owned_in(pod, self._project_ids), [])
        # An adoption may have mirrored an external network again meanwhile.
        _delete_all(self._stage.admin.neutron, self._project_ids)


def release_all(stage: Stage, is_chosen: Callable[[str], bool]) -> None:
    """A release also ends the project's adoptions from pods where it has nothing."""
    adoptions = resources.listed(stage.admin.trefoil, "adoption")
    for project_id, pod_id in {it["project_id"]: it["pod_id"] for it in adoptions}.items():
        if is_chosen(project_id):
            operator.run("release", pod_id, f"--project={project_id}")


def answers(neutron: Endpoint) -> dict[str, Resource]:
    """All that a user sees of Neutron, by kind and id."""
    return {
        f"{kind} {item['id']}": item
        for kind in _SHOWN
        for item in resources.listed(neutron, kind)
        if item.get("device_owner") not in _PODS_OWN
    }


def compare(old: dict[str, Resource], new: dict[str, Resource], *ignored: str) -> list[str]:
    """What `new` lacks or has otherwise, and what it adds of the same projects."""
    projects = {item["project_id"] for item in old.values()}
    added = [key for key in new.keys() - old.keys() if new[key]["project_id"] in projects]
    # Zed hides the subnets of another project's external network.
    added = [key for key in added if not new[key].get("router:external")]
    found = [f"{key} is new" for key in added]
    return found + _differences("", old, new, _DIFFERING.union(ignored), is_whole=True)


def _differences(
    path: str, old: object, new: object, ignored: set[str], is_whole: bool = False
) -> list[str]:
    if isinstance(old, dict) and isinstance(new, dict):
        names = (old.keys() if is_whole else old.keys() & new.keys()) - ignored
        pairs = [(f"{path} {name}", old[name], new.get(name)) for name in names]
    elif isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        ordered = zip(sorted(old, key=_order), sorted(new, key=_order), strict=True)
        pairs = [(path, *pair) for pair in ordered]
    else:
        is_blank = path.endswith("description") and not (old or new)
        return [] if old == new or is_blank else [f"{path}: {old!r} has become {new!r}"]
    return [line for pair in pairs for line in _differences(*pair, ignored)]


def _order(item: object) -> str:
    return str(item.get("id") or sorted(item.items()) if isinstance(item, dict) else item)


def _delete_all(neutron: Endpoint, project_ids: set[str]) -> None:
    for kind in _KINDS:
        for item in resources.listed(neutron, kind):
            is_networks = item.get("device_owner", "").startswith("network:")
            if item["project_id"] not in project_ids or is_networks:
                continue
            if kind == "router":
                resources.update(neutron, kind, item["id"], external_gateway_info={}, routes=[])
                detach_all(neutron, item["id"])
            # The pod keeps a mirrored network, for which the top then has a 409 and not a 404.
            neutron.discard(f"/{kind.replace('_', '-')}s/{item['id']}")
