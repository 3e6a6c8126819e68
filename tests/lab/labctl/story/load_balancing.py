"""Stock Octavia in region Central, with real amphorae in two pods."""

import os
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from .. import layout, outage, resources
from ..api import Resource
from ..octavia import image, services
from ..progress import each, say, wait_for
from . import web
from .expect import eventually, expect, expect_equal
from .load_balancer import PATIENCE, LoadBalancer
from .north_south import INTERNET, floating_ip, public_network
from .router import Router, network
from .stage import Stage

_HUB, _OTHER = _PODS = "pod1", "pod3"
# How many requests in a row must be answered.
_STREAK = 10
# In seconds. keepalived waits for three advertisements, and HAProxy for three health checks.
_LONGEST_OUTAGE = 30


def octavia(stage: Stage) -> None:
    """Stock Octavia makes an active/standby load balancer with an amphora in each of two pods.

    Its floating IP leads to members in both. It goes on answering when the pod that is not the hub
    is lost, and when the active amphora is, which Octavia then replaces.
    """
    # All of this must go before the stage deletes the servers.
    with ExitStack() as running:
        _start_octavia(stage, running)
        public = public_network(stage, stage.admin.neutron, availability_zone_hints=["Pod1"])
        inside = network(stage, 1)
        router = Router(stage, inside)
        balancer = _balancer(stage, running, inside)
        router.set_gateway(public)
        address = floating_ip(stage, public, balancer.port_id)
        # Either may have won the election. The pod is to be lost while it has the active one.
        if _await_service(balancer, address, *_PODS) == _HUB:
            _lose_amphora(stage, balancer, address, _HUB)
            _lose_pod(balancer, address)
        else:
            _lose_pod(balancer, address)
            _lose_amphora(stage, balancer, address, _await_service(balancer, address, *_PODS))


def _start_octavia(stage: Stage, running: ExitStack) -> None:
    operator = stage.tenant("alt")
    image.publish(running, operator.cloud)
    # The hints keep the amphorae to these pods.
    management = operator.network(*map(layout.zone, _PODS), cidr="10.78.0.0/24")
    amphorae, controllers = operator.group("amphorae"), operator.group("controllers")
    operator.allow(amphorae, **_port_rule("tcp", services.AGENT_PORT))
    operator.allow(controllers, **_port_rule("udp", services.HEARTBEAT_PORT))
    controller = operator.guest(layout.zone(_HUB), management, controllers)
    services.serve(
        running,
        services.Management(
            operator.project.id, management["id"], amphorae["id"], controller, controller.address()
        ),
    )


def _balancer(stage: Stage, running: ExitStack, inside: Resource) -> LoadBalancer:
    """With a member in each pod, which answers with the pod's name."""
    demo = stage.demo
    group = demo.group("web")
    demo.allow(group, **_port_rule("tcp", web.PORT))
    members = each(lambda pod: demo.guest(layout.zone(pod), inside, group), _PODS)
    for pod, member in zip(_PODS, members, strict=True):
        running.enter_context(web.serving(member, pod))
    (subnet,) = resources.listed(demo.cloud.neutron, "subnet", network_id=inside["id"])
    started = time.monotonic()
    balancer = LoadBalancer(demo.cloud, subnet["id"], web.PORT, [it.address() for it in members])
    running.callback(balancer.delete)
    balancer.await_active()
    say(f"  the load balancer is ACTIVE after {time.monotonic() - started:.0f}s")
    expect_equal("the pods with an amphora", sorted(_amphorae(balancer)), list(_PODS))
    eventually("the operating status", lambda: balancer.show()["operating_status"], "ONLINE")
    return balancer


def _lose_pod(balancer: LoadBalancer, address: str) -> None:
    """For less than Octavia's `heartbeat_timeout`, so keepalived and HAProxy cope alone."""
    with ExitStack() as cut:
        with _brief_outage(f"losing {_OTHER}", address):
            cut.enter_context(outage.cut_off(_OTHER, None, "wan", "management"))
            expect_equal("the active pod", _await_service(balancer, address, _HUB), _HUB)
        # Each amphora has been active on its side of the cut, and one must now give way.
        with _brief_outage(f"the return of {_OTHER}", address):
            cut.close()
            _await_service(balancer, address, *_PODS)


def _lose_amphora(stage: Stage, balancer: LoadBalancer, address: str, pod: str) -> None:
    (survivor,) = set(_PODS) - {pod}
    lost = _amphorae(balancer)[pod]
    started = time.monotonic()
    with _brief_outage(f"losing the amphora in {pod}", address):
        # Nova destroys it, so keepalived cannot hand over.
        resources.delete(stage.admin.nova, "server", lost["compute_id"])
        expect_equal("the active pod", _await_service(balancer, address, *_PODS), survivor)

    def is_noticed() -> bool:
        return all(amphora["id"] != lost["id"] for amphora in balancer.amphorae())

    with _brief_outage("its replacement", address):
        wait_for("Octavia to miss the amphora", is_noticed, PATIENCE, interval=2)
        balancer.await_active()
        say(f"  Octavia has replaced it after {time.monotonic() - started:.0f}s")
        expect_equal("the pods with an amphora", sorted(_amphorae(balancer)), list(_PODS))
        expect_equal("the active pod", _await_service(balancer, address, *_PODS), survivor)


@contextmanager
def _brief_outage(event: str, address: str) -> Iterator[None]:
    with web.watching(INTERNET, address) as gap:
        yield
    say(f"  {event}: at most {gap.seconds:.1f}s between answers, load {os.getloadavg()[0]:.1f}")
    expect(f"{event} to cost less than {_LONGEST_OUTAGE}s", gap.seconds < _LONGEST_OUTAGE)


def _await_service(balancer: LoadBalancer, address: str, *members: str) -> str:
    """Waits until just these members answer, through one amphora. Returns that one's pod."""
    started = time.monotonic()
    pages: list[web.Page] = []

    def is_steady() -> bool:
        pages.clear()
        while len(pages) < _STREAK and (page := web.fetch(INTERNET, address)):
            pages.append(page)
        servers, clients = {it.server for it in pages}, {it.client_address for it in pages}
        return len(pages) == _STREAK and servers == set(members) and len(clients) == 1

    wait_for(f"{' and '.join(members)} to answer at {address}", is_steady, timeout=120)
    waited = time.monotonic() - started
    pod_at = {amphora["vrrp_ip"]: pod for pod, amphora in _amphorae(balancer).items()}
    active = pod_at[pages[0].client_address]
    say(f"  {_STREAK} answers in a row through the amphora in {active}, after {waited:.1f}s")
    return active


def _amphorae(balancer: LoadBalancer) -> dict[str, Resource]:
    pod_in = {layout.zone(pod): pod for pod in layout.PODS}
    return {pod_in[amphora["cached_zone"]]: amphora for amphora in balancer.amphorae()}


def _port_rule(protocol: str, port: int) -> Resource:
    return {"protocol": protocol, "port_range_min": port, "port_range_max": port}
