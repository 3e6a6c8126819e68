"""One network over a Geneve pod and a VLAN pod, driven by the stock `openstack` command."""

from .. import resources
from ..api import Resource
from ..progress import each, say
from .expect import eventually, expect_equal
from .gateway import Gateway
from .guest import Guest
from .openstack_cli import cli, cli_json
from .stage import Stage
from .tenant import CIDR, unique


def headline(stage: Stage) -> None:
    demo = stage.demo.cloud
    hints = "--availability-zone-hint az1 --availability-zone-hint az2"
    network = _create(stage, "network", f"network create {hints} {unique('net')}")
    cli(demo, f"subnet create --network {network['name']} --subnet-range {CIDR} subnet")
    group = _create(stage, "security_group", f"security group create {unique('ping')}")
    cli(demo, f"security group rule create --protocol icmp --remote-ip 0.0.0.0/0 {group['name']}")
    expect_equal("the pods with a copy before any boot", stage.pods_holding(network), [])

    first, second = each(lambda zone: _boot(stage, zone, network, group), ["az1", "az2"])
    expect_equal("the pods with a copy", stage.pods_holding(network), ["pod1", "pod2"])
    _check_segments(stage, network)
    Gateway("pod1").await_population(network, pod2=second)
    Gateway("pod2").await_population(network, pod1=first)

    expect_equal("the network's MTU", network["mtu"], 1442)
    first.reaches_at_mtu(second, network["mtu"])
    second.reaches_at_mtu(first, network["mtu"])
    say(f"  {first.address()} in az1 and {second.address()} in az2 ping at MTU {network['mtu']}")

    stage.note_networks(stage.demo)
    cli(demo, f"server delete --wait {first.server_id} {second.server_id}")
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
    tags = {
        pod: stage.copies(network, pod)[0]["provider:segmentation_id"] for pod in ("pod1", "pod2")
    }
    wanted = [
        ("geneve", f"#{pod_ids['pod1']}", tags["pod1"]),
        ("vlan", f"physnet1#{pod_ids['pod2']}", tags["pod2"]),
    ]
    rows = cli_json(stage.admin, f"network segment list --long --network {network['id']}")
    found = sorted((row["Network Type"], row["Physical Network"], row["Segment"]) for row in rows)
    expect_equal("the segments", found, wanted)


def _create(stage: Stage, kind: str, command: str) -> Resource:
    created: Resource = cli_json(stage.demo.cloud, command)
    stage.cleanup.callback(resources.delete, stage.demo.cloud.neutron, kind, created["id"])
    return created
