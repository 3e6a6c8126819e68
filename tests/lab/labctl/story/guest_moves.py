"""Real guests that move between pods, with the data on their disks."""

import time
from functools import partial

from .. import layout, resources
from ..api import Resource
from ..namespace import Namespace
from ..progress import each, say, wait_for
from . import operator, tcp
from .expect import eventually, expect, expect_equal
from .guest_volumes import data_type, data_volume, from_volume, upload
from .north_south import INTERNET, floating_ip, public_network
from .openstack_cli import cli
from .real_guest import RealGuest
from .router import Router, network, open_group
from .servers import root_disk
from .stack import Stack
from .stage import Stage
from .tenant import unique

_STACK = layout.SOURCE / "stacks/movable"
_ZONE = "OS-EXT-AZ:availability_zone"
# Only the first boot writes, 512 MiB to the volume.
# Every boot reads both disks, and serves their checksums.
_SCRIPT = """
until [ -b /dev/vdb ]; do sleep 1; done
if [ ! -e /disk/random ]; then
    head -c 16777216 /dev/urandom >/tmp/block
    for part in 1 2 3 4; do for part in 1 2 3 4 5 6 7 8; do cat /tmp/block; done; done >/dev/vdb
    sync
    head -c 131072 /dev/urandom >/tmp/random && cp /tmp/random /disk/random
fi 2>/dev/null
mkdir /www
echo $(md5sum </disk/random) $(dd if=/dev/vdb bs=1M count=512 2>/dev/null | md5sum) >/www/index.html
httpd -p {port} -h /www
"""
_ROOT_SCRIPT = """
[ -e /disk/random ] || head -c 4096 /dev/urandom >/disk/random
report sum $(md5sum </disk/random)
"""


def guest_moves(stage: Stage) -> None:
    """A guest moves from Zed to the current release and on to ML2/OVS, and once back by a revert.

    The checksums of its root disk and its volume hold, its peer and its floating IP reach it at the
    same addresses, and OpenTofu's plan stays empty. Prints the downtime beside the bare copy.
    """
    demo, name, volume_type = stage.demo, unique("movable"), data_type(stage)
    public = public_network(stage, stage.admin.neutron, availability_zone_hints=["Pod1"])
    inside, group = network(stage, 1), open_group(stage)
    Router(stage, inside).set_gateway(public)
    port = demo.port(inside, security_groups=[group["id"]])
    # The peer binds the project to its pod, where all that names no zone then goes.
    ways = {
        demo.guest("az2", inside, group): port["fixed_ips"][0]["ip_address"],
        INTERNET: floating_ip(stage, public, port["id"]),
    }
    type_name = stage.admin.cinder("GET", f"/types/{volume_type}")["volume_type"]["name"]
    script = _SCRIPT.format(port=tcp.PORT)
    stack = Stack(
        stage,
        _STACK,
        layout.SHARED,
        name=name,
        port=port["id"],
        volume_type=type_name,
        user_data=script,
    )
    stage.cleanup.callback(stack.destroy)
    stack.apply()
    (server,) = resources.listed(demo.cloud.nova, "server", name=name)
    written = _checksums(*next(iter(ways.items())))

    def expect_whole_in(zone: str) -> None:
        shown = resources.show(demo.cloud.nova, "server", server["id"])
        expect_equal("its zone", shown[_ZONE], zone)
        for client, address in ways.items():
            expect_equal(f"the checksums at {address}", _checksums(client, address), written)

    expect_whole_in("az2")
    operator.run("servers", "move", name, "--to=Pod1", "--confirm")
    expect_whole_in("az1")
    stack.expect_empty_plan()

    host = layout.host("pod3", layout.GUEST_HOST)
    for verdict, zone in ("revert", "az1"), ("confirm", "az3"):
        version = "--os-compute-api-version=2.56"
        cli(stage.admin, f"server migrate --host {host} --wait {server['id']}", version)
        expect_whole_in("az3")
        cli(demo.cloud, f"server migration {verdict} {server['id']}")
        resources.await_status(demo.cloud.nova, "server", server["id"], "ACTIVE")
        await_moves(stage)
        expect_whole_in(zone)
        stack.expect_empty_plan()

    demo.cloud.nova("POST", f"/servers/{server['id']}/action", {"os-stop": None})
    resources.await_status(demo.cloud.nova, "server", server["id"], "SHUTOFF")
    (volume,) = resources.listed(demo.cloud.cinder, "volume", name=name)
    resources.detach_volume(demo.cloud.nova, demo.cloud.cinder, server["id"], volume["id"])
    for move, zone in zip(reversed(_moves(stage)), ("az1", "az3", "az3"), strict=True):
        copy, boot = _bare_times(stage, (server, volume), zone, volume_type, inside)
        down = move["downtime_seconds"]
        say(
            f"into {zone}: downtime {down:.1f} s; the bare copy {copy:.1f} s and a boot "
            f"{boot:.1f} s; {down / (1.5 * copy + boot):.2f} of the target"
        )


