"""A NAT router between a pod's hosts and the WAN."""

import contextlib
from collections.abc import Iterator

from . import layout, outage, process
from .federation.services import Agent, agents
from .namespace import Namespace

ADDRESS = "10.251.0.200"


def forwarded_port(agent: Agent) -> int:
    return 40000 + agent.number


def outbound_only(pod: str) -> contextlib.AbstractContextManager[None]:
    """The pod's hosts share one address, with ports chosen at random. Nobody can call them."""
    return _router(pod, forwards=[], passes="iifname inside accept")


def inbound_only(pod: str) -> contextlib.AbstractContextManager[None]:
    """Each gateway's WireGuard has a forwarded port, and the pod's hosts can call nobody."""
    forwards = [
        f"iifname outside udp dport {forwarded_port(agent)} dnat to {agent.tunnel_ip}:9798"
        for agent in agents(pod)
    ]
    return _router(pod, forwards, passes="ct status dnat accept")


@contextlib.contextmanager
def _router(pod: str, forwards: list[str], passes: str) -> Iterator[None]:
    router, fabric, name = Namespace("nat"), Namespace("fabric"), layout.namespace("nat")
    rules = f"""table ip router {{
        chain arriving {{ type nat hook prerouting priority dstnat; {"; ".join([*forwards, ""])} }}
        chain leaving {{
            type nat hook postrouting priority srcnat; oifname outside masquerade random
        }}
        chain passing {{
            type filter hook forward priority filter; policy drop
            ct state established accept; {passes}
        }}
        chain own {{ type filter hook input priority filter; policy drop; }}
    }}"""
    with contextlib.ExitStack() as undo:
        undo.callback(_forget_neighbours)
        undo.enter_context(outage.cut_off(pod, None, "wan"))
        process.output("ip", "netns", "add", name)
        undo.callback(process.output, "ip", "netns", "delete", name)
        router.run("nft", rules)
        for side, bridge in ("inside", f"{pod}-wan"), ("outside", "wan"):
            cable = f"nat-{side} up master {bridge} type veth peer {side} netns {name}"
            fabric.run("ip", "link", "add", *cable.split())
            undo.callback(fabric.run, "ip", "link", "delete", f"nat-{side}")
            router.run("ip", "link", "set", side, "up")
        router.run("ip", "address", "add", f"{ADDRESS}/24", "dev", "outside")
        for agent in agents(pod):
            router.run("ip", "route", "add", agent.tunnel_ip, "dev", "inside")
        # The hosts keep their addresses and routes, so the router answers ARP for the whole WAN.
        router.run("sysctl", "-w", "net.ipv4.ip_forward=1", "net.ipv4.conf.inside.proxy_arp=1")
        _forget_neighbours()
        yield


def _forget_neighbours() -> None:
    for agent in agents(*layout.PODS):
        agent.host.run("ip", "neighbour", "flush", "dev", "wan")
