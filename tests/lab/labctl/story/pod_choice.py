"""Which pod a server goes to, as pods fill up, are set aside, fail and join."""

from functools import partial

from .. import layout, lifecycle, resources
from ..api import ApiError, Cloud, Resource
from ..federation import setup
from ..pod_services import NovaApi
from ..progress import say
from .expect import eventually, expect, expect_equal, refused
from .servers import act, boot, pod_of, used
from .stage import Stage
from .tenant import Tenant, unique

# Of a host's 1,000,000 GB. No quota counts local disk.
_MOST_OF_A_DISK = 950_000


def full_pod(stage: Stage) -> None:
    """One of a zone's two pods is filled, and the next server lands in the other.

    It reaches the first server from there.
    """
    tenant = stage.demo
    network, ping = tenant.network("az3"), tenant.ping_group()
    (first,) = tenant.plug("az3", tenant.boot("az3", network, groups=[ping]))
    change_pod(stage, "pod2", az_name="az3")
    expect_equal("the pod of a second server", pod_of(tenant.boot("az3", network)), "pod3")

    _fill_both_hosts(stage, tenant)
    eventually(
        "the next boot's pod, and the objections to the others",
        lambda: _choice(stage, tenant, network),
        ("Pod2", {"Pod1": ["zone", "constraint"], "Pod2": [], "Pod3": ["capacity"]}),
    )

    server_id = tenant.boot("az3", network, groups=[ping])
    expect_equal("the pod of the next server", pod_of(server_id), "pod2")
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


def pods_set_aside(stage: Stage) -> None:
    """An affinity tag and maintenance steer boots within a zone.

    Pods 2 and 3 share a zone, first with a tag between them and then with maintenance. A volume
    follows the project's binding.
    """
    demo, nova = stage.demo, stage.admin.nova
    size = {"vcpus": 1, "ram": 64, "disk": 1}
    special = resources.temporary(stage.cleanup, nova, "flavor", name=unique("gpu"), **size)["id"]
    specs = {"extra_specs": {"trefoil:resource_affinity_tag": "gpu"}}
    nova("POST", f"/flavors/{special}/os-extra_specs", specs)
    change_pod(stage, "pod2", az_name="az3", resource_affinity_tag="gpu")

    tagged, plain = boot(demo, "az3", flavorRef=special), boot(demo, "az3")
    expect_equal("their pods", [pod_of(tagged), pod_of(plain)], ["pod2", "pod3"])
    with refused(400, naming="gpu"):
        boot(demo, "az1", flavorRef=special)

    change_pod(stage, "pod2", resource_affinity_tag="")
    change_pod(stage, "pod3", maintenance=True)
    expect_equal("the pod of the next server", pod_of(boot(demo, "az3")), "pod2")
    act(demo.cloud.nova, plain, pause=None)
    resources.await_status(demo.cloud.nova, "server", plain, "PAUSED")
    change_pod(stage, "pod3", maintenance=False)
    cinder = demo.cloud.cinder
    volume = resources.temporary(stage.cleanup, cinder, "volume", size=1, availability_zone="az3")
    resources.await_status(demo.project.member("pod2").cinder, "volume", volume["id"], "available")


def dead_pod(stage: Stage) -> None:
    """With a pod's Nova stopped, its servers are `UNKNOWN` and other pods take new ones.

    The boot that goes elsewhere names no zone.
    """
    demo, nova = stage.demo, stage.demo.cloud.nova
    lost = boot(demo, "az3")
    kept = boot(demo, "az1")
    statuses = partial(_statuses, demo)

    lifecycle.stop("pod3/nova-api")
    try:
        expect_equal("the list", statuses(), {lost: "UNKNOWN", kept: "ACTIVE"})
        stub = resources.show(nova, "server", lost)
        expect_equal("the stub's zone", stub["OS-EXT-AZ:availability_zone"], "az3")
        with refused(503, naming="Nova is unavailable"):
            nova("DELETE", f"/servers/{lost}")
        expect_equal("the servers that count", used(nova, "Instances"), 2)
        elsewhere = boot(demo, None)
    finally:
        lifecycle.start("pod3/nova-api")
    expect("a boot without a zone to avoid the dead pod", pod_of(elsewhere) != "pod3")
    eventually("the list", statuses, dict.fromkeys([lost, kept, elsewhere], "ACTIVE"))


