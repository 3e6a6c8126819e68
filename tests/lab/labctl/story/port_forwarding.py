"""One floating IP that leads to servers in all pods."""

import sys
from functools import partial

from .. import resources
from ..api import Resource
from ..progress import wait_for
from . import tcp
from .expect import eventually, expect
from .guest import Guest
from .north_south import INTERNET, public_network
from .router import Router, guests, network
from .stage import Stage

_CLIENT = """
import socket, sys
assert socket.create_connection((sys.argv[1], int(sys.argv[2])), 3).makefile().read().strip()
"""


def port_forwardings(stage: Stage) -> None:
    """A floating IP forwards a port to a server in each pod, one of them behind a stand-in."""
    _through(stage, hub=1, near=2, far=3)


def port_forwardings_through_pod2(stage: Stage) -> None:
    """As `port_forwardings`, with the hub on Zed."""
    _through(stage, hub=2, near=3, far=1)


def port_forwardings_through_pod3(stage: Stage) -> None:
    """As `port_forwardings`, with the hub on ML2/OVS."""
    _through(stage, hub=3, near=1, far=2)


def _through(stage: Stage, hub: int, near: int, far: int) -> None:
    neutron = stage.demo.cloud.neutron
    public = public_network(stage, stage.admin.neutron, availability_zone_hints=[f"Pod{hub}"])
    stretched, remote = network(stage, 1), network(stage, 2, f"az{far}")
    Router(stage, stretched, remote).set_gateway(public)
    places = [(f"az{hub}", stretched), (f"az{near}", stretched), (f"az{far}", remote)]
    servers = dict(enumerate(guests(stage, places), 2201))
    floating = stage.demo.create("floatingip", floating_network_id=public["id"])
    address, path = (
        floating["floating_ip_address"],
        f"/floatingips/{floating['id']}/port_forwardings",
    )
    made = {
        port: neutron("POST", path, {"port_forwarding": _to(guest, port)})["port_forwarding"]
        for port, guest in servers.items()
    }

    for port, guest in servers.items():
        # Only this one listens.
        with tcp.serving(guest):
            wait_for(f"port {port} to lead to {guest.name}", partial(_answers, address, port), 90)
            others = [other for other in servers if other != port and _answers(address, other)]
            expect(f"no other port to lead to {guest.name}, found {others}", not others)
    eventually(
        "the status",
        lambda: resources.show(neutron, "floatingip", floating["id"])["status"],
        "ACTIVE",
    )

    port, guest = servers.popitem()
    with tcp.serving(guest):
        neutron("PUT", f"{path}/{made[port]['id']}", {"port_forwarding": {"external_port": 2299}})
        wait_for("the new port to answer", partial(_answers, address, 2299), 90)
        eventually("the old port's answering", partial(_answers, address, port), False)
        neutron("DELETE", f"{path}/{made[port]['id']}")
        eventually("the deleted port's answering", partial(_answers, address, 2299), False)


def _to(guest: Guest, external_port: int) -> Resource:
    return {
        "protocol": "tcp",
        "external_port": external_port,
        "internal_port_id": guest.port_id,
        "internal_ip_address": guest.address(),
        "internal_port": tcp.PORT,
    }


def _answers(address: str, port: int) -> bool:
    return INTERNET.attempt(sys.executable, "-Sc", _CLIENT, address, str(port)).returncode == 0
