"""A project that has lived in one pod is adopted, grows into another, and is released."""

import contextlib
import re
from collections.abc import Iterator, Sequence

from .. import layout, process, resources
from ..api import Cloud, Resource
from ..federation.plan import BINARIES, HOME
from ..namespace import Namespace
from ..progress import say
from .expect import eventually, expect, expect_equal, refused
from .flow import flow, link_changes
from .guest import Guest
from .north_south import FAR_AWAY, INTERNET, public_network
from .stack import Stack
from .stage import Stage
from .tenant import unique

_STACK = layout.SOURCE / "stacks/old_region"
# The default of network.max_mtu.
_MOST_MTU = 1442
# The longest that the userspace datapath drops packets for, after a device has changed.
_HICCUP_SECONDS = 0.1
_APIS = {"neutron": "neutron", "nova": "nova-api", "cinder": "cinder-api"}
_CALL = re.compile(r"\b(GET|POST|PUT|PATCH|DELETE):? (?:http://[^/]+)?(/v\S+)")


def old_region(stage: Stage) -> None:
    """An OpenTofu stack in an OVN pod is adopted, stretched and released, and notices nothing.

    The plan stays empty. The adoption writes nothing to the pod and loses no ping. Later, one may
    be lost only in the moment when a gateway port is plugged or unplugged; see the lab's README.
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
    direct, project = demo.project.member(pod), f"--project={demo.project.name}"
    public = public_network(stage, Cloud("admin", pod).neutron)
    stack = Stack(stage, _STACK, pod, name=unique("old"), public=public["name"])
    stage.cleanup.callback(stack.destroy)
    stack.apply()
    front, back = (_plug(stage, pod, name) for name in ("front", "back"))
    (network,) = resources.listed(direct.neutron, "network", project_id=demo.project.id)
    (floating,) = resources.listed(direct.neutron, "floatingip")
    with refused(409, "not been adopted"):
        resources.show(demo.cloud.neutron, "network", network["id"])

    stage.cleanup.callback(stage.admin.neutron.discard, f"/networks/{public['id']}")
    stage.cleanup.callback(_trefoil, "catalog", "hand-back", region)
    with _no_lost_ping("the adoption", front, back, floating), _no_write(pod):
        _trefoil("adopt", region, project, "--dry-run")
        _trefoil("adopt", region, project)
        files = [f"--{it}-conf={layout.home(pod, api)}/{it}.conf" for it, api in _APIS.items()]
        expect(
            "each call to be checked",
            "needs" not in _trefoil("catalog", "take-over", region, *files),
        )
        served = _calls_to_the_top()
        stack.expect_empty_plan()
        expect("the plan to have asked trefoil", _calls_to_the_top() > served)
        _trefoil("pods", "resync", region)

    with _no_lost_ping("the new server and the release", front, back, floating, layout.hosts(pod)):
        _join(stage, new_zone, network, front, back)
        _carve(stage, direct, network)
        _trefoil("release", region, project)
        _trefoil("catalog", "hand-back", region)
        stack.expect_empty_plan()
    own = resources.listed(stage.admin.neutron, "network", project_id=demo.project.id)
    expect_equal("the project's networks at the top", own, [])
    # The pod hands out addresses again.
    port = resources.create(direct.neutron, "port", network_id=network["id"])
    resources.delete(direct.neutron, "port", port["id"])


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
def _no_lost_ping(
    event: str, front: Guest, back: Guest, floating: Resource, plugged: Sequence[str] = ()
) -> Iterator[None]:
    """Gateway ports come and go on the `plugged` hosts, where any device may cost a ping."""
    with contextlib.ExitStack() as stack:
        changes = [stack.enter_context(link_changes(Namespace(host))) for host in plugged]
        inside = stack.enter_context(flow(f"{event}, between the servers", front, back.address()))
        address = floating["floating_ip_address"]
        outside = stack.enter_context(flow(f"{event}, from outside", INTERNET, address))
        yield

    def is_hiccup(start: float, end: float) -> bool:
        is_near = any(start - _HICCUP_SECONDS < at < end for times in changes for at in times)
        return is_near and end - start < _HICCUP_SECONDS

    gaps = [gap for gap in inside.gaps + outside.gaps if not is_hiccup(*gap)]
    expect_equal(f"the gaps in the pings during {event}", gaps, [])


@contextlib.contextmanager
def _no_write(pod: str) -> Iterator[None]:
    logs = [layout.home(pod, api) / "log" for api in _APIS.values()]
    sizes = [log.stat().st_size for log in logs]
    yield
    for log, size in zip(logs, sizes, strict=True):
        calls = _CALL.findall(log.read_bytes()[size:].decode(errors="replace"))
        expect(f"{log} to show the calls", calls)
        expect_equal(f"the writes in {log}", [call for call in calls if call[0] != "GET"], [])


def _calls_to_the_top() -> int:
    return (HOME / "log").read_text().count("/network/v2.0/routers/")


def _trefoil(*words: str) -> str:
    say(f"  admin$ trefoil {' '.join(words)}")
    return process.output(BINARIES / "trefoil", *words, f"--config={HOME / 'trefoil.toml'}")
