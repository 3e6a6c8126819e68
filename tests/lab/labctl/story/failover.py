"""Real packets while gateways are drained, cut off, lost, restarted and damaged."""

import contextlib
import time
from collections.abc import Iterator
from functools import partial

from .. import layout, lifecycle, outage, resources
from ..api import Cloud, Resource, request
from ..federation.plan import Plan
from ..federation.services import Agent, Trefoil, agents
from ..neutron import Neutron
from ..progress import each
from .expect import eventually, expect, expect_equal
from .flow import flow
from .gateway import Gateway, observed, registered_with
from .guest import Guest
from .stage import Stage

# Well beyond the silence after which a standby takes over from a lost host.
_ABSENCE = 4


def failover(stage: Stage) -> None:
    """How many pings are lost when a gateway is drained, is cut off or loses its host.

    The active gateway is cut off from the WAN, and from its pod. The lost host reboots. Trefoil is
    paused for all but the drain.
    """
    _fail_over(stage, "pod1")


def failover_ovs(stage: Stage) -> None:
    """As `failover`, with the ML2/OVS pod as the one that fails over."""
    _fail_over(stage, layout.OVS_POD)


def _fail_over(stage: Stage, pod: str) -> None:
    network, near, far = _stretched(stage, pod)
    gateway = Gateway(pod)
    (port,) = resources.listed(Cloud("admin", pod).neutron, "port", mac_address=near.mac)
    # The host that fails must not take the guest along.
    failing, spare = sorted(gateway.agents, key=lambda it: it.host.name == port["binding:host_id"])

    @contextlib.contextmanager
    def moving_to(agent: Agent, event: str) -> Iterator[None]:
        with flow(event, near, far.address()) as loss:
            yield
            peers = partial(Gateway("pod2").peers, network)
            eventually("the gateway that pod2 sends to", peers, [agent.tunnel_ip])
        expect_equal("the duplicated pings", loss.duplicated, 0)
        # A former gateway that still answered ARP would now draw the frames to itself.
        for guest, other in (near, far), (far, near):
            guest.forget_neighbours()
            guest.reaches(other)

    with contextlib.ExitStack() as drained:
        drained.enter_context(registered_with([failing], "drained", True))
        expect_equal("the active host", gateway.settled(network)[0].host.name, spare.host.name)
        with moving_to(failing, "planned switch"):
            drained.close()
            drained.enter_context(registered_with([spare], "drained", True))
        gateway.settled(network)

        with _without_control_plane(pod):
            for path in "wan", "fabric":
                with contextlib.ExitStack() as cut:
                    with moving_to(spare, f"active gateway cut off from the {path}"):
                        cut.enter_context(outage.cut_off(pod, failing.number, path))
                    expect_equal("its role", observed(failing, network)["role"], "standby")
                    with moving_to(failing, "return after the cut"):
                        cut.close()

        with contextlib.ExitStack() as down:
            with _without_control_plane(pod), moving_to(spare, "active host lost"):
                down.callback(outage.boot, pod, failing.number)
                outage.crash(pod, failing.number)
            with trefoil().daemon.paused(), moving_to(failing, "return after the reboot"):
                down.close()


def hitless(stage: Stage) -> None:
    """No ping is lost while agents stop, crash and start, or trefoil does."""
    network, near, far = _stretched(stage)
    everyone, (active, _) = agents("pod1", "pod2"), Gateway("pod1").settled(network)

    def holders() -> list[str | None]:
        return [(observed(agent, network)["claim"] or {}).get("holder") for agent in everyone]

    before = holders()
    for event, stopped, grace in [
        ("restart of the active agent", [active], 10),
        ("restart of all agents", everyone, 10),
        ("crash of the active agent", [active], 0),
    ]:
        with flow(event, near, far.address()) as loss:
            try:
                if not grace:
                    active.daemon.freeze()  # So that it is killed, and does not stop by itself.
                for agent in stopped:
                    agent.daemon.stop(grace)
                time.sleep(_ABSENCE)
            finally:
                each(Agent.start, stopped)
            eventually("the holders of the claims", holders, before)
            time.sleep(_ABSENCE)
        expect_equal(f"the pings lost to the {event}", loss.lost, 0)

    with flow("restart of trefoil", near, far.address()) as loss:
        trefoil().stop()
        try:
            time.sleep(_ABSENCE)
        finally:
            trefoil().start()
        stage.resync()
        time.sleep(_ABSENCE)
    expect_equal("the pings lost to trefoil's restart", loss.lost, 0)


