"""Pods behind hardware switches, which Open vSwitch emulates."""

from functools import partial

from .. import l2gw_pod, resources
from ..api import ApiError, Resource
from ..federation import setup
from ..switch import Switch
from . import operator
from .expect import eventually, expect, expect_equal
from .flow import flow
from .gateway import Gateway
from .stage import Stage

_HANDOVER_VLAN = 950
# Somebody else's rows. The VLAN is one that nothing in the lab allocates.
_FOREIGN = "add-ls theirs -- set logical_switch theirs tunnel_key=77 -- bind-ls {} trunk 999 theirs"
_FOREIGN_MAC = "02:00:00:00:00:77", "10.251.0.77"


def hardware_switch(stage: Stage) -> None:
    """A VLAN pod behind an emulated hardware switch reaches a pod behind an agent.

    Pod 2, whose networks are VLANs, has a switch in place of its agents. Pings of the full MTU
    pass to a Geneve pod. Repair, drain and removal follow, and the switch's other rows stay.
    """
    admin_api, pod_ids = stage.admin.trefoil, stage.pod_ids()
    stage.cleanup.callback(setup.register)
    switch = stage.cleanup.enter_context(Switch(1).running())
    switch.control(*_FOREIGN.format(switch.name).split())
    switch.control("add-ucast-remote", "theirs", *_FOREIGN_MAC)
    for agent in operator.gateways(stage, pod_ids["pod2"]):
        admin_api("DELETE", f"/l2_gateways/{agent['id']}?force=true")
    for other in "pod1", "pod3":
        operator.allow_clear(stage, pod_ids["pod2"], pod_ids[other])
    gateway = resources.create(
        admin_api, "l2_gateway", pod_id=pod_ids["pod2"], **switch.registration()
    )
    stage.cleanup.callback(admin_api.discard, f"/l2_gateways/{gateway['id']}?force=true")

    network = stage.typed_network("mixed_vlan_vxlan")
    near, far = stage.demo.pingable_guests(network, "az1", "az2")
    near.reaches_at_mtu(far, network["mtu"])
    far.forget_neighbours()
    far.reaches_at_mtu(near, network["mtu"])

    (copy,) = stage.copies(network, "pod2")
    vlan, vni = copy["provider:segmentation_id"], network["provider:segmentation_id"]
    expect_equal(f"the VNI of VLAN {vlan}", switch.bindings().get(vlan), vni)
    name = f"trefoil-{network['id']}"

    def await_peer() -> str:
        """Returns the id of the one gateway that pod 1 uses."""
        eventually("the gateways in sync", partial(operator.in_sync, stage, network), [True] * 2)
        (peer_id,) = operator.active(stage, network, pod_ids["pod1"])
        peer = resources.show(admin_api, "l2_gateway", peer_id)["tunnel_ip"]
        rows = {(near.mac, peer), ("unknown-dst", peer)}
        eventually("the switch's rows", partial(switch.remote_macs, name), rows)
        return peer_id

    first_peer = await_peer()
    observed = [it["observed"] for it in operator.rows(stage, "l2_connections", network)]
    expect_equal("the UDP ports", [it["udp_port"] for it in observed], [4789] * 2)

    def has_counted() -> bool:
        (own,) = operator.rows(stage, "l2_connections", network, gateway_id=gateway["id"])
        return all(own["observed"]["counters"][it] for it in ("sent_bytes", "received_bytes"))

    eventually("the switch's counters", has_counted, True)

    unicast = partial(switch.control, "--columns=_uuid", "list", "ucast_macs_remote")
    before = sorted(unicast().split())
    switch.control("unbind-ls", switch.name, switch.port, str(vlan))
    stage.resync()
    eventually("the repaired binding", lambda: switch.bindings().get(vlan), vni)
    expect_equal("the unicast rows after a resync", sorted(unicast().split()), before)
    near.reaches(far)

    stage.cleanup.callback(resources.update, admin_api, "l2_gateway", first_peer, drained=False)
    resources.update(admin_api, "l2_gateway", first_peer, drained=True)
    active = partial(operator.active, stage, network, pod_ids["pod1"])
    eventually("the drained gateway forwarding", lambda: first_peer in active(), False)
    await_peer()
    near.reaches(far)

    (third,) = stage.demo.pingable_guests(network, "az3")
    third.reaches(near)
    with flow("withdrawal of a switch's pod", near, third.address()) as loss:
        stage.demo.delete_server(far.server_id)
        eventually("the network's logical switch", lambda: name in switch.control("list-ls"), False)
        for pod in "pod1", "pod3":
            Gateway(pod).settled(network)
    expect_equal("the pings lost between the other pods", loss.lost, 0)
    expect_equal("the VNI of the other VLAN", switch.bindings().get(999), 77)
    expect_equal("the other rows", switch.remote_macs("theirs"), {_FOREIGN_MAC})


