"""SNAT and floating IPs, through an external network in one pod."""

from contextlib import ExitStack
from functools import partial

from .. import layout, resources
from ..api import Cloud, Endpoint, Resource
from ..namespace import Namespace
from . import tcp
from .expect import eventually, expect, expect_equal, refused
from .guest import Guest
from .router import Router, await_advertisement, guests, network, open_group
from .servers import boot
from .stage import Stage
from .tenant import unique

INTERNET = Namespace("internet")
FAR_AWAY = "198.51.100.1"
_OUTSIDE_IPV6 = "2001:db8:113::1"
_PUBLIC: Resource = {
    "router:external": True,
    "provider:network_type": "flat",
    "provider:physical_network": "public",
}


def outside(stage: Stage) -> None:
    """SNAT and floating IPs work from other pods than the hub, with one translation.

    A floating IP follows its port into the hub and out. No private source address leaves, and IPv6
    passes untranslated both ways.
    """
    _through(stage, hub=1, near=2, far=3)


def outside_through_pod2(stage: Stage) -> None:
    """As `outside`, with the hub on Zed."""
    _through(stage, hub=2, near=3, far=1)


def outside_through_pod3(stage: Stage) -> None:
    """As `outside`, with the hub on ML2/OVS."""
    _through(stage, hub=3, near=1, far=2)


def _through(stage: Stage, hub: int, near: int, far: int) -> None:
    """The network in pod `near` is stretched into the hub, and that in pod `far` may not be."""
    demo = stage.demo
    public = public_network(stage, stage.admin.neutron, availability_zone_hints=[f"Pod{hub}"])
    ipv6 = {"cidr": "2001:db8:113::/64", "ip_version": 6, "gateway_ip": _OUTSIDE_IPV6}
    resources.create(
        stage.admin.neutron, "subnet", network_id=public["id"], enable_dhcp=False, **ipv6
    )
    stretched, remote = network(stage, 1, slaac=True), network(stage, 2, f"az{far}", slaac=True)
    port = demo.port(stretched, security_groups=[open_group(stage)["id"]])
    router = Router(stage, stretched)
    gateway = router.set_gateway(public)
    # IPv6 is not translated, so the outside needs a route, as it would from an operator.
    INTERNET.run("ip", "route", "replace", "fd00:77::/32", "via", router.outside_address(6))
    stage.cleanup.callback(INTERNET.run, "ip", "route", "delete", "fd00:77::/32")

    with INTERNET.capture("any", "in", "ip and src net 10.0.0.0/8") as private:
        (hidden,) = guests(stage, [(f"az{far}", remote)])
        router.attach(remote)
        goes_out_as(hidden, gateway)
        _is_public_as(hidden, floating_ip(stage, public, hidden.port_id))
        _is_public_over_ipv6(hidden)

        guest = demo.guest(f"az{near}", port)
        goes_out_as(guest, gateway)
        _is_public_over_ipv6(guest)
        floating = floating_ip(stage, public, port["id"])
        _is_public_as(guest, floating)
        for zone in f"az{hub}", f"az{near}":
            demo.delete_server(guest.server_id)
            guest = demo.guest(zone, port)
            _is_public_as(guest, floating)
        guest.reaches(hidden)
    expect_equal("the packets that left with a private source", private.packets, 0)


def adoption(stage: Stage) -> None:
    """A pod's external network serves the top's gateway and floating IP, and stays as it was.

    A refused change leaves the gateway in place.
    """
    pod = Cloud("admin", "pod1").neutron
    own = public_network(stage, pod, shared=True)
    taken = resources.temporary(stage.cleanup, pod, "floatingip", floating_network_id=own["id"])
    stage.cleanup.callback(_check_untouched, stage, pod, own, taken)
    public = resources.temporary(
        stage.cleanup,
        stage.admin.neutron,
        "network",
        availability_zone_hints=["Pod1"],
        shared=True,
        **_PUBLIC,
    )
    expect_equal("the number of mirrored subnets", len(public["subnets"]), 1)

    inside = network(stage, 1)
    router = Router(stage, inside)
    gateway = router.set_gateway(public)
    (guest,) = guests(stage, [("az2", inside)])
    addresses = [{"ip_address": taken["floating_ip_address"]}]
    info = {"network_id": public["id"], "external_fixed_ips": addresses}
    with refused(409, taken["floating_ip_address"]):
        resources.update(stage.admin.neutron, "router", router.id, external_gateway_info=info)
    expect_equal("the gateway after a refused change", router.outside_address(4), gateway)
    goes_out_as(guest, gateway)
    floating = floating_ip(stage, public, guest.port_id)
    _is_public_as(guest, floating)
    (direct,) = guests(stage, [("az1", public)])
    _is_public_as(direct, direct.address())
    given = {gateway, floating, direct.address(), taken["floating_ip_address"]}
    expect("four addresses", len(given) == 4)


