"""Where servers may go, and what a pod gets and loses as they come and go."""

import contextlib
from collections.abc import Iterator

from .. import layout, resources
from ..api import Cloud, Resource
from ..progress import each
from .expect import eventually, expect_equal, refused
from .gateway import Gateway
from .stage import Stage


def outside_hints(stage: Stage) -> None:
    """A boot outside a network's zone hints is a 400 that leaves nothing behind."""
    network = stage.demo.network("az1", "az2")
    with expect_no_trace_of_refusal(stage, network), refused(400, naming="az3"):
        stage.demo.boot("az3", network)
    expect_equal("the pods with a copy", stage.pods_holding(network), [])


def twenty_first_boots(stage: Stage) -> None:
    """Twenty parallel first boots make one copy of the network and twenty addresses."""
    demo, pod = stage.demo, Cloud("admin", "pod1")
    stage.limit_servers(20)
    network = demo.network()
    servers = each(lambda _: demo.boot("az1", network), range(20))
    for server in servers:
        resources.await_status(demo.cloud.nova, "server", server, "ACTIVE")

    expect_equal("the pods with a copy", stage.pods_holding(network), ["pod1"])
    (copy,) = stage.copies(network, "pod1")
    expect_equal("the number of subnets in the copy", len(copy["subnets"]), 1)
    at_top = _addresses(demo.cloud, network)
    expect_equal("the servers with an address", sorted(at_top), sorted(servers))
    expect_equal("the number of different addresses", len(set(at_top.values())), 20)
    expect_equal("the addresses in the pod", _addresses(pod, copy), at_top)


def named_device(stage: Stage) -> None:
    """In each pod, a `device_id` that a tenant has set on a port can be cleared.

    Also, a security group's copy goes after its last port has left it.
    """
    each(lambda number: _named_device(stage, number), [1, 2, 3])


def _named_device(stage: Stage, number: int) -> None:
    demo, pod = stage.demo, Cloud("admin", f"pod{number}").neutron
    network, group = demo.network(), demo.group("left")
    server = demo.boot(f"az{number}", network)
    shown = resources.await_status(stage.admin.nova, "server", server, "ACTIVE")
    port = demo.port(network, security_groups=[group["id"]])
    bound = {"binding:host_id": shown["OS-EXT-SRV-ATTR:host"]}
    resources.update(stage.admin.neutron, "port", port["id"], **bound)

    def devices() -> list[str]:
        copies = resources.listed(pod, "port", mac_address=port["mac_address"])
        at_top = resources.show(demo.cloud.neutron, "port", port["id"])
        return [each_port["device_id"] for each_port in (at_top, *copies)]

    for device in server, "":
        change = {"device_id": device, "device_owner": f"compute:az{number}"}
        resources.update(demo.cloud.neutron, "port", port["id"], **change)
        eventually("the port's device at the top and in the pod", devices, [device, device])

    resources.update(demo.cloud.neutron, "port", port["id"], security_groups=[])
    eventually(
        "the group's copies",
        lambda: resources.listed(pod, "security_group", name=group["name"]),
        [],
    )


def port_reuse(stage: Stage) -> None:
    """A port is reachable after it moves to a server in another pod."""
    demo = stage.demo
    network, ping = demo.network(), demo.ping_group()
    port = demo.port(network, security_groups=[ping["id"]])
    server = demo.boot("az2", port)
    observer = demo.guest("az1", network, ping)
    (before,) = demo.plug("az2", server)
    observer.reaches(before)

    demo.delete_server(before.server_id)
    after = demo.guest("az3", port)
    expect_equal(
        "the port's addresses", (after.mac, after.addresses), (before.mac, before.addresses)
    )
    Gateway("pod1").await_population(network, pod3=after)
    observer.reaches(after)


def port_status(stage: Stage) -> None:
    """A port's status follows that of its copy in the pod."""
    demo = stage.demo
    network = demo.network()

    def follow(zone: str) -> None:
        server = demo.boot(zone, network)
        resources.await_status(demo.cloud.nova, "server", server, "ACTIVE")

        def statuses() -> list[str]:
            return [port["status"] for port in demo.ports_of(server)]

        expect_equal(f"the status of an unplugged port in {zone}", statuses(), ["DOWN"])
        demo.plug(zone, server)
        eventually(f"the status of a plugged port in {zone}", statuses, ["ACTIVE"])

    each(follow, map(layout.zone, layout.PODS))


def last_server_leaves(stage: Stage) -> None:
    """A pod's network copy, segment and gateway connection go after its last server."""
    network = stage.demo.network()
    staying, leaving = stage.demo.pingable_guests(network, "az1", "az2")
    staying.reaches(leaving)
    expect_equal("the segments", stage.segments(network), ["pod1", "pod2"])

    stage.demo.delete_server(leaving.server_id)
    eventually("the pods with a copy", lambda: stage.pods_holding(network), ["pod1"])
    eventually("the segments", lambda: stage.segments(network), ["pod1"])
    eventually("pod1's peers", lambda: Gateway("pod1").peers(network), [])
    eventually(
        "pod2's gateway having it", lambda: network["id"] in Gateway("pod2").networks(), False
    )


@contextlib.contextmanager
def expect_no_trace_of_refusal(stage: Stage, network: Resource) -> Iterator[None]:
    """What happens inside adds no port to `network`, and no server at the top or in a pod."""

    def inventory() -> set[str]:
        found = resources.listed(stage.admin.neutron, "port", network_id=network["id"])
        for scope in layout.SCOPES:
            found += resources.listed(stage.demo.project.member(scope).nova, "server")
        return {resource["id"] for resource in found}

    before = inventory()
    yield
    expect_equal("what the refused boot left behind", inventory() - before, set())


def _addresses(cloud: Cloud, network: Resource) -> dict[str, str]:
    """Each server's address on `network`."""
    return {
        port["device_id"]: port["fixed_ips"][0]["ip_address"]
        for port in resources.listed(cloud.neutron, "port", network_id=network["id"])
        if port["device_owner"].startswith("compute:")
    }
