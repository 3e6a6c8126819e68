"""The gateways' ports on ML2/OVS, which Neutron's agent wires in its own time."""

import contextlib
import json
import subprocess
from collections.abc import Iterator
from functools import partial

from .. import dataplane, layout, process, resources
from ..api import Cloud, Resource
from ..federation.services import Agent, agents
from ..namespace import Capture
from ..ovs_host import OvsAgent
from ..progress import each
from . import operator
from .expect import eventually, expect, expect_equal
from .failover import trefoil
from .gateway import Gateway, observed
from .guest import Guest
from .servers import boot, host_of, server_group
from .stage import Stage

_POD = layout.OVS_POD
# Of the IP packets that each tenant broadcasts, by which they are told apart.
_SIZES = 301, 302
_IN_SYNC = "in_sync", "in_sync"


def unwired_ports(stage: Stage) -> None:
    """Gateway ports that Neutron has not wired pass nothing, and leak nothing.

    Two tenants' networks are stretched to the ML2/OVS pod while its agents are paused. Neither is
    `in_sync`, and neither ever hears the other.
    """
    tenants, gateways = [stage.demo, stage.tenant("alt")], agents(_POD)
    networks = [tenant.network() for tenant in tenants]

    def boot_in(zone: str) -> list[Guest]:
        both = zip(tenants, networks, strict=True)
        return each(lambda it: it[0].pingable_guests(it[1], zone)[0], both)

    inside = boot_in(layout.zone(_POD))
    with contextlib.ExitStack() as running:

        def listen(guests: list[Guest]) -> list[Capture]:
            """Each broadcasts from now on, and counts the frames with the other's mark."""
            heard = [
                running.enter_context(guest.capture("eth0", "in", f"icmp and ip[2:2] = {size}"))
                for guest, size in zip(guests, _SIZES[::-1], strict=True)
            ]
            for guest, size in zip(guests, _SIZES, strict=True):
                running.enter_context(_broadcasting(guest, size))
            return heard

        strays = listen(inside)
        with contextlib.ExitStack() as paused:
            for gateway in gateways:
                paused.enter_context(OvsAgent(_POD, gateway.number).daemon.paused())
            outside = boot_in("az1")
            strays += listen(outside)
            for network in networks:
                _stays_unwired(stage, network, gateways)
            expect("no ping to cross", outside[0].is_ignored_by(inside[0].address()))

        for network, near, far, size in zip(networks, outside, inside, _SIZES, strict=True):
            eventually("the network", partial(operator.sync, stage, network), _IN_SYNC)
            near.reaches(far)
            with far.capture("eth0", "in", f"ether src {near.mac} and ip[2:2] = {size}") as own:
                far.reaches(near)
            expect("the tenant's own broadcasts to cross", own.packets)
    expect_equal("the other tenant's frames that arrived", [it.packets for it in strays], [0] * 4)


def local_unicast(stage: Stage) -> None:
    """Pings within the ML2/OVS pod are flooded to the gateway, and none leaves the pod.

    They pass between its two hosts. Neutron's firewall keeps a switch from learning who answers its
    servers, so it floods.
    """
    demo, zone = stage.demo, layout.zone(_POD)
    network, ping = demo.network(), demo.ping_group()
    apart = server_group(stage.cleanup, demo.cloud.nova, "anti-affinity")
    fields = {"networks": [{"uuid": network["id"]}], "security_groups": [{"name": ping["name"]}]}
    pair = [demo.plug(zone, boot(demo, zone, {"group": apart}, **fields))[0] for _ in range(2)]
    remote = demo.guest("az1", network, ping)
    active, _ = Gateway(_POD).settled(network)
    vni = observed(active, network)["vni"]
    other, beside = sorted(pair, key=lambda guest: host_of(guest.server_id) == active.host.name)
    beside.reaches(other)
    beside.reaches(remote)

    # Both forget a MAC five minutes after its last broadcast.
    dataplane.script("exec", _POD, f"host{active.number}", "ovs-appctl", "fdb/flush", "br-int")
    active.private.run("ip", "link", "set", f"tfb{vni}", "type", "bridge", "fdb_flush")
    requests = f"icmp and ether dst {other.mac}"
    with (
        active.private.capture(f"tfi{vni}", "in", requests) as flooded,
        active.private.capture(f"tfx{vni}", "out", requests) as sent,
    ):
        beside.await_reply(other.address(), "-c10", "-i0.1")
    expect("the switch to flood them to the gateway", flooded.packets > 0)
    expect_equal("the pings that left the pod", sent.packets, 0)


