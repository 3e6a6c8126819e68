"""One network over a Geneve, a VLAN and a VXLAN pod, driven by the stock `openstack` command."""

from itertools import permutations

from .. import layout, resources
from ..api import Resource
from ..progress import each, say
from .expect import eventually, expect_equal
from .gateway import Gateway
from .guest import Guest
from .openstack_cli import cli, cli_json
from .stage import Stage
from .tenant import CIDR, unique


def headline(stage: Stage) -> None:
    """With the stock `openstack` command: one network over three pods, pinged at full MTU.

    The network's segments are checked too.
    """
    demo = stage.demo.cloud
    zones = [layout.zone(pod) for pod in layout.PODS]
    hints = " ".join(f"--availability-zone-hint {zone}" for zone in zones)
    network = _create(stage, "network", f"network create {hints} {unique('net')}")
    cli(demo, f"subnet create --network {network['name']} --subnet-range {CIDR} subnet")
    group = _create(stage, "security_group", f"security group create {unique('ping')}")
    cli(demo, f"security group rule create --protocol icmp --remote-ip 0.0.0.0/0 {group['name']}")
    expect_equal("the pods with a copy before any boot", stage.pods_holding(network), [])

    guests = each(lambda zone: _boot(stage, zone, network, group), zones)
    expect_equal("the pods with a copy", stage.pods_holding(network), list(layout.PODS))
    _check_segments(stage, network)
    for pod in layout.PODS:
        others = {at: guest for at, guest in zip(layout.PODS, guests, strict=True) if at != pod}
        Gateway(pod).await_population(network, **others)

    expect_equal("the network's MTU", network["mtu"], 1390)
    for sender, receiver in permutations(guests, 2):
        sender.reaches_at_mtu(receiver, network["mtu"])
    places = (f"{guest.address()} in {zone}" for guest, zone in zip(guests, zones, strict=True))
    say(f"  {', '.join(places)} ping each other at MTU {network['mtu']}")

    stage.note_networks(stage.demo)
    cli(demo, f"server delete --wait {' '.join(guest.server_id for guest in guests)}")
    cli(demo, f"network delete {network['name']}")
    eventually("the pods with a copy", lambda: stage.pods_holding(network), [])


def _boot(stage: Stage, zone: str, network: Resource, group: Resource) -> Guest:
    demo = stage.demo
    options = (
        f"--network {network['name']} --security-group {group['name']} --availability-zone {zone}"
    )
    server_id = cli_json(
        demo.cloud, f"server create --flavor 1 --image tiny {options} {unique('vm')}"
    )["id"]
    demo.adopt(server_id)
    (guest,) = demo.plug(zone, server_id)
    server = cli_json(demo.cloud, f"server show {server_id}")
    expect_equal("the server's zone", server["OS-EXT-AZ:availability_zone"], zone)
    expect_equal("the server's addresses", server["addresses"], {network["name"]: guest.addresses})
    return guest


def _check_segments(stage: Stage, network: Resource) -> None:
    shown = cli_json(stage.admin, f"network show {network['id']}")
    expect_equal("the network's type", shown["provider:network_type"], "mixed_vlan_vxlan")
    pod_ids = stage.pod_ids()
    tags = {pod: stage.copies(network, pod)[0]["provider:segmentation_id"] for pod in layout.PODS}
    wanted = [
        ("geneve", f"#{pod_ids['pod1']}", tags["pod1"]),
        ("vlan", f"physnet1#{pod_ids['pod2']}", tags["pod2"]),
        ("vxlan", f"#{pod_ids['pod3']}", tags["pod3"]),
    ]
    rows = cli_json(stage.admin, f"network segment list --long --network {network['id']}")
    found = sorted((row["Network Type"], row["Physical Network"], row["Segment"]) for row in rows)
    expect_equal("the segments", found, wanted)


def _create(stage: Stage, kind: str, command: str) -> Resource:
    created: Resource = cli_json(stage.demo.cloud, command)
    stage.cleanup.callback(resources.delete, stage.demo.cloud.neutron, kind, created["id"])
    return created