def wan_cut(stage: Stage) -> None:
    """A pod that was cut off from the WAN learns what has changed in the other pods.

    While pod1 hears nothing, pod2 changes its active gateway and pod3 leaves.
    """
    network, near, far = _stretched(stage)
    old, new = Gateway("pod2").settled(network)
    (third,) = stage.demo.pingable_guests(network, "az3")
    third.reaches(far)

    with contextlib.ExitStack() as drained:
        with outage.cut_off("pod1", None, "wan"):
            expect("the cut to stop pings", near.is_ignored_by(far.address()))
            eventually("pod1's health", partial(_health, stage), ("degraded", 2))
            drained.enter_context(registered_with([old], "drained", True))
            Gateway("pod2").settled(network, in_touch=False)
            stage.demo.delete_server(third.server_id)
            expect("pod1 to have missed it", old.tunnel_ip in Gateway("pod1").peers(network))

        eventually("pod1's peers", partial(Gateway("pod1").peers, network), [new.tunnel_ip])
        Gateway("pod1").await_population(network, pod2=far)
        near.reaches(far)
        for agent in agents("pod1", "pod2"):
            eventually(f"what {agent.label} has to do", partial(_pending, agent, network), [])
        eventually("pod1's health", partial(_health, stage), ("up", 0))


def dead_gateways(stage: Stage) -> None:
    """A pod whose gateways have died is degraded, although nobody has asked for a probe."""
    _stretched(stage)
    eventually("pod1's health", partial(_health, stage), ("up", 0))
    lifecycle.stop_all(agents("pod1"))
    try:
        eventually("pod1's health", partial(_health, stage, probe=False), ("degraded", 0))
        metrics = request("GET", layout.url("trefoil") + "/metrics", None, stage.admin.nova.headers)
        own = [it for it in metrics.body.splitlines() if 'gateway_up{pod="Pod1"' in it]
        expect_equal("their metrics", [float(it.split()[-1]) for it in own], [0, 0])
    finally:
        lifecycle.start_all(list(agents("pod1")))
    eventually("pod1's health", partial(_health, stage), ("up", 0))


def _health(stage: Stage, probe: bool = True) -> tuple[str, int]:
    """Pod1's status, and how many pods it cannot reach."""
    pods = stage.admin.trefoil("GET", f"/pods?probe={str(probe).lower()}")["pods"]
    (health,) = (pod["health"] for pod in pods if pod["region_name"] == "Pod1")
    return health["status"], len(health["unreachable_pods"])


def damaged_gateway(stage: Stage) -> None:
    """A gateway's devices, entries and filters come back after they are removed by hand."""
    network, near, far = _stretched(stage)
    (first, _), (second, standby) = (Gateway(pod).settled(network) for pod in ("pod1", "pod2"))
    vni = observed(first, network)["vni"]

    first.private.run("bridge", "fdb", "del", far.mac, "dev", f"tfx{vni}", "self")
    first.private.run("ip", "neighbour", "del", far.address(), "dev", f"tfb{vni}")
    standby.private.run("nft", "delete", "table", "netdev", f"net{vni}")
    second.private.run("ip", "link", "del", f"tfx{vni}")
    damaged = first, standby, second
    expect("the damage to show", any(_pending(agent, network) for agent in damaged))

    for agent in damaged:
        eventually(f"what {agent.label} has to do", partial(_pending, agent, network), [])
    Gateway("pod1").await_population(network, pod2=far)
    Gateway("pod2").settled(network)
    near.reaches(far)


def _stretched(stage: Stage, pod: str = "pod1") -> tuple[Resource, Guest, Guest]:
    """The first guest is in `pod`, and the second in pod2."""
    network = stage.demo.network()
    near, far = stage.demo.pingable_guests(network, layout.zone(pod), "az2")
    Gateway(pod).await_population(network, pod2=far)
    Gateway("pod2").await_population(network, **{pod: near})
    for end in pod, "pod2":
        Gateway(end).settled(network)
    near.reaches(far)
    return network, near, far


def _pending(agent: Agent, network: Resource) -> list[str]:
    return list(observed(agent, network)["pending"])


def trefoil() -> Trefoil:
    plan = Plan.current()
    assert plan
    return Trefoil(plan)


@contextlib.contextmanager
def _without_control_plane(pod: str) -> Iterator[None]:
    with trefoil().daemon.paused(), Neutron(pod).daemon.paused():
        yield
