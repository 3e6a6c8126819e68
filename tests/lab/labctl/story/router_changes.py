"""Routers that are changed at awkward moments, or beyond what a pod takes."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial

from .. import resources
from ..api import Cloud
from ..progress import wait_for
from ..release import ZED
from ..shape import Shape
from . import tcp
from .expect import eventually, expect, expect_equal
from .router import Router, converse, guests, network, open_group
from .stage import Stage
from .tenant import unique


def extra_routes(stage: Stage) -> None:
    """A router's extra route leads to a server in another pod.

    Beyond 30 routes a current pod's quota is raised, Zed's job says that it has no room, and
    traffic goes on.
    """
    left, right = network(stage, 1, "az1"), network(stage, 2, "az2")
    router = Router(stage, left, right)
    client, hop = guests(stage, [("az1", left), ("az2", right)])
    beyond = "10.78.0.1"
    hop.run("ip", "address", "add", beyond, "dev", "eth0")
    pairs = [{"ip_address": beyond}]
    resources.update(stage.demo.cloud.neutron, "port", hop.port_id, allowed_address_pairs=pairs)
    routes = [{"destination": f"10.78.{n}.0/24", "nexthop": hop.address()} for n in range(30)]

    router.change_routes("add", routes[:1])
    client.await_reply(beyond)
    expect_equal("the source", tcp.source_seen(client, hop, beyond), client.address())

    # The top takes 30, as a pod does, but each part has a route to the other pod's subnet too.
    router.change_routes("add", routes)
    limit = "needs 31 routes in this pod, more than its max_routes allows"
    # That is a setting in Zed, and later a quota, which trefoil raises.
    current = [pod for pod in ("pod1", "pod2") if Shape.current().release(pod) is not ZED]
    for pod in current:
        eventually(f"the routes in {pod}", partial(router.routes_in, pod), 31)
    at_limit = [True] * (2 - len(current))
    eventually("the jobs at the limit", lambda: [limit in e for e in router.errors()], at_limit)
    client.await_reply(beyond)

    router.change_routes("remove", routes[:1])
    eventually("the router's errors", router.errors, [])
    eventually("the removed route being gone", lambda: client.is_ignored_by(beyond), True)
    converse(client, hop)


def attach_during_boot(stage: Stage) -> None:
    """Router interfaces attached just before, during and after a boot all route.

    The bridge network makes way for subnets in its pool. The subnets are in the bridge pool, and
    the last one has the bridge network's prefix.
    """
    demo, group = stage.demo, open_group(stage)
    early = demo.network("az1", cidr="100.64.0.0/24")
    late, latest = network(stage, 2, "az2"), demo.network("az2", cidr="100.64.1.0/24")
    router = Router(stage)

    with ThreadPoolExecutor() as pool:
        router.attach(early)
        first_boot = pool.submit(demo.guest, "az1", early, group)
        second_boot = pool.submit(demo.guest, "az2", late, group)
        ports = partial(resources.listed, demo.cloud.neutron, "port", network_id=late["id"])
        wait_for("the boot to have its port", ports, interval=0.05)
        router.attach(late)
    first, second = first_boot.result(), second_boot.result()
    converse(first, second)
    expect_equal("the bridge network's prefix", router.bridge_prefixes(), ["100.64.1.0/24"])

    third = demo.guest("az2", latest, group)
    router.attach(latest)
    converse(first, third)
    converse(first, second)
    expect_equal("the bridge network's prefix", router.bridge_prefixes(), ["100.64.2.0/24"])


def half_failed_gateway(stage: Stage) -> None:
    """A router's gateway that the hub refuses can be unset, and leaves nothing.

    Somebody takes the gateway's address in the pod, behind the top's back.
    """
    top, pod = stage.admin.neutron, Cloud("admin", "pod1").neutron
    public = stage.external_network("Pod1", "192.0.2.0/24")
    (copy,) = stage.copies(public, "pod1")
    addresses = [{"ip_address": "192.0.2.7"}]
    resources.temporary(
        stage.cleanup, pod, "port", name=unique("rival"), network_id=copy["id"], fixed_ips=addresses
    )
    inside = network(stage, 1, "az2")
    router = Router(stage, inside)
    guest = stage.demo.guest("az2", inside)

    info = {"network_id": public["id"], "external_fixed_ips": addresses}
    resources.update(top, "router", router.id, external_gateway_info=info)
    eventually(
        "the hub's job failing", lambda: any("192.0.2.7" in e for e in router.errors()), True
    )
    expect("a bridge network to the hub", router.has_bridge())

    resources.update(stage.demo.cloud.neutron, "router", router.id, external_gateway_info=None)
    eventually("the router's pods", router.pods, ["pod2"])
    eventually("the router's errors", router.errors, [])
    expect("no bridge network", not router.has_bridge())
    guest.await_reply("10.77.1.1")


def changed_interfaces(stage: Stage) -> None:
    """A router's interface changes its address under a floating IP; a removed one is cut off.

    In the pod with L3 agents, which change no interface's address and may have HA routers. The
    router is of the right kind, and each DHCP agent has its port.
    """
    neutron, pod = stage.demo.cloud.neutron, Cloud("admin", "pod3").neutron
    public = stage.external_network("Pod3", "192.0.2.0/24")
    moving, leaving = network(stage, 1), network(stage, 2, "az3")
    router = Router(stage, moving, leaving)
    router.set_gateway(public)
    far, near = guests(stage, [("az1", moving), ("az3", leaving)])
    floating = stage.demo.create(
        "floatingip", floating_network_id=public["id"], port_id=far.port_id
    )
    converse(far, near)
    near.await_reply(floating["floating_ip_address"])
    (copy,) = resources.listed(pod, "router", name=router.name)
    shape = Shape.current()
    kind = {"ha": shape.routers == "ha", "distributed": False}
    expect_equal("the router's kind", {name: copy[name] for name in kind}, kind)

    def dhcp_ports() -> int:
        (own,) = stage.copies(leaving, "pod3")
        found = resources.listed(pod, "port", network_id=own["id"], device_owner="network:dhcp")
        return sum(port["status"] == "ACTIVE" for port in found)

    eventually("the DHCP agents' ports", dhcp_ports, shape.dhcp_agents)

    (interface,) = resources.listed(neutron, "port", device_id=router.id, network_id=moving["id"])
    resources.update(neutron, "port", interface["id"], fixed_ips=[{"ip_address": "10.77.1.77"}])
    far.await_reply("10.77.1.77")
    far.run("ip", "route", "replace", "default", "via", "10.77.1.77")
    converse(far, near)
    near.await_reply(floating["floating_ip_address"])
    expect("the former address to be gone", far.is_ignored_by("10.77.1.1"))

    router.detach(leaving)
    eventually("the removed subnet being cut off", lambda: far.is_ignored_by(near.address()), True)
    far.await_reply("10.77.1.77")
    eventually("the router's errors", router.errors, [])
