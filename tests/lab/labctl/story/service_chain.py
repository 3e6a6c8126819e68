"""A server that forwards other servers' packets."""

from ..progress import each
from .guest import Guest
from .stage import Stage


def forwarding(stage: Stage) -> None:
    """A server without port security routes between servers in two other pods."""
    demo = stage.demo
    networks = demo.network(cidr="10.77.1.0/24"), demo.network(cidr="10.77.2.0/24")
    ports = [demo.port(network, port_security_enabled=False) for network in networks]
    middle = demo.boot("az2", *ports)
    ping = demo.ping_group()
    left, right = each(
        lambda end: demo.guest(end[0], end[1], ping), zip(("az1", "az3"), networks, strict=True)
    )
    legs = {guest.port_id: guest for guest in demo.plug("az2", middle)}
    left_leg, right_leg = (legs[port["id"]] for port in ports)

    _join_into_router(left_leg, right_leg)
    left.run("ip", "route", "add", right.address(), "via", left_leg.address())
    right.run("ip", "route", "add", left.address(), "via", right_leg.address())
    left.reaches_at_mtu(right, networks[0]["mtu"])
    right.reaches(left)


def _join_into_router(first: Guest, second: Guest) -> None:
    """Each port was plugged into a namespace of its own."""
    second.run("ip", "link", "set", "eth0", "netns", first.path, "name", "eth1")
    first.run("ip", "address", "add", f"{second.address()}/24", "dev", "eth1")
    first.run("ip", "link", "set", "eth1", "up")
    first.run("sysctl", "-w", "net.ipv4.ip_forward=1")
