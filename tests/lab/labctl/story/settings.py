"""What a tenant sets, and changes later, takes effect in every pod."""

import json
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from .. import layout, resources
from ..api import Cloud, Resource
from ..neutron import Neutron
from ..progress import each, wait_for
from .expect import eventually, expect, expect_equal
from .guest import Guest
from .router import Router, guests
from .stage import Stage
from .tenant import CIDR, unique

_RUNTIME = layout.SOURCE / "runtime"


def leases(stage: Stage) -> None:
    """DHCP leases in three pods follow changes to the network, its subnet and its ports.

    Those are the MTU, DNS servers, host routes, allocation pools and extra options. A boot by fixed
    IP gets that address.
    """
    demo, neutron = stage.demo, stage.demo.cloud.neutron
    network = demo.create("network", name=unique("net"), mtu=1400)
    subnet = demo.subnet(network, CIDR, **_subnet_settings(1))
    ping = demo.ping_group()
    port = demo.port(network, security_groups=[ping["id"]], **_options(tftp_server="10.1.0.69"))
    by_address = {"uuid": network["id"], "fixed_ip": "10.77.0.5"}
    server = resources.tiny_server(unique("vm"), availability_zone="az1", networks=[by_address])
    server_id = resources.create(demo.cloud.nova, "server", **server)["id"]
    demo.adopt(server_id)
    second = demo.guest("az2", port)
    (first,) = demo.plug("az1", server_id)

    _await_lease(first, ip="10.77.0.5", mtu="1400", **_leased_settings(1))
    _await_lease(second, ip="10.77.0.10", mtu="1400", tftp="10.1.0.69", **_leased_settings(1))
    first.reaches_at_mtu(second, 1400)

    network["name"] = unique("renamed")
    resources.update(neutron, "network", network["id"], name=network["name"], mtu=1442)
    resources.update(neutron, "subnet", subnet["id"], **_subnet_settings(2))
    options = _options(tftp_server=None, bootfile_name="pxelinux.0")
    resources.update(neutron, "port", port["id"], **options)

    _await_lease(first, mtu="1442", **_leased_settings(2))
    _await_lease(second, mtu="1442", tftp=None, bootfile="pxelinux.0", **_leased_settings(2))
    expect_equal("the renamed network's pods", stage.pods_holding(network), ["pod1", "pod2"])
    # Plugging again is a reboot, after which the guests use their new leases.
    each(demo.unplug, [server_id, second.server_id])
    (first,), (second,) = demo.plug("az1", server_id), demo.plug("az2", second.server_id)
    first.reaches_at_mtu(second, 1442)
    third = demo.guest("az3", network, ping)
    _await_lease(third, ip="10.77.0.20", **_leased_settings(2))
    first.reaches(third)


def address_pairs(stage: Stage) -> None:
    """A server in another pod can use a further address only with an allowed address pair.

    It loses the address with the pair. Without port security it needs none.
    """
    network, spare = stage.demo.network(), "10.77.0.200"
    client, holder = stage.demo.pingable_guests(network, "az1", "az2")
    holder.run("ip", "address", "add", f"{spare}/24", "dev", "eth0")
    client.reaches(holder)
    expect("an address that is not the port's to be dropped", client.is_ignored_by(spare))

    changes: list[tuple[Resource, bool]] = [
        ({"allowed_address_pairs": [{"ip_address": spare}]}, True),
        ({"allowed_address_pairs": []}, False),
        ({"port_security_enabled": False, "security_groups": []}, True),
        (
            {"port_security_enabled": True, "security_groups": [stage.demo.ping_group()["id"]]},
            False,
        ),
    ]
    for change, passes in changes:
        resources.update(stage.demo.cloud.neutron, "port", holder.port_id, **change)
        if passes:
            client.await_reply(spare)
        else:
            eventually(f"{spare} being dropped", lambda: client.is_ignored_by(spare), True)
            client.reaches(holder)


def dhcpv6(stage: Stage) -> None:
    """Stateful and stateless DHCPv6 work in the router's pod and away from it.

    Both are advertised and answered, also after a change. In each mode, one guest is in the
    router's pod and the others are not.
    """
    modes = "dhcpv6-stateful", "dhcpv6-stateless"
    networks = [stage.demo.network(cidr=f"10.77.{number}.0/24") for number in (0, 1)]
    subnets = [
        stage.demo.subnet(network, f"fd00:77:{number}::/64", **_ipv6_settings(mode))
        for number, (network, mode) in enumerate(zip(networks, modes, strict=True))
    ]
    Router(stage, *networks)
    zones = "az1", "az2", "az3"
    everybody = guests(stage, [(zone, net) for net in networks for zone in zones])
    leased, automatic = everybody[:3], everybody[3:]

    def check(dns: str, guest: Guest) -> None:
        told: Resource = {"managed": False, "other": True, "dns": [dns]}
        if guest in leased:
            told |= {"managed": True, "other": False, "address": guest.address(6)}
        eventually(f"what {guest.name} is told", partial(_ask_ipv6, guest), told)

    each(partial(check, "fd00:1::53"), everybody)
    for subnet in subnets:
        resources.update(
            stage.demo.cloud.neutron, "subnet", subnet["id"], dns_nameservers=["fd00:2::53"]
        )
    each(partial(check, "fd00:2::53"), everybody)

    for guest in leased:
        guest.run("ip", "address", "add", f"{guest.address(6)}/128", "dev", "eth0")
    for client, server in zip(leased, automatic[1:] + automatic[:1], strict=True):
        client.reaches(server, version=6)


