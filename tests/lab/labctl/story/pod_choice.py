"""Two pods in one zone, and which of them a project's servers and volumes go to."""

from .. import layout, resources
from ..api import Cloud, Resource
from ..progress import say
from .expect import eventually, expect_equal
from .stage import Stage
from .tenant import Tenant, unique

# Of a host's 1,000,000 GB. No quota counts local disk.
_MOST_OF_A_DISK = 950_000


def full_pod(stage: Stage) -> None:
    tenant = stage.demo
    network, ping = tenant.network("az3"), tenant.ping_group()
    (first,) = tenant.plug("az3", tenant.boot("az3", network, groups=[ping]))
    _change_pod(stage, "pod2", az_name="az3")
    expect_equal("the pod of a second server", _pod_of(tenant.boot("az3", network)), "pod3")

    _fill_both_hosts(stage, tenant)
    eventually(
        "the next boot's pod, and the objections to the others",
        lambda: _choice(stage, tenant, network),
        ("Pod2", {"Pod1": ["zone", "constraint"], "Pod2": [], "Pod3": ["capacity"]}),
    )

    server_id = tenant.boot("az3", network, groups=[ping])
    expect_equal("the pod of the next server", _pod_of(server_id), "pod2")
    # `plug` knows a pod by its usual zone.
    (second,) = tenant.plug("az2", server_id)
    expect_equal("the segments", stage.segments(network), ["pod2", "pod3"])
    second.reaches_at_mtu(first, network["mtu"])
    say(f"  {second.address()} in pod2 reaches {first.address()} in pod3, which is full")

    bindings = stage.admin.trefoil("GET", f"/bindings?tenant_id={tenant.project.id}")
    active = [found["pod_id"] for found in bindings["pod_bindings"] if found["is_binding"]]
    expect_equal("the project's bindings", active, [stage.pod_ids()["pod2"]])
    # The pod cannot go back to its own zone while it holds a network that is limited to this one.
    tenant.delete_servers()
    eventually("the pods with a copy", lambda: stage.pods_holding(network), [])
    eventually("the segments", lambda: stage.segments(network), [])


def _change_pod(stage: Stage, pod: str, **changes: object) -> None:
    """Until the scenario ends."""
    api, pod_id = stage.admin.trefoil, stage.pod_ids()[pod]
    before = resources.show(api, "pod", pod_id)
    resources.update(api, "pod", pod_id, **changes)
    original = {name: before[name] for name in changes}
    stage.cleanup.callback(resources.update, api, "pod", pod_id, **original)


def _fill_both_hosts(stage: Stage, tenant: Tenant) -> None:
    size = {"vcpus": 1, "ram": 64, "disk": _MOST_OF_A_DISK}
    nova = stage.admin.nova
    flavor = resources.temporary(stage.cleanup, nova, "flavor", name=unique("huge"), **size)
    for _ in range(2):
        server = resources.tiny_server(
            unique("filler"), flavorRef=flavor["id"], availability_zone="az3", networks="none"
        )
        server_id = resources.create(tenant.cloud.nova, "server", **server)["id"]
        tenant.adopt(server_id)
        resources.await_status(tenant.cloud.nova, "server", server_id, "ACTIVE")
        expect_equal("the pod of a huge server", _pod_of(server_id), "pod3")


def _choice(stage: Stage, tenant: Tenant, network: Resource) -> tuple[str, dict[str, list[str]]]:
    server = {"flavorRef": "1", "availability_zone": "az3", "networks": [{"uuid": network["id"]}]}
    question = {"project_id": tenant.project.id, "server": server}
    choice = stage.admin.trefoil("POST", "/pod_choice", {"pod_choice": question})["pod_choice"]
    objections = {
        pod["region_name"]: [objection["filter"] for objection in pod["ruled_out_by"]]
        for pod in choice["pods"]
    }
    return choice["region_name"], objections


def _pod_of(server_id: str) -> str:
    (pod,) = (pod for pod in layout.PODS if Cloud("admin", pod).nova.find(f"/servers/{server_id}"))
    return pod
