"""Looking after gateways: what operators see, draining one, and a port that a tenant deletes."""

from functools import partial

from .. import outage, resources
from ..api import Cloud, Resource
from ..federation import setup
from ..federation.services import agents
from . import operator
from .expect import eventually, expect, expect_equal, refused
from .flow import flow
from .gateway import Gateway
from .stage import Stage

_PINGS = 20


def gateway_views(stage: Stage) -> None:
    """The Admin API shows each gateway's role, port, peers, remote MACs and counted pings."""
    network, pod_ids = stage.demo.network(), stage.pod_ids()
    near, far = stage.demo.pingable_guests(network, "az1", "az2")
    near.reaches(far)
    eventually("which gateways are in sync", partial(operator.in_sync, stage, network), [True] * 4)
    rows = partial(operator.rows, stage, network=network, pod_id=pod_ids["pod1"])

    def roles() -> list[tuple[str, str]]:
        both = rows("l2_connections")
        return sorted((it["wanted"]["role"], it["observed"]["role"]) for it in both)

    eventually("the roles", roles, [("active", "active"), ("standby", "standby")])
    ports = {it["observed"]["port_id"] for it in rows("l2_connections")}
    expect_equal("the gateways' ports", ports, {it["id"] for it in _ports(stage, network, "pod1")})
    reachable = [(agent.tunnel_ip, True) for agent in agents("pod2")] * 2
    eventually("the peers", lambda: _reachability(rows("l2_remote_connections")), reachable)
    entries = [it for it in rows("l2_remote_macs") if it["mac"] == far.mac]
    place = far.addresses, pod_ids["pod2"]
    for side in "wanted", "observed":
        found = [(it[side]["ips"], it[side]["pod_id"]) for it in entries]
        expect_equal(f"the {side} entries of {far.name}", found, [place] * 2)

    def counted(name: str) -> int:
        return sum(it["observed"]["counters"][name] for it in rows("l2_connections"))

    before = {name: counted(name) for name in ("sent_packets", "received_packets")}
    near.run("ping", f"-c{_PINGS}", "-i0.05", far.address())
    for name, count in before.items():
        expect(f"{name} to count the pings", counted(name) >= count + _PINGS)


def deleted_gateway_port(stage: Stage) -> None:
    """A network heals unaided after its owner deletes the gateways' ports in a pod."""
    network = stage.demo.network()
    near, far = stage.demo.pingable_guests(network, "az1", "az2")
    near.reaches(far)
    eventually("the gateways' ports", lambda: len(_ports(stage, network, "pod2")), 2)
    deleted = {port["id"] for port in _ports(stage, network, "pod2")}
    for port_id in deleted:
        stage.demo.project.member("pod2").neutron("DELETE", f"/ports/{port_id}")

    def new_ports() -> int:
        return len({port["id"] for port in _ports(stage, network, "pod2")} - deleted)

    eventually("the number of new ports", new_ports, 2)
    eventually("which gateways are in sync", partial(operator.in_sync, stage, network), [True] * 4)
    near.forget_neighbours()
    near.reaches(far)


def retired_gateway(stage: Stage) -> None:
    """A gateway is drained and deleted, and leaves nothing behind.

    A cut WAN shows as unreachable peers.
    """
    network, admin_api, pod_id = stage.demo.network(), stage.admin.trefoil, stage.pod_ids()["pod1"]
    near, far = stage.demo.pingable_guests(network, "az1", "az2")
    near.reaches(far)
    active = partial(operator.active, stage, network, pod_id)
    rows = partial(operator.rows, stage, network=network, pod_id=pod_id)
    eventually("which gateways are in sync", partial(operator.in_sync, stage, network), [True] * 4)
    by_rank = sorted(rows("l2_connections"), key=lambda it: str(it["wanted"]["role"]))
    old, new = (connection["gateway_id"] for connection in by_rank)
    eventually("the active gateway", active, [old])

    with outage.cut_off("pod2", None, "wan"):
        silent = [(agent.tunnel_ip, False) for agent in agents("pod2")] * 2
        eventually("the peers", lambda: _reachability(rows("l2_remote_connections")), silent)

    stage.cleanup.callback(setup.register)
    with refused(409, naming="drain it first"):
        admin_api("DELETE", f"/l2_gateways/{old}")
    resources.update(admin_api, "l2_gateway", old, drained=True)
    eventually("its active networks", lambda: operator.status(stage, old)["observed"]["active"], 0)
    eventually("the active gateway", active, [new])
    near.reaches(far)
    with refused(409, naming="no other"):
        resources.update(admin_api, "l2_gateway", new, drained=True)

    host = resources.show(admin_api, "l2_gateway", old)["host"]
    (agent,) = (agent for agent in agents("pod1") if agent.host.name == host)
    admin_api("DELETE", f"/l2_gateways/{old}")
    eventually("what the agent holds", partial(agent.get, "/v1/networks"), [])
    eventually("the gateways' ports", lambda: len(_ports(stage, network, "pod1")), 1)
    near.reaches(far)


def replaced_gateway(stage: Stage) -> None:
    """A newly registered gateway takes the networks of a pod's only one, which is cut off.

    The old one is cut off from everything but its pod, and later rejoins without a loop.
    """
    admin_api, pod_id = stage.admin.trefoil, stage.pod_ids()["pod1"]
    old, new = agents("pod1")
    stage.cleanup.callback(setup.register)
    (spare,) = (it for it in operator.gateways(stage, pod_id) if it["host"] == new.host.name)
    admin_api("DELETE", f"/l2_gateways/{spare['id']}?force=true")
    network = stage.demo.network()
    near, far = stage.demo.pingable_guests(network, "az1", "az2")
    near.reaches(far)

    with outage.cut_off("pod1", old.number, "wan", "management"):
        expect("the cut to stop pings", near.is_ignored_by(far.address()))
        setup.register()
        eventually("pod2's peers", partial(Gateway("pod2").peers, network), [new.tunnel_ip])
        # Were the old one still plugged in, its answers to ARP would draw the frames to it.
        near.forget_neighbours()
        near.reaches(far)

    Gateway("pod1").settled(network)
    with flow("pings once both are back", near, far.address()) as loss:
        near.reaches(far)
    expect_equal("the duplicated pings", loss.duplicated, 0)


def _ports(stage: Stage, network: Resource, pod: str) -> list[Resource]:
    (copy,) = stage.copies(network, pod)
    neutron = Cloud("admin", pod).neutron
    return resources.listed(neutron, "port", network_id=copy["id"], device_owner="trefoil:l2gw")


def _reachability(remote_connections: list[Resource]) -> list[tuple[str, bool]]:
    return [(it["tunnel_ip"], it["observed"]["reachable"]) for it in remote_connections]
