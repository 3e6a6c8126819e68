"""Each type of network carries packets, on the bottom networks that it promises."""

import random
from itertools import permutations

from .. import layout, resources
from ..api import Resource
from .expect import expect, expect_equal, refused
from .gateway import Gateway
from .placement import expect_no_trace_of_refusal
from .stage import Stage

_PROVIDER = "provider:network_type", "provider:physical_network", "provider:segmentation_id"


def local(stage: Stage) -> None:
    """A `local` network gets its promised copy, carries the full MTU and refuses a second pod."""
    network = stage.typed_network("local")
    first, second = stage.demo.pingable_guests(network, "az2", "az2")
    first.reaches_at_mtu(second, network["mtu"])
    with expect_no_trace_of_refusal(stage, network), refused(400, naming="local"):
        stage.demo.boot("az1", network)
    expect_equal("the pods with a copy", stage.pods_holding(network), ["pod2"])


def vlan(stage: Stage) -> None:
    """A `vlan` network gets the copies that its type promises, and carries the full MTU."""
    network = _stretch(stage, "vlan", "az1", "az2", "az3")
    wanted = "vlan", "physnet1", network["provider:segmentation_id"]
    for pod in layout.PODS:
        expect_equal(f"the copy in {pod}", _bottom(stage, network, pod), wanted)
        expect("the trunk to need no gateway", network["id"] not in Gateway(pod).networks())


def shared_vxlan(stage: Stage) -> None:
    """A `shared_vxlan` network gets its promised copies, and carries the full MTU."""
    _share_vni(stage, None, list(layout.PODS))


def highest_vni(stage: Stage) -> None:
    """A `shared_vxlan` network enters a pod only if its VNI is within the pod's `max_vni`.

    An operator limits a pod's VNIs, as OVN needs where hosts tunnel with VXLAN.
    """
    pod = stage.admin.trefoil, "pod", stage.pod_ids()["pod1"]
    stage.cleanup.callback(resources.update, *pod, max_vni=resources.show(*pod)["max_vni"])
    resources.update(*pod, max_vni=4095)
    _share_vni(stage, random.randint(4001, 4095), ["pod1", "pod3"])  # Pods allocate up to 4000.
    with refused(400, naming="VNI above 4095"):
        stage.demo.boot("az1", stage.typed_network("shared_vxlan"))


def mixed_vlan_vxlan(stage: Stage) -> None:
    """A `mixed_vlan_vxlan` network gets its promised copies, and carries the full MTU."""
    network = _stretch(stage, "mixed_vlan_vxlan", "az2", "az3")
    types = [_bottom(stage, network, pod)[0] for pod in ("pod2", "pod3")]
    expect_equal("the types of the copies", types, ["vlan", "vxlan"])
    expect_equal("the segments", stage.segments(network), ["pod2", "pod3"])


def _share_vni(stage: Stage, vni: int | None, pods: list[str]) -> None:
    network = _stretch(stage, "shared_vxlan", *map(layout.zone, pods), tag=vni)
    wanted = "vxlan", None, vni or network["provider:segmentation_id"]
    for pod in pods:
        expect_equal(f"the copy in {pod}", _bottom(stage, network, pod), wanted)
    expect_equal("the segments", stage.segments(network), pods)


def _stretch(stage: Stage, network_type: str, *zones: str, tag: int | None = None) -> Resource:
    network = stage.typed_network(network_type, tag)
    expect_equal("the network's type", network["provider:network_type"], network_type)
    for one, other in permutations(stage.demo.pingable_guests(network, *zones), 2):
        one.reaches_at_mtu(other, network["mtu"])
    return network


def _bottom(stage: Stage, network: Resource, pod: str) -> tuple[object, ...]:
    (copy,) = stage.copies(network, pod)
    return tuple(copy[key] for key in _PROVIDER)
