"""Routed networks. In each pod, host1 reaches `rack1` and host2 `rack2`."""

import ipaddress
import itertools
from dataclasses import dataclass

from .. import dataplane, layout, resources
from ..api import ApiError, Cloud, Resource
from ..progress import each
from .expect import eventually, expect, expect_equal, refused
from .guest import Guest
from .openstack_cli import cli_json
from .rack_router import RackRouter
from .router import Router, converse, guests
from .servers import act, boot, host_of
from .stage import Stage
from .tenant import unique


@dataclass
class Rack:
    pod: str
    host: str
    segment: Resource
    subnet: Resource


def routed_network(stage: Stage) -> None:
    """Servers on a routed network get their segment's lease, and meet through a rack router.

    Over two racks in each of two pods, of which one has a single address to give. Boots are by
    network, deferred port, addressed port and fixed IP. A full segment is avoided, attachments and
    moves outside the segment are refused, and the inventory is checked.
    """
    demo, network = stage.demo, _network(stage)
    small = add_rack(stage, network, "pod1", 1, "10.81.1.0/24", _pool("10.81.1.2", "10.81.1.3"))
    east = add_rack(stage, network, "pod1", 2, "10.81.2.0/24")
    west = [add_rack(stage, network, "pod2", rack, f"10.82.{rack}.0/24") for rack in (1, 2)]
    racks = [small, east, *west]
    shown = resources.show(demo.cloud.neutron, "network", network["id"])
    expect_equal("l2_adjacency", shown["l2_adjacency"], False)
    deferred = demo.port(network)
    expect_equal("the port", (deferred["ip_allocation"], deferred["fixed_ips"]), ("deferred", []))
    addressed = demo.port(network, fixed_ips=[{"ip_address": "10.81.2.50"}])

    def launch(request: tuple[str | None, Resource, list[Rack]]) -> Guest:
        zone, nic, allowed = request
        server = boot(demo, zone, networks=[nic])
        rack = _rack_of(stage, server, allowed)
        (guest,) = demo.plug(layout.zone(rack.pod), server)
        _check_lease(guest, rack, racks)
        return guest

    requests: list[tuple[str | None, Resource, list[Rack]]] = [
        ("az2", {"uuid": network["id"]}, west),
        ("az2", {"port": deferred["id"]}, west),
        (None, {"port": addressed["id"]}, [east]),
        (None, {"uuid": network["id"], "fixed_ip": "10.82.2.60"}, west[1:]),
    ]
    *others, in_east, by_address = each(launch, requests)
    expect_equal("the fixed IP", by_address.addresses, ["10.82.2.60"])

    expect("nothing but a router to join the pods", in_east.is_ignored_by(by_address.address()))
    router = RackRouter(stage.cleanup)
    for rack in racks:
        router.connect(rack.pod, rack.host, rack.segment, rack.subnet)
    for guest in [*others, by_address]:
        in_east.reaches_at_mtu(guest, network["mtu"])

    # The full rack's host is the emptier one, which the pod's Nova would choose.
    last = demo.port(network, fixed_ips=[{"subnet_id": small.subnet["id"]}])
    with refused(409, naming="No more IP addresses"):
        demo.port(network, fixed_ips=[{"subnet_id": small.subnet["id"]}])
    _rack_of(stage, boot(demo, "az1", networks=[{"uuid": network["id"]}]), [east])
    _check_inventory(stage, small, total=3, reserved=3, used=0)
    _check_inventory(stage, east, total=254, reserved=2, used=2)

    _check_attachments(stage, in_east.server_id, network, east, unreachable=last)
    _check_moves(stage, in_east.server_id, east, elsewhere=small.host)


