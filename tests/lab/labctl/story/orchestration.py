"""The life of a stack in stock Heat, which knows only region Central."""

from functools import partial

from .. import heat as heat_service
from .. import layout, resources
from ..api import Endpoint, Resource
from . import tcp
from .expect import eventually, expect, expect_equal
from .guest import Guest
from .heat_stack import HeatStack
from .leftovers import owned_in
from .north_south import INTERNET, public_network
from .router import converse
from .servers import pod_of
from .stage import Stage
from .tenant import CIDR

_NETWORK_KINDS = "floatingip", "router", "port", "subnet", "network", "security_group"


def heat(stage: Stage) -> None:
    """Stock Heat, installed on first use, creates, updates and deletes a stack over three pods.

    The updates change resources in place, replace a server with one in another pod, and add one. A
    scaling policy adds another with a trust's token. Packets pass after each update.
    """
    heat_service.serve(stage.cleanup)
    public = public_network(stage, stage.admin.neutron, availability_zone_hints=["Pod1"])
    parts = _two_zones(public["id"])
    stack = HeatStack(stage.demo.cloud, parts)
    # Before the stage deletes the servers: Heat would then leave the port that it made for one.
    try:
        stack.await_completion("CREATE")
        stage.note_networks(stage.demo)
        _use(stage, stack, parts)
    finally:
        stack.delete()

    expect_equal("what is left at the top", _owned_at_top(stage), [])
    for pod in layout.PODS:
        eventually(f"what is left in {pod}", partial(owned_in, pod, {stage.demo.project.id}), [])


def _use(stage: Stage, stack: HeatStack, parts: Resource) -> None:
    first, second = _plug(stage, stack, "first", "pod1"), _plug(stage, stack, "second", "pod2")
    first.reaches(second)
    second.reaches(first)
    INTERNET.await_reply(_floating_address(stack))
    _expect_volume(stage, stack, size=1)
    stack.check()

    first = _change_in_place(stage, stack, parts, second)
    _replace_and_add(stage, stack, parts, first, second)
    _scale_out(stage, stack)


def _two_zones(public_id: str) -> Resource:
    port = _part(
        "Neutron::Port",
        network=_id_of("network"),
        fixed_ips=[{"subnet": _id_of("subnet")}],
        security_groups=[_id_of("group")],
    )
    floating = _part(
        "Neutron::FloatingIP", floating_network=public_id, port_id=_id_of("second_port")
    )
    return {
        "network": _part("Neutron::Net"),
        "subnet": _part("Neutron::Subnet", network=_id_of("network"), cidr=CIDR),
        "router": _part("Neutron::Router", external_gateway_info={"network": public_id}),
        "interface": _part(
            "Neutron::RouterInterface", router=_id_of("router"), subnet=_id_of("subnet")
        ),
        "group": _part("Neutron::SecurityGroup", rules=[{"protocol": "icmp"}]),
        "first_port": port,
        "second_port": port,
        "first": _server("az1", port=_id_of("first_port")),
        "second": _server("az2", port=_id_of("second_port")),
        "volume": _part("Cinder::Volume", size=1, availability_zone="az1"),
        "attachment": _part(
            "Cinder::VolumeAttachment", instance_uuid=_id_of("first"), volume_id=_id_of("volume")
        ),
        "floating": floating | {"depends_on": "interface"},
    }


def _change_in_place(stage: Stage, stack: HeatStack, parts: Resource, second: Guest) -> Guest:
    """Returns the first server, plugged again since a resize may change its host."""
    cloud, ids = stage.demo.cloud, stack.ids()
    web = {"protocol": "tcp", "port_range_min": tcp.PORT, "port_range_max": tcp.PORT}
    _change(parts, "group", rules=[{"protocol": "icmp"}, web])
    _change(parts, "network", name="renamed", tags=["blue"])
    _change(parts, "subnet", dns_nameservers=["10.77.0.53"])
    _change(parts, "second_port", allowed_address_pairs=[{"ip_address": "10.77.0.200"}])
    _change(parts, "first", flavor="m1.small")
    _change(parts, "second", name="renamed", metadata={"role": "web"}, tags=["blue"])
    stage.demo.unplug(ids["first"])
    stack.update(parts)

    expect_equal("the resources after changes in place", stack.ids(), ids)
    changes: list[tuple[Endpoint, str, str, Resource]] = [
        (cloud.neutron, "network", "network", {"name": "renamed", "tags": ["blue"]}),
        (cloud.neutron, "subnet", "subnet", {"dns_nameservers": ["10.77.0.53"]}),
        (cloud.nova, "server", "second", {"metadata": {"role": "web"}, "tags": ["blue"]}),
    ]
    for api, kind, part, wanted in changes:
        shown = resources.show(api, kind, ids[part])
        expect_equal(f"the changed {kind}", {key: shown[key] for key in wanted}, wanted)
    (pair,) = resources.show(cloud.neutron, "port", ids["second_port"])["allowed_address_pairs"]
    expect_equal("the address pair", pair["ip_address"], "10.77.0.200")
    flavor = resources.show(cloud.nova, "server", ids["first"])["flavor"]
    expect_equal("the flavor", flavor["original_name"], "m1.small")
    _expect_volume(stage, stack, size=1)
    first = _plug(stage, stack, "first", "pod1")
    converse(first, second)
    return first


