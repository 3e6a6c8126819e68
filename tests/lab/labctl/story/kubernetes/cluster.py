"""A cluster with a node in each pod, as its cloud provider and its CSI driver treat it."""

from functools import partial

from ... import layout
from ...api import Resource
from ...progress import each, say
from ..expect import eventually, expect, expect_equal, refused
from ..guest_volumes import data_type
from ..pod_choice import change_pod
from ..router import Router, network, open_group
from ..servers import act, boot
from ..stage import Stage
from ..tenant import unique
from ..zones import make_zone
from .cinder_csi import CinderCsi
from .cloud_provider import CloudProvider, NodeFacts
from .node import Node

_ZONES = {"pod1": "east", "pod2": "west", "pod3": "north"}
# A careless match of the first would find the others too.
_NAMES = {"pod1": "node.1", "pod2": "node.10", "pod3": "node-1"}


def kubernetes_calls(stage: Stage) -> None:
    """The calls of Kubernetes' cloud provider and Cinder CSI work for a real guest in each pod.

    They use the id and zone that each guest reads from its config drive. Containers reach each
    other by the provider's routes, and a guest finds its volumes by their serial numbers.
    """
    demo, volume_type = stage.demo, data_type(stage)
    csi = CinderCsi(stage.cleanup, demo.cloud)
    # This is what every guest of the lab would read, and it stands for three zones.
    with refused(400, naming="nova"):
        csi.create_volume(unique("pvc"), "nova")
    for pod, zone in _ZONES.items():
        make_zone(stage, pod, zone, layout.host(pod, layout.GUEST_HOST))
        change_pod(stage, pod, own_zones=True, az_name="", pod_az_name="")

    outside = stage.external_network("Pod1", "198.51.100.0/24")
    inside, group = network(stage, 0), open_group(stage)
    ports = {pod: demo.port(inside, security_groups=[group["id"]]) for pod in layout.PODS}
    router = Router(stage, inside)
    router.set_gateway(outside)
    nodes = each(lambda pod: Node(demo, pod, _ZONES[pod], _NAMES[pod], ports[pod]), layout.PODS)
    provider = CloudProvider(demo.cloud, router.id)

    say("  the cloud provider")
    each(lambda node: _initialise(stage, provider, node, outside, ports[node.pod]), nodes)
    _route(provider, nodes)
    say("  the CSI driver")
    volumes = each(partial(_use_volumes, csi, volume_type), nodes)
    _list_and_delete(csi, nodes, volumes)
    _use_fake_back_end(stage, csi)
    _rename_zone(stage, csi, nodes[0])
    _retire(stage, provider, nodes[-1])


def _initialise(
    stage: Stage, provider: CloudProvider, node: Node, outside: Resource, port: Resource
) -> None:
    expect_equal(f"the zone that {node.name} reads", node.zone, _ZONES[node.pod])
    expect_equal(f"the servers named {node.name}", provider.ids_named(node.name), [node.id])
    floating = stage.demo.create(
        "floatingip", floating_network_id=outside["id"], port_id=port["id"]
    )
    wanted = NodeFacts("m1.tiny", node.zone, [node.address], [floating["floating_ip_address"]])
    eventually(f"the facts of {node.name}", partial(provider.facts, node.id), wanted)
    expect_equal("its interfaces", provider.interface_addresses(node.id), [node.address])


def _route(provider: CloudProvider, nodes: list[Node]) -> None:
    needed = {"extraroute", "extraroute-atomic", "allowed-address-pairs"}
    expect_equal("the missing extensions", needed - provider.extensions(), set())

    def expect_routes_between(routed: list[Node]) -> None:
        expect_equal("the routes", provider.routes(), {it.prefix: it.address for it in routed})
        for node in nodes:
            others = [it.container for it in routed if it is not node and node in routed]
            eventually(f"the containers that {node.name} reaches", node.reached, others)

    expect_routes_between([])
    # Kubernetes creates them at the same time.
    each(lambda node: provider.create_route(node.prefix, node.address), nodes)
    expect_routes_between(nodes)
    provider.delete_route(nodes[0].prefix, nodes[0].address)
    expect_routes_between(nodes[1:])