def routed_last_address(stage: Stage) -> None:
    """Four parallel boots share a segment's last two addresses.

    An ambiguous physical network and a second segment on an OVN host are refused.
    """
    demo, neutron, network = stage.demo, stage.admin.neutron, _network(stage)
    rack = add_rack(stage, network, "pod3", 2, "10.83.2.0/24", _pool("10.83.2.2", "10.83.2.4"))
    another = {"network_id": network["id"], "network_type": "vlan"}
    with refused(400, naming=f"rack1#{stage.pod_ids()['pod2']} (Pod2)"):
        resources.create(neutron, "segment", physical_network="rack1", **another)
    resources.create(neutron, "segment", physical_network="rack2#Pod1", **another)
    with refused(409, naming="cannot have several segments"):
        resources.create(neutron, "segment", physical_network="rack2#Pod1", **another)

    def attempt(_: int) -> str:
        try:
            server = boot(demo, None, networks=[{"uuid": network["id"]}])
        except ApiError as error:
            expect(f"({error}) to say why", error.status == 400 and "no free addr" in str(error))
            return ""
        _rack_of(stage, server, [rack])
        return str(demo.ports_of(server)[0]["fixed_ips"][0]["ip_address"])

    outcomes = each(attempt, range(4))
    expect_equal("the boots refused", outcomes.count(""), 2)
    expect_equal("the addresses given", len(set(outcomes) - {""}), 2)


def routed_shared_host(stage: Stage) -> None:
    """Two segments on one ML2/OVS host each give leases, and only a rack router joins them.

    Each has its own DHCP server.
    """
    demo, network = stage.demo, _network(stage)
    small = add_rack(stage, network, "pod3", 2, "10.86.1.0/24", _pool("10.86.1.2", "10.86.1.3"))
    large = add_rack(stage, network, "pod3", 2, "10.86.2.0/24")
    racks = [small, large]
    port = demo.port(network, fixed_ips=[{"subnet_id": small.subnet["id"]}])
    # That was the small segment's last address, so the other server gets the large one.
    pair = each(lambda attachment: demo.guest("az3", attachment), [port, network])
    for guest, rack in zip(pair, racks, strict=True):
        _rack_of(stage, guest.server_id, [rack])
        _check_lease(guest, rack, racks)

    first, second = pair
    expect("nothing but a router to join the segments", first.is_ignored_by(second.address()))
    router = RackRouter(stage.cleanup)
    for rack in racks:
        router.connect(rack.pod, rack.host, rack.segment, rack.subnet)
    first.reaches_at_mtu(second, network["mtu"])
    with second.capture("eth0", "in", f"ether src {first.mac}") as direct:
        first.forget_neighbours()
        first.reaches(second)
    expect_equal("the frames that passed from one segment to the other", direct.packets, 0)

    # After its first event, the DHCP agent's cache has lost one of the segments.
    wider = _pool("10.86.1.2", "10.86.1.20")
    resources.update(stage.admin.neutron, "subnet", small.subnet["id"], **wider)
    for rack in *racks, small:
        late = demo.port(network, fixed_ips=[{"subnet_id": rack.subnet["id"]}])
        _check_lease(demo.guest("az3", late), rack, racks)


def routed_intersection(stage: Stage) -> None:
    """A server on two routed networks goes to the one rack that they share.

    Then its pod gives the last address away unasked, and a boot fails.
    """
    demo, wide, narrow = stage.demo, _network(stage), _network(stage)
    add_rack(stage, wide, "pod2", 1, "10.84.1.0/24")
    add_rack(stage, wide, "pod2", 2, "10.84.2.0/24")
    common = add_rack(stage, narrow, "pod2", 2, "10.85.2.0/24", _pool("10.85.2.2", "10.85.2.4"))
    both = [{"uuid": wide["id"]}, {"uuid": narrow["id"]}]

    server = boot(demo, None, networks=both)
    expect_equal("its host", host_of(server), common.host)
    addresses = sorted(port["fixed_ips"][0]["ip_address"][:8] for port in demo.ports_of(server))
    expect_equal("its subnets", addresses, ["10.84.2.", "10.85.2."])
    with refused(400, naming="No pod"):
        boot(demo, None, networks=[both[0] | {"fixed_ip": "10.84.1.9"}, both[1]])

    (copy,) = stage.copies(narrow, "pod2")
    thief: Resource = {"network_id": copy["id"], "fixed_ips": [{"subnet_id": copy["subnets"][0]}]}
    resources.temporary(stage.cleanup, Cloud("admin", "pod2").neutron, "port", **thief)
    with refused(400, naming="address"):
        boot(demo, None, networks=both[1:])
    expect_equal("the servers", len(resources.listed(demo.cloud.nova, "server")), 1)


