"""A server arrives with all that it had, and does so whatever fails on its way."""

import base64
import re
import time
from collections.abc import Callable
from functools import partial

from .. import layout, lifecycle, resources
from ..api import Cloud, Resource
from ..progress import say, wait_for
from . import operator
from .expect import eventually, expect, expect_equal, refused
from .guest_moves import await_moves
from .guest_volumes import data_type, data_volume
from .leftovers import owned_in
from .real_guest import RealGuest, image_id
from .router import network
from .servers import act, boot, key_pair, root_disk, server_group, used
from .stage import Stage

_KEPT = (
    "OS-EXT-SRV-ATTR:hostname",
    "OS-EXT-SRV-ATTR:user_data",
    "addresses",
    "created",
    "description",
    "flavor",
    "id",
    "image",
    "key_name",
    "locked",
    "metadata",
    "name",
    "security_groups",
    "server_groups",
    "status",
    "tags",
    "user_id",
)
_STATES = "preparing", "stopping", "copying", "starting", "verifying", "moved"
_PATIENCE = 1200
_SCRIPT = """
until [ -b /dev/vdb ]; do sleep 1; done
if [ ! -e /disk/random ]; then
    head -c 1048576 /dev/urandom | dd of=/dev/vdb conv=fsync
    head -c 4096 /dev/urandom >/disk/random
fi 2>/dev/null
while sleep 2; do
    report sums $(cat /disk/random /dev/vdb | head -c 1052672 | md5sum)
done
"""


def whole_move(stage: Stage) -> None:
    """A server with tagged NICs and volumes passes through all pods, and shows no difference.

    It goes the last way stopped and locked. Its read-only volume is copied before it stops, and
    quota counts it once.
    """
    cloud, nova = stage.demo.cloud, stage.demo.cloud.nova
    server = _furnished_server(stage)
    for source, target in ("pod2", "pod1"), ("pod1", "pod3"), ("pod3", "pod2"):
        if source == "pod3":
            act(nova, server, **{"os-stop": None})
            resources.await_status(nova, "server", server, "SHUTOFF")
            act(nova, server, lock=None)
        before, counts = _view(stage, server), _counts(cloud)
        operator.run("servers", "move", server, f"--to={layout.region(target)}")
        expect_equal("what is counted while both pods have it", _counts(cloud), counts)
        with refused(409, "being moved"):
            act(nova, server, reboot={"type": "HARD"})
        if source != "pod3":
            _expect_early_copy(stage, source, target)
        operator.run("moves", "confirm", server)
        await_moves(stage)
        eventually(f"the server in {target}", partial(_view, stage, server), before)
        by_id = nova("GET", f"/servers?availability_zone={layout.zone(target)}")["servers"]
        expect_equal("the servers in its zone", [it["id"] for it in by_id], [server])
    act(nova, server, unlock=None)


def interrupted_moves(stage: Stage) -> None:
    """Trefoil is killed in each state of a guest's move, and then either pod stops during one.

    Each time exactly one server is left, which runs and has its data.
    """
    volume = data_volume(stage, "az2", data_type(stage))
    mapping = {"source_type": "volume", "destination_type": "volume", "uuid": volume["id"]}
    disks = [root_disk(image_id()), mapping]
    guest = RealGuest(stage.demo, "az2", _SCRIPT, block_device_mapping_v2=disks)
    written = guest.report("sums")

    def move(target: str, faults: dict[str, Callable[[], None]]) -> None:
        order = {"server_id": guest.id, "target_pod_id": stage.pod_ids()[target], "confirm": True}
        started = resources.create(stage.admin.trefoil, "move", **order)
        show = partial(resources.show, stage.admin.trefoil, "move", started["id"])

        deadline = time.monotonic() + _PATIENCE
        while (shown := show())["is_busy"]:
            expect(f"the move to end: {shown}", time.monotonic() < deadline)
            if fault := faults.pop(shown["state"], None):
                say(f"  the move is {shown['state']}")
                fault()
                expect("at most one server to run", _statuses(stage).count("ACTIVE") <= 1)
            time.sleep(0.1)
        # The other states can be too short to be seen.
        expect_equal("the faults that were missed", faults.keys() & {"copying", "starting"}, set())
        say(f"  it has ended as {shown['state']}: {shown['error']}")
        eventually("the servers in the pods", partial(_statuses, stage), ["ACTIVE"])
        held = [it for pod in layout.PODS for it in owned_in(pod, {stage.demo.project.id})]
        expect_equal(f"the volumes among {held}", sum("volume" in it for it in held), 1)
        expect_equal("its data", _next_sums(guest), written)

    def outage(pod: str) -> None:
        lifecycle.stop(pod)
        lifecycle.start(pod)

    move("pod1", dict.fromkeys(_STATES, operator.crash))
    move("pod3", {"copying": partial(outage, "pod1")})
    move("pod2", {"starting": partial(outage, "pod2")})


