"""A project that has lived in one pod is adopted, grows into another, and is released."""

import contextlib
import re
from collections.abc import Iterator

from .. import layout, lifecycle, resources
from ..api import Cloud, Resource
from ..federation import setup
from ..federation.plan import HOME
from ..federation.services import Agent, Relay
from . import operator
from .expect import eventually, expect, expect_equal, refused
from .flow import flow
from .guest import Guest
from .north_south import FAR_AWAY, INTERNET, public_network
from .stack import Stack
from .stage import Stage
from .tenant import unique

_STACK = layout.SOURCE / "stacks/old_region"
# The default of network.max_mtu.
_MOST_MTU = 1442
_APIS = {"neutron": "neutron", "nova": "nova-api", "cinder": "cinder-api"}
_CALL = re.compile(r"\b(GET|POST|PUT|PATCH|DELETE):? (?:http://[^/]+)?(/v\S+)")


def old_region(stage: Stage) -> None:
    """An OpenTofu stack in an OVN pod is adopted, stretched and released, and notices nothing.

    The plan stays empty, no ping is lost, and the adoption writes nothing to the pod.
    """
    _adopt_and_release(stage, "pod1", "az2")


def old_region_on_zed(stage: Stage) -> None:
    """As `old_region`, with Zed as the old pod."""
    _adopt_and_release(stage, "pod2", "az3")


def old_region_on_ovs(stage: Stage) -> None:
    """As `old_region`, with ML2/OVS as the old pod. Its network's MTU has to be lowered."""
    _adopt_and_release(stage, "pod3", "az1")


def _adopt_and_release(stage: Stage, pod: str, new_zone: str) -> None:
    demo, region = stage.demo, layout.region(pod)
    stage.cleanup.enter_context(_gateway_on_its_own_host(stage, pod))
    direct, project = demo.project.member(pod), f"--project={demo.project.name}"
    public = public_network(stage, Cloud("admin", pod).neutron)
    given = {"name": unique("old"), "public": public["name"], "image": demo.image_in(pod)}
    stack = Stack(stage, _STACK, pod, **given)
    stage.cleanup.callback(stack.destroy)
    stack.apply()
    front, back = (_plug(stage, pod, name) for name in ("front", "back"))
    (network,) = resources.listed(direct.neutron, "network", project_id=direct.project_id)
    (floating,) = resources.listed(direct.neutron, "floatingip")
    with refused(409, "not been adopted"):
        resources.show(demo.cloud.neutron, "network", network["id"])

    stage.cleanup.callback(stage.admin.neutron.discard, f"/networks/{public['id']}")
    # A foreign pod's own users go on calling it directly.
    is_shared = not layout.is_foreign(pod)
    with _no_lost_ping("the adoption", front, back, floating), no_write(pod):
        operator.run("adopt", region, project, "--dry-run")
        operator.run("adopt", region, project)
        if is_shared:
            _take_over(stage, pod, stack)
        operator.run("pods", "resync", region)

    with _no_lost_ping("the new server and the release", front, back, floating):
        _join(stage, new_zone, network, front, back)
        _carve(stage, direct, network)
        operator.run("release", region, project)
        if is_shared:
            operator.run("catalog", "hand-back", region)
        stack.expect_empty_plan()
    own = resources.listed(stage.admin.neutron, "network", project_id=demo.project.id)
    expect_equal("the project's networks at the top", own, [])
    # The pod hands out addresses again.
    port = resources.create(direct.neutron, "port", network_id=network["id"])
    resources.delete(direct.neutron, "port", port["id"])


def _take_over(stage: Stage, pod: str, stack: Stack) -> None:
    region = layout.region(pod)
    stage.cleanup.callback(operator.run, "catalog", "hand-back", region)
    files = [f"--{it}-conf={layout.home(pod, api)}/{it}.conf" for it, api in _APIS.items()]
    expect(
        "each call to be checked",
        "needs" not in operator.run("catalog", "take-over", region, *files),
    )
    served = _calls_to_the_top()
    stack.expect_empty_plan()
    expect("the plan to have asked trefoil", _calls_to_the_top() > served)