def routed_refused_update(stage: Stage) -> None:
    """No part of a port's update stays if the pod has given the new address away unasked."""

    def attempt(pod: str) -> None:
        demo, network, prefix = stage.demo, _network(stage), f"10.87.{layout.number(pod)}"
        add_rack(stage, network, pod, 2, f"{prefix}.0/24")
        port = demo.port(network, fixed_ips=[{"ip_address": f"{prefix}.8"}])
        taken = [{"ip_address": f"{prefix}.9"}]
        (copy,) = stage.copies(network, pod)
        in_pod = Cloud("admin", pod).neutron
        resources.temporary(stage.cleanup, in_pod, "port", network_id=copy["id"], fixed_ips=taken)
        pairs = [{"ip_address": "10.9.9.9"}]
        change = {"fixed_ips": taken, "name": "new", "allowed_address_pairs": pairs}

        def state(found: Resource) -> list[object]:
            addresses = [fixed["ip_address"] for fixed in found["fixed_ips"]]
            return [addresses, found["name"], found["allowed_address_pairs"]]

        with refused(409, naming="IpAddressAlreadyAllocated"):
            resources.update(demo.cloud.neutron, "port", port["id"], **change)
        (twin,) = resources.listed(in_pod, "port", mac_address=port["mac_address"])
        for found in resources.show(demo.cloud.neutron, "port", port["id"]), twin:
            expect_equal("the port after the refusal", state(found), state(port))

    each(attempt, layout.PODS)


def routed_ipv6(stage: Stage) -> None:
    """Servers on IPv6-only segments reach each other, and one migrates within its segment.

    Segments without IPv4, for which a pod's Neutron makes no aggregate. One has two hosts.
    """
    demo, network = stage.demo, _network(stage)
    slaac = {"ipv6_address_mode": "slaac", "gateway_ip": "fd81:2::1"}
    east = add_rack(stage, network, "pod1", 2, "fd81:2::/64", slaac)
    west = add_rack(stage, network, "pod3", None, "fd83::/64", {"gateway_ip": "fd83::1"})
    near, far = each(lambda zone: demo.guest(zone, network), ["az1", "az3"])
    _rack_of(stage, near.server_id, [east])
    router = RackRouter(stage.cleanup)
    for rack in east, west:
        router.connect(rack.pod, rack.host, rack.segment, rack.subnet)
    near.reaches(far, version=6)

    (other,) = set(layout.hosts("pod3")) - {host_of(far.server_id)}
    live = {"host": other, "block_migration": "auto"}
    act(stage.admin.nova, far.server_id, **{"os-migrateLive": live})
    eventually("its host", lambda: host_of(far.server_id), other)
    resources.await_status(demo.cloud.nova, "server", far.server_id, "ACTIVE")

    demo.delete_server(near.server_id)
    resources.delete(stage.admin.neutron, "subnet", east.subnet["id"])
    eventually(
        "the copies' subnets", lambda: [it["subnets"] for it in stage.copies(network, "pod1")], [[]]
    )


def routed_routers(stage: Stage) -> None:
    """A router is the gateway of a segment in each kind of pod, and joins their servers."""
    network = _network(stage)
    for pod in layout.PODS:
        add_rack(stage, network, pod, None, f"10.88.{layout.number(pod)}.0/24")
    router = Router(stage, network)
    servers = guests(stage, [(layout.zone(pod), network) for pod in layout.PODS])
    for first, second in itertools.combinations(servers, 2):
        converse(first, second)
    expect_equal("the pods with a part of the router", router.pods(), list(layout.PODS))


def _network(stage: Stage) -> Resource:
    return stage.demo.create("network", name=unique("routed"))


def _pool(start: str, end: str) -> Resource:
    return {"allocation_pools": [{"start": start, "end": end}]}


def add_rack(
    stage: Stage,
    network: Resource,
    pod: str,
    number: int | None,
    cidr: str,
    more: Resource | None = None,
) -> Rack:
    """Without a number, the segment is on the trunk that all hosts reach."""
    neutron, physnet = stage.admin.neutron, f"rack{number}" if number else "physnet1"
    hosts = [f"{pod}-host{number}"] if number else dataplane.all_hosts(pod)
    place = {"network_type": "vlan", "physical_network": f"{physnet}#{stage.pod_ids()[pod]}"}
    segment = resources.create(neutron, "segment", network_id=network["id"], **place)
    expect_equal("the segment's hosts", (segment["hosts"], segment["warnings"]), (hosts, []))
    subnet = resources.create(
        neutron,
        "subnet",
        project_id=network["project_id"],
        network_id=network["id"],
        segment_id=segment["id"],
        cidr=cidr,
        ip_version=ipaddress.ip_network(cidr).version,
        **(more or {}),
    )
    return Rack(pod, hosts[0], segment, subnet)