def _use_volumes(csi: CinderCsi, volume_type: str, node: Node) -> list[str]:
    """Returns a restored snapshot, a clone, and their source, which stays attached."""

    def create(size: int, **source: str) -> str:
        made = csi.create_volume(unique("pvc"), node.zone, size, volume_type=volume_type, **source)
        expect_equal("the volume's topology", made["availability_zone"], node.zone)
        expect_equal("its source", {key: made[key] for key in source}, source)
        return str(made["id"])

    def read(volume_id: str, size: int) -> str:
        expect("a device", csi.publish(volume_id, node.id).startswith("/dev/vd"))
        found = node.finds_on(volume_id, size)
        csi.unpublish(volume_id, node.id)
        return found

    first = create(1)
    expect_equal(f"what {node.name} finds on a new volume", read(first, 1), "")
    # Cinder's NFS driver extends and clones only what is detached.
    csi.expand(first, 2)
    clone = create(2, source_volid=first)
    restored = create(2, snapshot_id=csi.create_snapshot(unique("snapshot"), first))
    for volume_id in clone, restored:
        expect_equal(f"what {node.name} finds on a copy", read(volume_id, 2), node.name)
    csi.publish(first, node.id)
    expect_equal(f"what {node.name} finds after extending", node.finds_on(first, 2), node.name)
    return [restored, clone, first]


def _list_and_delete(csi: CinderCsi, nodes: list[Node], volumes: list[list[str]]) -> None:
    holders = {own[-1]: [node.id] for node, own in zip(nodes, volumes, strict=True)}
    wanted = sorted((it, holders.get(it, [])) for own in volumes for it in own)
    listed = csi.in_pages("/volumes/detail", limit=2)
    found = sorted((it["id"], [at["server_id"] for at in it["attachments"]]) for it in listed)
    expect_equal("the volumes and their nodes", found, wanted)
    snapshots = csi.in_pages("/snapshots", limit=2, status="available")
    expect_equal(
        "the snapshots' volumes", sorted(it["volume_id"] for it in snapshots), sorted(holders)
    )

    def delete(node: Node) -> None:
        own = volumes[nodes.index(node)]
        csi.unpublish(own[-1], node.id)
        (snapshot_id,) = csi.snapshots(status="available", volume_id=own[-1])
        csi.delete_snapshot(snapshot_id)
        for volume_id in own:
            csi.delete_volume(volume_id)

    each(delete, nodes)
    expect_equal("the volumes left", csi.in_pages("/volumes/detail", limit=2), [])


def _use_fake_back_end(stage: Stage, csi: CinderCsi) -> None:
    """For what NFS cannot do: a volume on two servers, extended and snapshotted while attached."""
    cinder = stage.admin.cinder
    specs = {"multiattach": "<is> True", "volume_backend_name": "null"}
    new = {"volume_type": {"name": unique("shared"), "extra_specs": specs}}
    type_id = cinder("POST", "/types", new)["volume_type"]["id"]
    stage.cleanup.callback(cinder.discard, f"/types/{type_id}")
    volume_id = csi.create_volume(unique("pvc"), "nova", volume_type=type_id)["id"]
    servers = [boot(stage.demo, "nova") for _ in range(2)]
    for server_id in servers:
        csi.publish(volume_id, server_id)
    csi.expand(volume_id, 2)
    csi.delete_snapshot(csi.create_snapshot(unique("snapshot"), volume_id, force=True))
    for server_id in servers:
        csi.unpublish(volume_id, server_id)
    csi.delete_volume(volume_id)


def _rename_zone(stage: Stage, csi: CinderCsi, node: Node) -> None:
    """The guest's name still works, but the answer has the top's, which is no node's topology."""
    change_pod(stage, node.pod, az_name="renamed", pod_az_name=node.zone)
    made = csi.create_volume(unique("pvc"), node.zone)
    expect_equal("the volume's topology", made["availability_zone"], "renamed")


def _retire(stage: Stage, provider: CloudProvider, node: Node) -> None:
    act(stage.demo.cloud.nova, node.id, **{"os-stop": None})
    eventually("a stopped node", lambda: (provider.server(node.id) or {})["status"], "SHUTOFF")
    stage.demo.delete_server(node.id)
    expect_equal("a deleted node", provider.server(node.id), None)
    expect_equal("the servers with its name", provider.ids_named(node.name), [])
