"""Neutron's trunks, whose subports are VLANs within a server."""

import contextlib
import subprocess
import sys
from collections.abc import Iterator
from functools import partial

from .. import dataplane, layout, plug, process, resources
from ..api import Resource
from ..progress import wait_for
from .expect import eventually, expect
from .guest import Guest
from .router import converse, network, open_group
from .stage import Stage

_TAG = 107


def subports(stage: Stage) -> None:
    """A trunk's subport talks to another pod over a stretched network, from each kind of pod.

    The same trunk goes from pod to pod with its parent. A subport that is removed is cut off, and
    works again under another VLAN.
    """
    demo, neutron = stage.demo, stage.demo.cloud.neutron
    group, outer, inner = open_group(stage), network(stage, 1), network(stage, 2)
    parent, subport = (demo.port(it, security_groups=[group["id"]]) for it in (outer, inner))
    trunk = demo.create("trunk", port_id=parent["id"], sub_ports=[_as_vlan(subport, _TAG)])
    peers = {zone: demo.guest(zone, inner, group) for zone in ("az1", "az3")}

    def status(kind: str, resource: Resource) -> object:
        return resources.show(neutron, kind, resource["id"])["status"]

    def change(verb: str, entry: Resource) -> None:
        neutron("PUT", f"/trunks/{trunk['id']}/{verb}_subports", {"sub_ports": [entry]})

    for tag, (zone, far) in enumerate([("az1", "az3"), ("az2", "az1"), ("az3", "az1")], _TAG):
        server = demo.guest(zone, parent)
        with _vlan(server, subport, tag) as within:
            converse(within, peers[far])
            eventually("the trunk's status", partial(status, "trunk", trunk), "ACTIVE")
            eventually("the subport's status", partial(status, "port", subport), "ACTIVE")
            change("remove", {"port_id": subport["id"]})
            is_cut_off = partial(within.is_ignored_by, peers[far].address())
            wait_for("the former subport to be cut off", is_cut_off, 90)
        change("add", _as_vlan(subport, tag + 1))
        with _vlan(server, subport, tag + 1) as within:
            within.reaches(peers[far])
        demo.delete_server(server.server_id)
        eventually("the trunk's status", partial(status, "trunk", trunk), "DOWN")


def _as_vlan(port: Resource, tag: int) -> Resource:
    return {"port_id": port["id"], "segmentation_type": "vlan", "segmentation_id": tag}


@contextlib.contextmanager
def _vlan(server: Guest, subport: Resource, tag: int) -> Iterator[Guest]:
    """The subport in a namespace of its own, as a container in the server would have it."""
    within, device = Guest(f"{server.name}-{tag}", server.server_id, subport), f"vlan{tag}"
    program = sys.executable, str(layout.SOURCE / "runtime/vlan.py"), "eth0", str(tag), device
    with contextlib.ExitStack() as undo:
        dataplane.script("namespace", within.name)
        undo.callback(plug.unplug, within.name)
        carrier = subprocess.Popen(server.command(*program), env=process.ENVIRONMENT)
        undo.enter_context(carrier)
        undo.callback(carrier.terminate)
        move = "ip", "link", "set", device, "netns", layout.namespace(within.name)
        wait_for(f"{device} to appear", lambda: server.attempt(*move).returncode == 0, 30)
        mtu = server.run("ip", "-o", "link", "show", "eth0").partition(" mtu ")[2].split()[0]
        within.run("ip", "link", "set", device, "address", within.mac, "mtu", mtu, "up")
        within.run("ip", "address", "add", f"{within.address()}/24", "dev", device)
        yield within
        expect(f"{device} to last", carrier.poll() is None)