def _furnished_server(stage: Stage) -> str:
    """Its volumes' order is neither that of their making nor that of their tags."""
    demo, nova, cinder = stage.demo, stage.demo.cloud.nova, stage.demo.cloud.cinder
    volumes = []
    for size in 1, 2, 3:
        fields = {"name": f"data{size}", "availability_zone": "az2", "metadata": {"size": "ä"}}
        made = resources.temporary(stage.cleanup, cinder, "volume", size=size, **fields)
        volumes.append(resources.await_status(cinder, "volume", made["id"], "available")["id"])
    flag = {"os-update_readonly_flag": {"readonly": True}}
    cinder("POST", f"/volumes/{volumes[0]}/action", flag)
    as_volume = {"source_type": "volume", "destination_type": "volume"}
    disks = [
        as_volume | {"uuid": volumes[at], "tag": tag, "delete_on_termination": at == 1}
        for at, tag in ((2, "logs"), (0, "tools"), (1, "data"))
    ]
    return boot(
        demo,
        "az2",
        {"group": server_group(stage.cleanup, nova, "anti-affinity")},
        networks=[{"uuid": network(stage, it)["id"], "tag": f"nic{it}"} for it in (2, 1, 3)],
        security_groups=[{"name": demo.ping_group()["name"]}],
        block_device_mapping_v2=[root_disk(layout.IMAGE_ID), *disks],
        key_name=key_pair(stage.cleanup, nova),
        description="Geschäftlich",
        metadata={"role": "web"},
        tags=["blue"],
        user_data=base64.b64encode(b"#cloud-config").decode(),
    )


def _view(stage: Stage, server: str) -> Resource:
    nova, cinder = stage.admin.nova.at("compute 2.79"), stage.demo.cloud.cinder
    shown, below = resources.show(nova, "server", server), f"/servers/{server}/os-"

    def some(items: list[Resource], *names: str) -> list[str]:
        return sorted(str([item[name] for name in names]) for item in items)

    nics = nova("GET", below + "interface")["interfaceAttachments"]
    disks = nova("GET", below + "volume_attachments")["volumeAttachments"]
    volumes = cinder("GET", "/volumes/detail")["volumes"]
    return {name: shown[name] for name in _KEPT} | {
        "order": list(shown["addresses"]),
        "nics": some(nics, "port_id", "mac_addr", "fixed_ips", "tag"),
        "disks": some(disks, "device", "volumeId", "tag", "delete_on_termination"),
        "volumes": some(volumes, "id", "name", "size", "status", "metadata", "bootable"),
    }


def _counts(cloud: Cloud) -> list[object]:
    limits = cloud.cinder("GET", "/limits")["limits"]["absolute"]
    cinder = cloud.cinder.at("volume 3.45")
    return [
        used(cloud.nova, "Instances"),
        limits["totalVolumesUsed"],
        limits["totalGigabytesUsed"],
        cinder("GET", "/volumes/summary"),
        cinder("GET", "/volumes?with_count=true")["count"],
        len(cinder("GET", "/attachments")["attachments"]),
        sorted(it["id"] for it in cloud.glance("GET", "/images")["images"]),
    ]


def _expect_early_copy(stage: Stage, source: str, target: str) -> None:
    old, new = (stage.demo.project.member(pod) for pod in (source, target))
    (server,) = resources.listed(old.nova, "server")
    actions = old.nova("GET", f"/servers/{server['id']}/os-instance-actions")["instanceActions"]
    (stop,) = (it["start_time"] for it in actions if it["action"] == "stop")
    volumes = new.cinder("GET", "/volumes/detail")["volumes"]
    early = [it["name"] for it in volumes if it["created_at"] < stop]
    expect_equal("the volumes that were copied before the stop", early, ["data1"])


def _statuses(stage: Stage) -> list[str]:
    """Of the project's servers in all pods."""
    novas = (stage.demo.project.member(pod).nova for pod in layout.PODS)
    return [it["status"] for nova in novas for it in nova("GET", "/servers/detail")["servers"]]


def _next_sums(guest: RealGuest) -> str:
    """What is on the console already may be from before the move."""
    sums = partial(re.findall, r"guest: sums: (\w+)\r?\n")
    seen = len(sums(guest.console()))
    return str(wait_for("the guest to read its disks", lambda: sums(guest.console())[seen:])[-1])