def _rack_of(stage: Stage, server: str, allowed: list[Rack]) -> Rack:
    """Checks that the server's host and its addresses, at the top and in its pod, agree."""
    host = host_of(server)
    rack = next((rack for rack in allowed if rack.host == host), None)
    expect(f"server {server} not to be on {host}", rack)
    assert rack

    def addresses(cloud: Cloud) -> list[str]:
        ports = resources.listed(cloud.neutron, "port", device_id=server)
        return sorted(fixed["ip_address"] for port in ports for fixed in port["fixed_ips"])

    eventually("its addresses", lambda: addresses(stage.admin), addresses(Cloud("admin", rack.pod)))
    ports = resources.listed(stage.admin.neutron, "port", device_id=server)
    expect_equal("its segment", {port["segment_id"] for port in ports}, {rack.segment["id"]})
    return rack


def _check_lease(guest: Guest, own: Rack, racks: list[Rack]) -> None:
    """Plugging it in has set its address and routes from DHCP."""
    leased = guest.run("ip", "-4", "-brief", "address", "show", "eth0").split()[2:]
    expect_equal("its lease", leased, [f"{guest.address()}/24"])
    lines = (line.split() for line in guest.run("ip", "-4", "route").splitlines())
    routes = {words[0]: words[2] for words in lines if words[1] == "via"}
    # The lab's DHCP agents serve no metadata.
    if own.pod != layout.OVS_POD:
        metadata = ipaddress.ip_address(routes.pop("169.254.169.254"))
        expect("metadata on its own subnet", metadata in ipaddress.ip_network(own.subnet["cidr"]))
    remote = ["default", *(rack.subnet["cidr"] for rack in racks if rack is not own)]
    expect_equal("its routes", routes, dict.fromkeys(remote, own.subnet["gateway_ip"]))


def _check_inventory(stage: Stage, rack: Rack, **wanted: int) -> None:
    segment = rack.segment["id"]
    (row,) = cli_json(stage.admin, f"resource provider inventory list {segment}")
    expect_equal("its class", (row["resource_class"], row["allocation_ratio"]), ("IPV4_ADDRESS", 1))
    expect_equal("its inventory", {name: row[name] for name in wanted}, wanted)
    aggregates = stage.admin.nova("GET", "/os-aggregates")["aggregates"]
    hosts = [found["hosts"] for found in aggregates if found["name"].endswith(segment)]
    expect_equal("its aggregate", hosts, [[rack.host]])


def _check_attachments(
    stage: Stage, server: str, network: Resource, own: Rack, unreachable: Resource
) -> None:
    cloud, path = stage.demo.cloud, f"/servers/{server}/os-interface"
    with refused(400, naming="host does not reach"):
        cloud.nova("POST", path, {"interfaceAttachment": {"port_id": unreachable["id"]}})
    after = resources.show(cloud.neutron, "port", unreachable["id"])
    expect_equal("the refused port", after, unreachable)
    cloud.nova("POST", path, {"interfaceAttachment": {"net_id": network["id"]}})
    expect_equal("its interfaces", len(cloud.nova("GET", path)["interfaceAttachments"]), 2)
    _rack_of(stage, server, [own])


def _check_moves(stage: Stage, server: str, own: Rack, elsewhere: str) -> None:
    nova = stage.admin.nova
    for action, options in {
        "migrate": {},
        "os-migrateLive": {"block_migration": "auto"},
        "evacuate": {},
    }.items():
        with refused(400, naming="cannot leave the segment"):
            act(nova, server, **{action: {"host": elsewhere, **options}})
    with refused(400, naming="No valid host"):
        act(nova, server, migrate=None)
    act(stage.demo.cloud.nova, server, resize={"flavorRef": "2"})
    resources.await_status(nova, "server", server, "VERIFY_RESIZE")
    act(nova, server, confirmResize=None)
    resources.await_status(nova, "server", server, "ACTIVE")
    _rack_of(stage, server, [own])