def l2gw_plugin(stage: Stage) -> None:
    """A VXLAN pod with networking-l2gw reaches another pod through two emulated switches.

    A VXLAN pod's own switch hands a network to the border switch, on a VLAN. The plugin and its
    agent program the former at trefoil's request. Pings cross both, and removal follows.
    """
    admin_api, neutron = stage.admin.trefoil, l2gw_pod.neutron()
    border, own = (stage.cleanup.enter_context(Switch(number).running()) for number in (1, 2))
    stage.cleanup.enter_context(l2gw_pod.running())
    pod = resources.create(admin_api, "pod", region_name=l2gw_pod.REGION, az_name="az4")
    stage.cleanup.callback(eventually, "why pod 4 stays", partial(_remove, stage, pod), None)
    operator.allow_clear(stage, pod["pod_id"], stage.pod_ids()["pod1"])
    handover = {"device": own.name, "interfaces": [own.port]}
    vlans = {"first_vlan": _HANDOVER_VLAN, "last_vlan": _HANDOVER_VLAN + 9}
    settings = border.registration(l2gw=handover | vlans)
    resources.create(admin_api, "l2_gateway", pod_id=pod["pod_id"], **settings)

    # This server comes first: the plugin tells its switch only of ports that exist already.
    network = stage.typed_network("mixed_vlan_vxlan")
    bound: Resource = {"binding:host_id": l2gw_pod.HOST, "device_owner": "compute:az4"}
    bound |= {"network_id": network["id"], "project_id": stage.demo.project.id}
    port = resources.temporary(stage.cleanup, stage.admin.neutron, "port", **bound)
    eventually("the ports in pod 4", lambda: len(resources.listed(neutron, "port")), 1)
    (near,) = stage.demo.pingable_guests(network, "az1")

    (copy,) = resources.listed(neutron, "network")
    pods_vni, vni = copy["provider:segmentation_id"], network["provider:segmentation_id"]
    eventually("the pod's switch", own.bindings, {_HANDOVER_VLAN: pods_vni})
    eventually("the border switch", border.bindings, {_HANDOVER_VLAN: vni})
    address = port["fixed_ips"][0]["ip_address"]
    with l2gw_pod.server(port["mac_address"], f"{address}/24", pods_vni, own.tunnel_ip) as far:
        far.await_reply(near.address())
        near.await_reply(address, "-Mdo", f"-s{network['mtu'] - 28}")

    def in_pod() -> list[int]:
        kinds = "l2-gateways", "l2-gateway-connections"
        return [len(neutron("GET", f"/{kind}")[kind.replace("-", "_")]) for kind in kinds]

    expect_equal("the pod's gateways and connections", in_pod(), [1, 1])
    stage.demo.delete_servers()
    eventually("the pod's gateways and connections", in_pod, [0, 0])
    expect("no VLAN to be bound", not own.bindings() and not border.bindings())


def _remove(stage: Stage, pod: Resource) -> object:
    try:
        stage.admin.trefoil("DELETE", f"/pods/{pod['pod_id']}")
    except ApiError as error:
        return error.body
    return None