def update_during_copy(stage: Stage) -> None:
    """Changes to a network, subnet and port arrive although their copies were being made.

    The pod is held up while it has the request for the network's copy, with the old name.
    """
    demo, neutron = stage.demo, stage.demo.cloud.neutron
    network = demo.create("network", name=unique("old"))
    subnet, port = demo.subnet(network, CIDR), demo.port(network)
    renamed = {"name": unique("new")}
    changes: list[tuple[str, Resource, Resource]] = [
        ("network", network, renamed | {"mtu": 1400}),
        ("subnet", subnet, renamed | {"dns_nameservers": ["10.2.0.53"]}),
        ("port", port, renamed | _options(tftp_server="10.2.0.69")),
    ]

    def is_being_copied() -> bool:
        return any(job["status"] == "RUNNING" for job in stage.jobs(network["id"], "network"))

    def is_changed() -> bool:
        shown = (resources.show(neutron, kind, item["id"]) for kind, item, _ in changes)
        return all(item["name"] == renamed["name"] for item in shown)

    with ThreadPoolExecutor(4) as pool, Neutron("pod3").daemon.paused():
        boot = pool.submit(demo.boot, "az3", port)
        wait_for("the network's job to start", is_being_copied, timeout=30)
        updates = [
            pool.submit(resources.update, neutron, kind, item["id"], **change)
            for kind, item, change in changes
        ]
        wait_for("the top to have the changes", is_changed, timeout=30)
    for update in updates:
        update.result()

    (guest,) = demo.plug("az3", boot.result())
    _await_lease(guest, mtu="1400", dns="10.2.0.53", tftp="10.2.0.69")
    pod = Cloud("admin", "pod3").neutron
    for kind, _, _ in changes:
        expect_equal(f"renamed {kind}s", len(resources.listed(pod, kind, **renamed)), 1)


def _subnet_settings(n: int) -> Resource:
    return {
        "dns_nameservers": [f"10.{n}.0.54", f"10.{n}.0.53"],
        "host_routes": [{"destination": f"10.{n}.0.0/16", "nexthop": "10.77.0.2"}],
        "allocation_pools": [{"start": f"10.77.0.{n}0", "end": f"10.77.0.{n}9"}],
    }


def _leased_settings(n: int) -> dict[str, str]:
    return {"dns": f"10.{n}.0.54 10.{n}.0.53", "host_routes": f"10.{n}.0.0/16 10.77.0.2"}


def _ipv6_settings(mode: str) -> Resource:
    return {"ipv6_ra_mode": mode, "ipv6_address_mode": mode, "dns_nameservers": ["fd00:1::53"]}


def _options(**values: str | None) -> Resource:
    named = ((name.replace("_", "-"), value) for name, value in values.items())
    return {"extra_dhcp_opts": [{"opt_name": name, "opt_value": value} for name, value in named]}


def _await_lease(guest: Guest, **wanted: str | None) -> None:
    """The names are udhcpc's, but for `host_routes`: the static routes that are the tenant's."""

    def ask() -> dict[str, str | None]:
        asked = "-Omtu", "-Ostaticroutes", "-Otftp", "-Obootfile"
        hook = str(_RUNTIME / "show-lease")
        lines = guest.attempt("busybox", "udhcpc", "-ieth0", "-fqn", "-T1", *asked, "-s", hook)
        lease = dict(line.partition("=")[::2] for line in lines.stdout.splitlines())
        words = lease.get("staticroutes", "").split()
        routes = (f"{to} {via}" for to, via in zip(words[::2], words[1::2], strict=True))
        lease["host_routes"] = " ".join(route for route in routes if route.startswith("10."))
        return {name: lease.get(name) for name in wanted}

    eventually(f"the lease of {guest.name}", ask, wanted)


def _ask_ipv6(guest: Guest) -> object:
    asked = guest.attempt(sys.executable, "-S", str(_RUNTIME / "ask_ipv6.py"))
    return json.loads(asked.stdout) if asked.returncode == 0 else asked.stderr