def hanging_pod(stage: Stage) -> None:
    """As `dead_pod`, while the pod's Nova takes connections and never answers."""
    demo, statuses = stage.demo, partial(_statuses, stage.demo)
    lost, kept = boot(demo, "az3"), boot(demo, "az1")
    with NovaApi("pod3").daemon.paused():
        expect_equal("the list", statuses(), {lost: "UNKNOWN", kept: "ACTIVE"})
        elsewhere = boot(demo, None)
    expect("a boot without a zone to avoid the hanging pod", pod_of(elsewhere) != "pod3")
    eventually("the list", statuses, dict.fromkeys([lost, kept, elsewhere], "ACTIVE"))


def late_pod(stage: Stage) -> None:
    """A newly registered pod gets the flavors it missed, and its own server can be managed.

    Pod 3 leaves, gets a server of its own, misses a new flavor, and is registered again. That
    server is listed too.
    """
    demo, nova = stage.demo, stage.demo.cloud.nova
    stage.cleanup.callback(setup.register)
    eventually("the refusal to remove pod3", lambda: try_to_remove(stage, "pod3"), None)
    size = {"vcpus": 1, "ram": 64, "disk": 1}
    flavor = resources.temporary(
        stage.cleanup, stage.admin.nova, "flavor", name=unique("missed"), **size
    )
    if is_foreign := layout.is_foreign("pod3"):
        # Until then it can have no project that stands for the top's.
        setup.register()
    in_pod3 = demo.project.member("pod3").nova
    own = resources.tiny_server(unique("native"), networks="none", imageRef=demo.image_in("pod3"))
    server_id = resources.create(in_pod3, "server", **own)["id"]
    stage.cleanup.callback(resources.delete, in_pod3, "server", server_id)
    resources.await_status(in_pod3, "server", server_id, "ACTIVE")
    if is_foreign:
        stage.resync()
        eventually("the servers", lambda: len(resources.listed(nova, "server")), 1)
    else:
        expect_equal("the servers", resources.listed(nova, "server"), [])
        setup.register()

    expect_equal("the servers", [it["id"] for it in resources.listed(nova, "server")], [server_id])
    eventually("the servers that count", lambda: used(nova, "Instances"), 1)
    path = f"/flavors/{flavor['id']}"
    eventually(
        "pod3 to have the flavor", lambda: bool(Cloud("admin", "pod3").nova.find(path)), True
    )
    act(nova, server_id, pause=None)
    resources.await_status(nova, "server", server_id, "PAUSED")
    resources.delete(nova, "server", server_id)


def try_to_remove(stage: Stage, pod: str) -> object:
    """Earlier scenarios' copies may take a moment to go."""
    try:
        stage.admin.trefoil("DELETE", f"/pods/{stage.pod_ids()[pod]}")
    except ApiError as error:
        return error.body
    return None


def change_pod(stage: Stage, pod: str, **changes: object) -> None:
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
        expect_equal("the pod of a huge server", pod_of(server_id), "pod3")


def _choice(stage: Stage, tenant: Tenant, network: Resource) -> tuple[str, dict[str, list[str]]]:
    server = {"flavorRef": "1", "availability_zone": "az3", "networks": [{"uuid": network["id"]}]}
    question = {"project_id": tenant.project.id, "server": server}
    choice = stage.admin.trefoil("POST", "/pod_choice", {"pod_choice": question})["pod_choice"]
    objections = {
        pod["region_name"]: [objection["filter"] for objection in pod["ruled_out_by"]]
        for pod in choice["pods"]
    }
    return choice["region_name"], objections


def _statuses(tenant: Tenant) -> dict[str, str]:
    return {it["id"]: it["status"] for it in tenant.cloud.nova("GET", "/servers/detail")["servers"]}
