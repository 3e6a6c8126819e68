"""`openstack project cleanup`, which exits with 0 whatever it has failed to delete."""

from functools import partial

from .. import layout, resources, tools
from ..api import Cloud
from .expect import eventually, expect_equal
from .leftovers import owned_in
from .openstack_cli import cli
from .router import Router
from .stage import Stage
from .tenant import unique

_KINDS = "floatingip", "router", "port", "subnet", "network", "subnetpool", "security_group"


def project_cleanup(stage: Stage) -> None:
    """The current `openstack project cleanup` empties a project that spans two pods.

    It has servers in both, a router, floating IPs and a volume.
    """
    demo = stage.demo
    _furnish(stage)
    stage.note_networks(demo)

    client = tools.OPENSTACK_CLIENT.bin() / "openstack"
    cli(demo.cloud, "project cleanup --auth-project --auto-approve", program=client)

    left = [
        f"{kind} {found['id']}"
        for kind in _KINDS
        for found in resources.listed(stage.admin.neutron, kind, project_id=demo.project.id)
        if found.get("name") != "default"
    ]
    expect_equal("the project's network resources", left, [])
    eventually("its servers, snapshots and volumes", partial(_workloads, demo.cloud), [])
    for pod in layout.PODS:
        eventually(f"what is left in {pod}", partial(owned_in, pod, {demo.project.id}), [])


def _furnish(stage: Stage) -> None:
    """One of each kind. The router advertises in two pods, so it has a port of trefoil's own."""
    demo, neutron, cinder = stage.demo, stage.demo.cloud.neutron, stage.demo.cloud.cinder
    outside = stage.external_network("Pod1", "198.51.100.0/24")
    pool = demo.create("subnetpool", name=unique("pool"), prefixes=["10.78.0.0/16"])
    near, far = demo.network(), demo.create("network", name=unique("net"))
    demo.subnet(near, "fd00:77::/64", ipv6_ra_mode="slaac", ipv6_address_mode="slaac")
    demo.subnet(far, "10.78.0.0/24", subnetpool_id=pool["id"])
    router = Router(stage, near, far)
    router.set_gateway(outside)
    router.change_routes("add", [{"destination": "10.79.0.0/24", "nexthop": "10.78.0.99"}])

    group = demo.ping_group()
    demo.port(far)
    for server_id in [demo.boot(zone, near, groups=[group]) for zone in ("az1", "az2")]:
        resources.await_status(demo.cloud.nova, "server", server_id, "ACTIVE")
        (port,) = demo.ports_of(server_id)
        demo.create("floatingip", floating_network_id=outside["id"], port_id=port["id"])
    legs = partial(resources.listed, neutron, "port", device_owner="network:router_leg")
    eventually("whether the router has a leg", lambda: bool(legs()), True)

    volume = resources.temporary(stage.cleanup, cinder, "volume", size=1)
    resources.await_status(cinder, "volume", volume["id"], "available")
    snapshot = resources.temporary(stage.cleanup, cinder, "snapshot", volume_id=volume["id"])
    resources.await_status(cinder, "snapshot", snapshot["id"], "available")


def _workloads(cloud: Cloud) -> list[str]:
    kinds = (cloud.nova, "server"), (cloud.cinder, "snapshot"), (cloud.cinder, "volume")
    return [f"{kind} {it['id']}" for api, kind in kinds for it in resources.listed(api, kind)]