def guest_unshelves_elsewhere(stage: Stage) -> None:
    """Guests that boot from an image and from a volume are unshelved in other pods' zones."""
    nova, root_volume = stage.demo.cloud.nova, from_volume(data_type(stage))

    def live(way: tuple[str, str, Resource]) -> None:
        start, end, fields = way
        guest = RealGuest(stage.demo, start, _ROOT_SCRIPT, **fields)
        written = guest.report("sum")
        cli(stage.demo.cloud, f"server shelve {guest.id}")
        resources.await_status(nova, "server", guest.id, "SHELVED_OFFLOADED")
        version = "--os-compute-api-version=2.77"
        cli(stage.demo.cloud, f"server unshelve --availability-zone {end} {guest.id}", version)
        shown = resources.await_status(nova, "server", guest.id, "ACTIVE")
        expect_equal("its zone and its data", (shown[_ZONE], guest.report("sum")), (end, written))

    each(live, [("az1", "az2", {}), ("az2", "az3", root_volume)])
    await_moves(stage)
    stage.demo.delete_servers()
    # The type cannot go before them.
    eventually("the volumes", partial(resources.listed, stage.demo.cloud.cinder, "volume"), [])


def guest_returns(stage: Stage) -> None:
    """A guest moves into the third pod and back, with its root disk's data and its address."""
    demo, inside, group = stage.demo, network(stage, 1), open_group(stage)
    peer, port = demo.guest("az2", inside, group), demo.port(inside, security_groups=[group["id"]])
    serve = f"mkdir /www; md5sum </disk/random >/www/index.html; httpd -p {tcp.PORT} -h /www"
    fields = {"networks": [{"port": port["id"]}], "config_drive": True}
    guest = RealGuest(demo, "az1", _ROOT_SCRIPT + serve, **fields)
    served = partial(_checksums, peer, port["fixed_ips"][0]["ip_address"])
    written = served()
    for pod in "pod3", "pod1":
        operator.run("servers", "move", guest.id, f"--to={layout.region(pod)}", "--confirm")
        zone = resources.show(demo.cloud.nova, "server", guest.id)[_ZONE]
        expect_equal("its zone and its data", (zone, served()), (layout.zone(pod), written))
    await_moves(stage)


def await_moves(stage: Stage) -> None:
    """Until the project's moves have ended well, and left no image and no role."""
    project, own = stage.demo.project.id, partial(_moves, stage)
    wait_for("the moves to end", lambda: not any(it["is_busy"] for it in own()), 300, interval=1)
    expect("there to be moves", own())
    expect_equal("their errors", [it["error"] for it in own() if it["error"]], [])
    images = stage.admin.glance("GET", "/images?visibility=shared&member_status=all")["images"]
    expect_equal("their images", [it for it in images if "trefoil-move" in it["name"]], [])
    query = f"/role_assignments?scope.project.id={project}&include_names=true"
    holders = {it["user"]["name"] for it in stage.admin.keystone("GET", query)["role_assignments"]}
    expect("the service user to have no role in the project", "trefoil" not in holders)


def _moves(stage: Stage) -> list[Resource]:
    moves = resources.listed(stage.admin.trefoil, "move")
    return [it for it in moves if it["project_id"] == stage.demo.project.id]


def _checksums(client: Namespace, address: str) -> str:
    def page() -> str | None:
        url = f"http://{address}:{tcp.PORT}/"
        fetched = client.attempt("curl", "--fail", "--max-time", "3", url)
        return fetched.stdout if fetched.returncode == 0 else None

    return wait_for(f"the guest to answer at {address}", page, timeout=300, interval=1)


def _bare_times(
    stage: Stage, disks: tuple[Resource, Resource], zone: str, volume_type: str, inside: Resource
) -> tuple[float, float]:
    """The same disks by hand, both at once: into Glance, and the volume on into `zone`."""
    cloud, (server, volume) = stage.demo.cloud, disks
    action = f"/servers/{server['id']}/action"

    def snapshot() -> str:
        image = cloud.nova("POST", action, {"createImage": {"name": unique("bare")}})["image_id"]
        stage.cleanup.callback(cloud.glance.discard, f"/images/{image}")
        wait_for("the image", lambda: cloud.glance("GET", f"/images/{image}")["status"] == "active")
        return str(image)

    def data_disk() -> str:
        return str(data_volume(stage, zone, volume_type, imageRef=upload(stage, volume))["id"])

    port = stage.demo.port(inside)
    started = time.monotonic()
    image, copy = each(lambda work: work(), [snapshot, data_disk])
    copied = time.monotonic()
    mappings = [
        root_disk(image),
        {"source_type": "volume", "destination_type": "volume", "uuid": copy, "boot_index": -1},
    ]
    fields = {"block_device_mapping_v2": mappings, "networks": [{"port": port["id"]}]}
    RealGuest(stage.demo, zone, "true", imageRef=image, config_drive=True, **fields)
    return copied - started, time.monotonic() - copied