def _replace_and_add(
    stage: Stage, stack: HeatStack, parts: Resource, first: Guest, old: Guest
) -> None:
    """A new zone replaces a server. Heat takes the port from the old one for the new."""
    floating = _floating_address(stack)
    _change(parts, "second", availability_zone="az1")
    # Heat makes this one's port by itself.
    parts["third"] = _server("az3", subnet=_id_of("subnet"))
    _change(parts, "third", security_groups=[_id_of("group")])
    scaled = _server("az2", network=_id_of("network"))
    parts["pool"] = _part("Heat::AutoScalingGroup", min_size=0, max_size=1, resource=scaled)
    parts["pool"]["depends_on"] = "subnet"
    parts["grow"] = _part(
        "Heat::ScalingPolicy",
        auto_scaling_group_id=_id_of("pool"),
        adjustment_type="change_in_capacity",
        scaling_adjustment=1,
    )
    # Not beside its server's resize, which leaves it `reserved` for a moment and so fails Heat.
    _change(parts, "volume", size=2)
    stage.demo.unplug(old.server_id)
    stack.update(parts)

    _expect_volume(stage, stack, size=2)
    expect("the replaced server to go", not stage.demo.cloud.nova.find(f"/servers/{old.server_id}"))
    second, third = _plug(stage, stack, "second", "pod1"), _plug(stage, stack, "third", "pod3")
    expect_equal("the new server's port", second.port_id, old.port_id)
    converse(first, third)
    converse(second, third)
    expect_equal("the source inside", tcp.source_seen(INTERNET, second, floating), "203.0.113.1")


def _scale_out(stage: Stage, stack: HeatStack) -> None:
    """Heat acts on a signal with the trust that it keeps, not with the sender's token."""
    nova = stage.demo.project.member("pod2").nova

    def statuses() -> list[str]:
        return [server["status"] for server in nova("GET", "/servers/detail")["servers"]]

    expect_equal("the servers in pod2", statuses(), [])
    stack.signal("grow")
    eventually("the servers in pod2", statuses, ["ACTIVE"])


def _plug(stage: Stage, stack: HeatStack, part: str, pod: str) -> Guest:
    server_id = stack.ids()[part]
    expect_equal(f"the pod of the {part} server", pod_of(server_id), pod)
    (guest,) = stage.demo.plug(layout.zone(pod), server_id)
    return guest


def _floating_address(stack: HeatStack) -> str:
    return str(stack.part("floating")["attributes"]["floating_ip_address"])


def _expect_volume(stage: Stage, stack: HeatStack, size: int) -> None:
    ids = stack.ids()
    volume = resources.show(stage.demo.project.member("pod1").cinder, "volume", ids["volume"])
    found = volume["size"], [attachment["server_id"] for attachment in volume["attachments"]]
    expect_equal("the volume's size and servers in its pod", found, (size, [ids["first"]]))


def _owned_at_top(stage: Stage) -> list[str]:
    cloud, own = stage.demo.cloud, {"project_id": stage.demo.project.id}
    lists = {kind: resources.listed(stage.admin.neutron, kind, **own) for kind in _NETWORK_KINDS}
    lists["server"] = resources.listed(cloud.nova, "server")
    lists["volume"] = resources.listed(cloud.cinder, "volume")
    return [
        f"{kind} {item['id']}"
        for kind, items in lists.items()
        for item in items
        if item.get("name") != "default"
    ]


def _part(kind: str, **properties: object) -> Resource:
    return {"type": f"OS::{kind}", "properties": properties}


def _server(zone: str, **attachment: object) -> Resource:
    return _part(
        "Nova::Server",
        image="tiny",
        flavor="m1.tiny",
        availability_zone=zone,
        networks=[attachment],
        # The default format needs Heat's CloudFormation API in the catalog.
        user_data_format="RAW",
    )


def _id_of(part: str) -> Resource:
    return {"get_resource": part}


def _change(parts: Resource, name: str, /, **properties: object) -> None:
    parts[name] = parts[name] | {"properties": parts[name]["properties"] | properties}
