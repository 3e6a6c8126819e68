"""What the top says of servers and volumes has the JSON types that a stock pod gives it."""

from collections.abc import Iterator
from typing import Any

from .. import layout, resources
from ..api import ApiError, Cloud, Endpoint
from .expect import expect_equal
from .stage import Stage
from .tenant import unique

# The top hides its marker, and lists no zone `internal` with the pods' controllers.
_HIDDEN = ".trefoil:marker", "-controller"


def json_types(stage: Stage) -> None:
    """Nova's and Cinder's answers have the same JSON types at the top as in the Zed pod.

    That covers servers, flavors, volumes, quotas and the rest. Everything is made in pod2 through
    the top, and then read from both.
    """
    top, pod = (Cloud("admin", scope) for scope in (layout.SHARED, "pod2"))
    own_top, own_pod = stage.demo.cloud, stage.demo.project.member("pod2")
    compute, volume = _compute_paths(stage), _volume_paths(stage)
    # Zed still shows a flavor's projects to anybody.
    for_members = [path for path in compute if not path.endswith("/os-flavor-access")]
    differences: set[str] = set()
    for ours, stock, paths in (top, pod, compute), (own_top, own_pod, for_members):
        for version in "compute 2.1", "compute 2.93":
            differences.update(_compare(ours.nova.at(version), stock.nova.at(version), paths))
        for version in "volume 3.0", "volume 3.70":
            differences.update(_compare(ours.cinder.at(version), stock.cinder.at(version), volume))
    expect_equal("the differences", sorted(differences), [])


def _compute_paths(stage: Stage) -> list[str]:
    demo, nova, name = stage.demo, stage.demo.cloud.nova, unique("types")
    size = {"vcpus": 1, "ram": 64, "disk": 1, "os-flavor-access:is_public": False}
    flavor = resources.temporary(stage.cleanup, stage.admin.nova, "flavor", name=name, **size)["id"]
    stage.admin.nova("POST", f"/flavors/{flavor}/os-extra_specs", {"extra_specs": {"story": 1}})
    access = {"addTenantAccess": {"tenant": demo.project.id}}
    stage.admin.nova("POST", f"/flavors/{flavor}/action", access)
    nova("POST", "/os-keypairs", {"keypair": {"name": name}})
    stage.cleanup.callback(nova.discard, f"/os-keypairs/{name}")
    made = nova("POST", "/os-server-groups", {"server_group": {"name": name, "policy": "affinity"}})
    group = made["server_group"]["id"]
    stage.cleanup.callback(nova.discard, f"/os-server-groups/{group}")

    fields = {"flavorRef": flavor, "key_name": name, "networks": [{"uuid": demo.network()["id"]}]}
    request = resources.tiny_server(name, availability_zone="az2", **fields)
    booted = nova("POST", "/servers", {"server": request, "os:scheduler_hints": {"group": group}})
    server = booted["server"]["id"]
    demo.adopt(server)
    resources.await_status(nova, "server", server, "ACTIVE")

    project = demo.project.id
    return [
        *_below(f"/servers/{server}", "", "/os-interface", "/os-security-groups", "/ips"),
        *_below(f"/flavors/{flavor}", "", "/os-extra_specs", "/os-flavor-access"),
        *_below("/flavors", "", "/detail"),
        *_below("/servers", "", "/detail"),
        *_below("/os-keypairs", "", f"/{name}"),
        *_below(f"/os-quota-sets/{project}", "", "/detail", "/defaults"),
        *_below("/os-availability-zone", "", "/detail"),
        *_below("/os-simple-tenant-usage", "?detailed=1", f"/{project}"),
        "/os-server-groups",
        "/limits",
    ]


def _volume_paths(stage: Stage) -> list[str]:
    admin, cinder, project = stage.admin.cinder, stage.demo.cloud.cinder, stage.demo.project.id
    new = {"name": unique("types"), "extra_specs": {"multiattach": "<is> True"}}
    kind = admin("POST", "/types", {"volume_type": new})["volume_type"]["id"]
    stage.cleanup.callback(admin.discard, f"/types/{kind}")
    fields = {"size": 1, "availability_zone": "az2", "volume_type": kind}
    volume = resources.temporary(stage.cleanup, cinder, "volume", **fields)["id"]
    resources.await_status(cinder, "volume", volume, "available")
    snapshot = resources.temporary(stage.cleanup, cinder, "snapshot", volume_id=volume)["id"]
    resources.await_status(cinder, "snapshot", snapshot, "available")
    return [
        *_below("/volumes", "", "/detail", "/summary", f"/{volume}"),
        *_below("/snapshots", "", "/detail", f"/{snapshot}"),
        *_below("/types", "", "/default"),
        *_below(f"/os-quota-sets/{project}", "", "?usage=true", "/defaults"),
        "/os-availability-zone",
        "/limits",
    ]


def _below(path: str, *ends: str) -> list[str]:
    return [path + end for end in ends]


def _compare(ours: Endpoint, stock: Endpoint, paths: list[str]) -> Iterator[str]:
    for path in paths:
        try:
            expected = _types(stock("GET", path))
        except ApiError as refusal:
            if refusal.status >= 500:
                raise
            continue  # It is not for this user, or not in this microversion.
        found = _types(ours("GET", path))
        for place, kinds in expected.items():
            if place.endswith(_HIDDEN):
                continue
            if place in found and not found[place] & kinds:
                yield f"{path} {place}: stock {sorted(kinds)}, ours {sorted(found[place])}"
            if place not in found and found.get(place.rpartition(".")[0]) == {"dict"}:
                yield f"{path} {place} is missing"


def _types(body: Any) -> dict[str, set[str]]:
    """By the path of each attribute, where a list's items share one."""
    types: dict[str, set[str]] = {}

    def visit(place: str, value: Any) -> None:
        types.setdefault(place, set()).add(type(value).__name__)
        if isinstance(value, dict):
            for name, inner in value.items():
                visit(f"{place}.{name}", inner)
        elif isinstance(value, list):
            for item in value:
                visit(f"{place}.*", item)

    visit("", body)
    return types