def rewired_ports(stage: Stage) -> None:
    """A gateway's port outlasts a restart of Neutron's agent; an unwired one fails over.

    The standby takes over when Neutron's agent puts the active gateway's port on the dead VLAN.
    """
    network = stage.demo.network()
    near, far = stage.demo.pingable_guests(network, layout.zone(_POD), "az2")
    active, standby = Gateway(_POD).settled(network)
    near.reaches(far)
    plugged = _port(active, network, "_uuid", "tag")

    neutrons_agent = OvsAgent(_POD, active.number)
    try:
        neutrons_agent.stop()
    finally:
        neutrons_agent.start()
    near.reaches(far)
    expect_equal("the gateway's port", _port(active, network, "_uuid", "tag"), plugged)

    peers = partial(Gateway("pod2").peers, network)
    port = Cloud("admin", _POD).neutron, "port", observed(active, network)["port_id"]
    # A resync would enable the port again.
    with trefoil().daemon.paused():
        resources.update(*port, admin_state_up=False)
        eventually("the gateway that pod2 sends to", peers, [standby.tunnel_ip])
        near.reaches(far)
    stage.resync()
    eventually("the gateway that pod2 sends to", peers, [active.tunnel_ip])
    eventually("the network", partial(operator.sync, stage, network), _IN_SYNC)
    near.reaches(far)


def _stays_unwired(stage: Stage, network: Resource, gateways: list[Agent]) -> None:
    for gateway in gateways:
        eventually("the port to be plugged", partial(_is_plugged, gateway, network), True)
        vlan = _port(gateway, network, "tag", "vlan_mode", "trunks")
        expect_equal("its VLAN", vlan, ["4095", "trunk", "[4095]"])
    Gateway("pod1").settled(network)
    for gateway in gateways:
        seen = observed(gateway, network)
        expect(f"{gateway.label} not to be ready", not seen["ready"])
        (link,) = json.loads(
            gateway.private.run("ip", "-s", "-j", "link", "show", f"tfi{seen['vni']}")
        )
        expect_equal("the frames that the switch has sent it", link["stats64"]["rx"]["packets"], 0)
    eventually(
        "the network's open jobs",
        lambda: resources.show(stage.admin.trefoil, "network", network["id"])["jobs"],
        [],
    )
    expect("the network not to be in sync", "in_sync" not in operator.sync(stage, network))


def _is_plugged(gateway: Agent, network: Resource) -> bool:
    return bool(observed(gateway, network).get("port_id"))


def _port(gateway: Agent, network: Resource, *columns: str) -> list[str]:
    database = f"--db=unix:{layout.home(_POD, f'host{gateway.number}')}/db.sock"
    name = f"tfo{observed(gateway, network)['vni']}"
    return process.output("ovs-vsctl", database, "get", "port", name, *columns).split()


@contextlib.contextmanager
def _broadcasting(guest: Guest, size: int) -> Iterator[None]:
    argv = guest.command("ping", "-qb", "-Ieth0", "-i0.1", f"-s{size - 28}", "255.255.255.255")
    quiet = subprocess.DEVNULL
    with subprocess.Popen(argv, env=process.ENVIRONMENT, stdout=quiet, stderr=quiet) as ping:
        try:
            yield
        finally:
            ping.terminate()
