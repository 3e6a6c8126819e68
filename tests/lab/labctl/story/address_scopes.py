"""Routing without NAT inside an address scope."""

from .. import resources
from ..api import Resource
from . import tcp
from .expect import expect_equal, refused
from .north_south import INTERNET, goes_out_as, public_network
from .router import Router, guests, network
from .stage import Stage
from .tenant import unique

_PREFIX = "10.78.0.0/16"


def address_scopes(stage: Stage) -> None:
    """A subnet in the external network's scope keeps its addresses, until its pool leaves it.

    It is in another pod than the hub, and its router refuses a subnet from outside the scope.
    """
    _through(stage, hub=1, far=2)


def address_scopes_through_pod2(stage: Stage) -> None:
    """As `address_scopes`, with the hub on Zed."""
    _through(stage, hub=2, far=3)


def address_scopes_through_pod3(stage: Stage) -> None:
    """As `address_scopes`, with the hub on ML2/OVS."""
    _through(stage, hub=3, far=1)


def _through(stage: Stage, hub: int, far: int) -> None:
    demo, admin = stage.demo, stage.admin.neutron
    scope = resources.temporary(stage.cleanup, admin, "address_scope", ip_version=4, shared=True)

    def pool(prefix: str) -> Resource:
        fields = {"name": unique("pool"), "prefixes": [prefix], "address_scope_id": scope["id"]}
        return resources.temporary(stage.cleanup, admin, "subnetpool", shared=True, **fields)

    outer, inner = pool("203.0.113.0/24"), pool(_PREFIX)
    public = public_network(stage, admin, outer["id"], availability_zone_hints=[f"Pod{hub}"])
    inside = demo.create("network", name=unique("net"), availability_zone_hints=[f"az{far}"])
    demo.subnet(inside, "10.78.1.0/24", subnetpool_id=inner["id"])
    unscoped, router = network(stage, 1), Router(stage, inside)
    gateway = router.set_gateway(public)
    with refused(409, "address scope"):
        router.attach(unscoped)
    INTERNET.run("ip", "route", "replace", _PREFIX, "via", gateway)
    stage.cleanup.callback(INTERNET.run, "ip", "route", "delete", _PREFIX)

    (guest,) = guests(stage, [(f"az{far}", inside)])
    goes_out_as(guest, guest.address())
    seen = tcp.source_seen(INTERNET, guest, guest.address())
    expect_equal("the source inside", seen, "203.0.113.1")

    resources.update(admin, "subnetpool", inner["id"], address_scope_id=None)
    goes_out_as(guest, gateway)
