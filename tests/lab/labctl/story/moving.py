"""Addresses that move between pods, and a pod that leaves."""

import itertools
import subprocess
from functools import partial

from .. import process, resources
from ..federation.services import agents
from ..progress import each
from .expect import eventually, expect, expect_equal
from .flow import flow
from .gateway import Gateway, observed
from .guest import Guest
from .stage import Stage

_VIPS = {"10.77.0.200": 24, "fd00:77::200": 64}
# What keepalived does as it becomes the master, in one process so that little time goes by.
_TAKE_OVER = """
import socket, subprocess, sys
vip, prefix, mac = sys.argv[1:]
print(flush=True); input()
add = ["ip", "address", "add", f"{vip}/{prefix}", "dev", "eth0", "nodad"]
subprocess.run(add, check=True, capture_output=True)
mac = bytes.fromhex(mac.replace(":", ""))
if ":" in vip:
    out = socket.socket(socket.AF_INET6, socket.SOCK_RAW, socket.IPPROTO_ICMPV6)
    out.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_MULTICAST_HOPS, 255)
    out.bind((vip, 0))
    target = socket.inet_pton(socket.AF_INET6, vip)
    advert = bytes.fromhex("8800000020000000") + target + bytes([2, 1]) + mac
    out.sendto(advert, ("ff02::1", 0, 0, socket.if_nametoindex("eth0")))
else:
    ip, header = socket.inet_aton(vip), bytes.fromhex("08060001080006040001")
    out = socket.socket(socket.AF_PACKET, socket.SOCK_RAW)
    out.sendto(bytes([255] * 6) + mac + header + mac + ip + bytes(6) + ip, ("eth0", 0))
"""


def virtual_address(stage: Stage) -> None:
    """One gratuitous ARP or unsolicited NA moves an address between pods.

    ARP suppression is on.
    """
    demo = stage.demo
    network, ping = demo.network(), demo.ping_group()
    demo.subnet(network, "fd00:77::/64")
    demo.allow(ping, ethertype="IPv6", protocol="ipv6-icmp", remote_ip_prefix="::/0")
    addresses = [{"ip_address": vip} for vip in _VIPS]
    demo.port(network, fixed_ips=addresses)  # Reserves them.
    guests = each(lambda zone: demo.guest(zone, network, ping), ["az1", "az2", "az3"])
    client, *pair = guests
    for guest in guests:
        guest.run("ip", "address", "add", f"{guest.address(6)}/64", "dev", "eth0", "nodad")
    for guest in pair:
        resources.update(demo.cloud.neutron, "port", guest.port_id, allowed_address_pairs=addresses)
    # The client must not find the new holder by asking again.
    for family in "ipv4", "ipv6":
        client.run("sysctl", "-qw", f"net.{family}.neigh.eth0.delay_first_probe_time=3600")
    Gateway("pod1").await_population(network, pod2=pair[0], pod3=pair[1])
    for pod in "pod1", "pod2", "pod3":
        active, _ = Gateway(pod).settled(network)
        expect(f"suppression in {pod}", observed(active, network)["population"])

    for vip in _VIPS:
        # Each pod must have applied the pair before anything is measured.
        for guest in pair:
            guest.run("ip", "address", "add", f"{vip}/{_VIPS[vip]}", "dev", "eth0", "nodad")
            client.forget_neighbours()
            client.await_reply(vip)
            if guest is pair[0]:
                guest.run("ip", "address", "del", f"{vip}/{_VIPS[vip]}", "dev", "eth0")
        for old, new in pair[::-1], pair:
            with flow(f"move of {vip}", client, vip):
                move(vip, old, new)
            expect(f"{vip} to be at {new.mac}", new.mac in client.run("ip", "neigh", "show", vip))


def third_pod_leaves(stage: Stage) -> None:
    """When a pod leaves a network, the other two lose no ping and keep no entry of it.

    Its server's MAC and address are then given to a new port in another pod, and work there.
    """
    demo = stage.demo
    network, ping = demo.network(), demo.ping_group()
    guests = each(lambda zone: demo.guest(zone, network, ping), ["az1", "az2", "az3"])
    near, far, leaving = guests
    staying = agents("pod1", "pod2")
    for pod in "pod1", "pod2", "pod3":
        active, _ = Gateway(pod).settled(network)
    vni = observed(active, network)["vni"]
    for one, other in itertools.combinations(guests, 2):
        one.reaches(other)

    def parts() -> list[object]:
        indexes = [it.private.run("ip", "-o", "link", "show", f"tfx{vni}") for it in staying]
        return [*indexes, *(observed(it, network)["claim"] for it in staying)]

    def traces(*texts: str) -> list[str]:
        tables = (
            ("bridge", "fdb", "show", "dev", f"tfx{vni}"),
            ("ip", "neigh", "show", "dev", f"tfb{vni}"),
        )
        rows = (
            row for it in staying for table in tables for row in it.private.run(*table).split("\n")
        )
        return [row for row in rows if set(texts) & set(row.split())]

    before = parts()
    with flow("withdrawal of a third pod", near, far.address()) as loss:
        demo.delete_server(leaving.server_id)
        eventually("the pods with a copy", partial(stage.pods_holding, network), ["pod1", "pod2"])
        gone = leaving.mac, leaving.address(), *(agent.tunnel_ip for agent in agents("pod3"))
        eventually("what is left of pod3", partial(traces, *gone), [])
    expect_equal("the pings lost between the other two", loss.lost, 0)
    expect_equal("their devices and claims", parts(), before)

    same = {"mac_address": leaving.mac, "fixed_ips": [{"ip_address": leaving.address()}]}
    heir = demo.guest("az1", demo.port(network, security_groups=[ping["id"]], **same))
    Gateway("pod2").await_population(network, pod1=[near, heir])
    Gateway("pod1").await_population(network, pod2=far)
    far.reaches(heir)


def move(vip: str, old: Guest, new: Guest) -> None:
    argv = new.command("python3", "-Sc", _TAKE_OVER, vip, str(_VIPS[vip]), new.mac)
    pipe = subprocess.PIPE
    with subprocess.Popen(argv, env=process.ENVIRONMENT, stdin=pipe, stdout=pipe) as taking:
        assert taking.stdout
        taking.stdout.readline()
        old.run("ip", "address", "del", f"{vip}/{_VIPS[vip]}", "dev", "eth0")
        taking.communicate(b"\n")
    expect_equal("the announcement's exit status", taking.returncode, 0)