def device_on_adopted_network(stage: Stage) -> None:
    """The device of a port on an adopted external network can be set and cleared.

    The pod keeps such a port's address, but the tenant still decides on its device.
    """
    demo = stage.demo
    for number, pod in enumerate(layout.PODS, 1):
        in_pod, hints = Cloud("admin", pod).neutron, [f"Pod{number}"]
        public_network(stage, in_pod, shared=True)
        fields = _PUBLIC | {"availability_zone_hints": hints, "shared": True}
        public = resources.temporary(stage.cleanup, stage.admin.neutron, "network", **fields)
        port, server = demo.port(public), boot(demo, f"az{number}")
        for device in server, "":
            change = {"device_id": device, "device_owner": f"compute:az{number}"}
            resources.update(demo.cloud.neutron, "port", port["id"], **change)
            devices = partial(_devices, [demo.cloud.neutron, in_pod], port)
            eventually("the port's device at the top and in the pod", devices, [device, device])


def _devices(neutrons: list[Endpoint], port: Resource) -> list[str]:
    ports = (resources.listed(it, "port", mac_address=port["mac_address"]) for it in neutrons)
    return [found["device_id"] for (found,) in ports]


def first_network(stage: Stage) -> None:
    """A project without a network boots with `auto`, and reaches the outside from another pod."""
    demo, admin = stage.demo, stage.admin.neutron
    with refused(400, naming="default"):
        boot(demo, "az2", networks="auto")
    public_network(stage, admin, availability_zone_hints=["Pod1"], is_default=True)
    pool = {"prefixes": ["10.77.0.0/16"], "default_prefixlen": 24, "is_default": True}
    resources.temporary(stage.cleanup, admin, "subnetpool", name="first", shared=True, **pool)
    stage.cleanup.callback(admin.discard, f"/auto-allocated-topology/{demo.project.id}")

    (guest,) = demo.plug("az2", boot(demo, "az2", networks="auto"))

    guest.await_reply(FAR_AWAY)


def _check_untouched(stage: Stage, pod: Endpoint, own: Resource, taken: Resource) -> None:
    """Once the top has let go, the pod has its network and its own floating IP, and no more."""
    routings = {"all_projects": "true", "bottom_id": own["id"]}
    eventually(
        "the routing", lambda: resources.listed(stage.admin.trefoil, "routing", **routings), []
    )
    ports = resources.listed(pod, "port", network_id=own["id"])
    users = [port["device_id"] for port in ports if port["fixed_ips"]]
    expect_equal("what has an address on the pod's network", users, [taken["id"]])
    expect_equal("its name", resources.show(pod, "network", own["id"])["name"], own["name"])


def public_network(
    stage: Stage, neutron: Endpoint, pool: str | None = None, /, **fields: object
) -> Resource:
    return flat_network(stage.cleanup, neutron, pool, **fields)


def flat_network(
    cleanup: ExitStack, neutron: Endpoint, pool: str | None = None, /, **fields: object
) -> Resource:
    """The one external network that leads to `INTERNET`."""
    public = resources.temporary(
        cleanup, neutron, "network", name=unique("public"), **_PUBLIC, **fields
    )
    resources.create(
        neutron,
        "subnet",
        network_id=public["id"],
        cidr="203.0.113.0/24",
        subnetpool_id=pool,
        ip_version=4,
        enable_dhcp=False,
        allocation_pools=[{"start": "203.0.113.10", "end": "203.0.113.49"}],
    )
    # An earlier scenario's router may have had the same addresses.
    INTERNET.run("ip", "neighbour", "flush", "all")
    return public


def floating_ip(stage: Stage, public: Resource, port_id: str) -> str:
    created = stage.demo.create("floatingip", floating_network_id=public["id"], port_id=port_id)
    return str(created["floating_ip_address"])


def goes_out_as(guest: Guest, address: str) -> None:
    guest.await_reply(FAR_AWAY)
    eventually("the source outside", lambda: tcp.source_seen(guest, INTERNET, FAR_AWAY), address)


def _is_public_over_ipv6(guest: Guest) -> None:
    await_advertisement(guest)
    own = guest.address(6)
    guest.await_reply(_OUTSIDE_IPV6)
    expect_equal("the source outside", tcp.source_seen(guest, INTERNET, _OUTSIDE_IPV6), own)
    expect_equal("the source inside", tcp.source_seen(INTERNET, guest, own), _OUTSIDE_IPV6)


def _is_public_as(guest: Guest, address: str) -> None:
    """Seeing the client's own address shows that there is only one translation."""
    INTERNET.await_reply(address)
    expect_equal("the source inside", tcp.source_seen(INTERNET, guest, address), "203.0.113.1")
    goes_out_as(guest, address)
