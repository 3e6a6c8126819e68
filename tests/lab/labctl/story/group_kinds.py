"""Security groups that are stateless, or shared with another project."""

from functools import partial

from .. import layout, resources
from ..progress import wait_for
from ..shape import Shape
from .expect import expect, refused
from .stage import Stage


def stateless_groups(stage: Stage) -> None:
    """In each kind of pod, a stateless group lets an answer in only by a rule of its own.

    Open vSwitch's own firewall would ignore that, so a boot is refused there.
    """
    demo = stage.demo
    network = demo.network()
    peers = demo.pingable_guests(network, "az2", "az1")
    for pod in layout.PODS:
        zone, peer = layout.zone(pod), peers[pod != "pod1"]
        group = demo.create("security_group", name=f"stateless-{pod}", stateful=False)
        # Requests come in, and replies do not.
        demo.allow(group, protocol="icmp", port_range_min=8)
        if pod == layout.OVS_POD and Shape.current().firewall == "openvswitch":
            with refused(400, "is stateless"):
                demo.boot(zone, network, groups=[group])
            continue
        guest = demo.guest(zone, network, group)
        peer.reaches(guest)
        expect(f"{guest.name} to miss the replies", guest.is_ignored_by(peer.address()))
        demo.allow(group, protocol="icmp", port_range_min=0)
        guest.reaches(peer)


def shared_groups(stage: Stage) -> None:
    """In each kind of pod, a server obeys a group and an address group of another project."""
    demo, alt = stage.demo, stage.tenant("alt")
    lent, offices = demo.group("lent"), demo.create("address_group", addresses=["192.0.2.1/32"])
    for kind, shared in ("security_group", lent), ("address_group", offices):
        policy = {"object_type": kind, "object_id": shared["id"], "action": "access_as_shared"}
        resources.create(demo.cloud.neutron, "rbac_policy", target_tenant=alt.project.id, **policy)
    own, network = alt.group("offices"), alt.network()
    alt.allow(own, protocol="icmp", remote_address_group_id=offices["id"])
    first, second = alt.pingable_guests(network, "az1", "az2")
    members = [alt.guest(layout.zone(pod), network, lent, own) for pod in layout.PODS]
    for member in members:
        shown = resources.show(alt.cloud.nova, "server", member.server_id)["security_groups"]
        expect(f"{shown} to name the borrowed group", {"name": lent["name"]} in shown)
        first.is_shut_out_by(member)

    demo.allow(lent, protocol="icmp", remote_ip_prefix=f"{first.address()}/32")
    for member in members:
        first.reaches(member)
        wait_for(
            f"{member.name} to ignore the second",
            partial(second.is_ignored_by, member.address()),
            30,
        )
    addition = {"addresses": [f"{second.address()}/32"]}
    demo.cloud.neutron("PUT", f"/address-groups/{offices['id']}/add_addresses", addition)
    for member in members:
        second.reaches(member)