def _join(stage: Stage, zone: str, network: Resource, *old: Guest) -> None:
    """The group admits only its members, and only the old router leads outside."""
    demo, members = stage.demo, {"name": "members"}
    if network["mtu"] > _MOST_MTU:
        with refused(400, "MTU"):
            demo.boot(zone, network)
        resources.update(demo.cloud.neutron, "network", network["id"], mtu=_MOST_MTU)
    new = demo.guest(zone, network, members)
    for guest in old:
        new.reaches(guest)
        guest.reaches(new)
    new.await_reply(FAR_AWAY)
    demo.delete_server(new.server_id)
    eventually("the new server's ports", lambda: demo.ports_of(new.server_id), [])


def _carve(stage: Stage, direct: Cloud, network: Resource) -> None:
    """Neutron takes a further subnet on the network only from the first one's pool."""
    top = stage.demo.cloud.neutron
    (pool,) = resources.listed(top, "subnetpool", project_id=stage.demo.project.id)
    new = resources.create(
        top,
        "subnet",
        network_id=network["id"],
        subnetpool_id=pool["id"],
        ip_version=4,
        enable_dhcp=False,
    )

    def pools_in_pod() -> list[str]:
        return [
            it["subnetpool_id"]
            for it in resources.listed(direct.neutron, "subnet", cidr=new["cidr"])
        ]

    eventually("the pool of the new subnet's copy", pools_in_pod, [pool["id"]])
    resources.delete(top, "subnet", new["id"])


def _plug(stage: Stage, pod: str, name: str) -> Guest:
    direct = stage.demo.project.member(pod)
    (server,) = resources.listed(direct.nova, "server", name=name)
    (guest,) = stage.demo.plug(layout.zone(pod), server["id"], direct)
    return guest


@contextlib.contextmanager
def _gateway_on_its_own_host(stage: Stage, pod: str) -> Iterator[None]:
    """A userspace datapath drops a few tunnelled packets whenever its host gains or loses a device.

    So the pod's gateway must not share a host with the servers whose pings are counted.
    """
    admin_api, pod_id = stage.admin.trefoil, stage.pod_ids()[pod]
    agent, relay = Agent(pod, layout.GUEST_HOST), Relay(pod, layout.GUEST_HOST)

    def unregister() -> None:
        for gateway in operator.gateways(stage, pod_id):
            admin_api("DELETE", f"/l2_gateways/{gateway['id']}?force=true")

    with contextlib.ExitStack() as undo:
        for step in setup.register, agent.purge, relay.stop, unregister:
            undo.callback(step)
        unregister()
        lifecycle.start_all([agent, relay])
        resources.create(admin_api, "l2_gateway", pod_id=pod_id, **agent.registration())
        yield


@contextlib.contextmanager
def _no_lost_ping(event: str, front: Guest, back: Guest, floating: Resource) -> Iterator[None]:
    with (
        flow(f"{event}, between the servers", front, back.address()) as inside,
        flow(f"{event}, from outside", INTERNET, floating["floating_ip_address"]) as outside,
    ):
        yield
    expect_equal(f"the pings lost during {event}", (inside.lost, outside.lost), (0, 0))


@contextlib.contextmanager
def no_write(pod: str) -> Iterator[None]:
    logs = [layout.home(pod, api) / "log" for api in _APIS.values()]
    sizes = [log.stat().st_size for log in logs]
    yield
    for log, size in zip(logs, sizes, strict=True):
        calls = _CALL.findall(log.read_bytes()[size:].decode(errors="replace"))
        expect(f"{log} to show the calls", calls)
        expect_equal(f"the writes in {log}", [call for call in calls if call[0] != "GET"], [])


def _calls_to_the_top() -> int:
    return (HOME / "log").read_text().count("/network/v2.0/routers/")
