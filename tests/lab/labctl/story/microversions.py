"""What Nova and Cinder have gained since Zed, through the top."""

from .. import resources
from ..api import Endpoint, Resource
from ..federation import setup
from ..shape import Shape
from .expect import eventually, expect, expect_equal, refused
from .pod_choice import try_to_remove
from .servers import boot, server_group
from .stage import Stage
from .tenant import unique

_PINNED = "pinned_availability_zone"


def newest_microversions(stage: Stage) -> None:
    """Without the Zed pod, the top offers microversions 2.104 and 3.71.

    It answers as 2026.2 does at each step above 2.93.
    """
    demo = stage.demo
    if not Shape.current().all_current:
        expect_equal("the newest that Zed has too", _newest(demo.cloud.nova), "2.93")
        stage.cleanup.callback(setup.register)
        eventually("the refusal to remove pod2", lambda: try_to_remove(stage, "pod2"), None)
    eventually("Nova's newest", lambda: _newest(demo.cloud.nova), "2.104")
    top, pod = (it.nova.at("compute 2.104") for it in (demo.cloud, demo.project.member("pod1")))

    group_id = server_group(stage.cleanup, top, "affinity")
    new = resources.tiny_server(
        unique("vm"), networks="none", availability_zone="az1", hostname="vm.example.org"
    )
    body = {"server": new, "os:scheduler_hints": {"group": group_id}}
    server_id = top("POST", "/servers", body)["server"]["id"]
    demo.adopt(server_id)
    server = resources.await_status(top, "server", server_id, "ACTIVE")
    own = resources.show(pod, "server", server_id)
    expect_equal("the server's fields", sorted(server), sorted(own))
    expect_equal("the hostname", server["OS-EXT-SRV-ATTR:hostname"], "vm.example.org")
    expect_equal(
        "the image's properties", server["image"]["properties"], own["image"]["properties"]
    )
    expect_equal("the hints", server["scheduler_hints"], {"group": [group_id]})
    expect_equal("the shares", top("GET", f"/servers/{server_id}/shares"), {"shares": []})

    _pin(top, server)
    _flavors(top, pod)
    for path in f"/servers/{server_id}", f"/servers/{server_id}/ips", "/os-availability-zone":
        for nova in top, pod:
            with refused(400, naming="unknown"):
                nova("GET", f"{path}?unknown=1")
    _attach(stage, top, boot(demo, "az3"))


def _newest(nova: Endpoint) -> str:
    return str(nova("GET", "/")["version"]["version"])


def _pin(nova: Endpoint, server: Resource) -> None:
    def pin(zone: str | None) -> object:
        return nova("PUT", f"/servers/{server['id']}", {"server": {_PINNED: zone}})["server"][
            _PINNED
        ]

    expect_equal("the pinned zone", [server[_PINNED], pin(None), pin("az1")], ["az1", None, "az1"])
    with refused(409, naming="az3"):
        pin("az3")


def _flavors(top: Endpoint, pod: Endpoint) -> None:
    def found(nova: Endpoint) -> list[Resource]:
        flavors = nova("GET", "/flavors/detail?name=%5EM1.t")["flavors"]
        return [flavor | {"links": None} for flavor in flavors]

    expect("the pod to find a flavor by its name", found(pod))
    expect_equal("the flavors", found(top), found(pod))


def _attach(stage: Stage, nova: Endpoint, server_id: str) -> None:
    cinder = stage.demo.cloud.cinder.at("volume 3.71")
    fields = {"size": 1, "availability_zone": "az3"}
    volume_id = resources.temporary(stage.cleanup, cinder, "volume", **fields)["id"]
    resources.await_status(cinder, "volume", volume_id, "available")
    attachments = f"/servers/{server_id}/os-volume_attachments"
    answer = nova("POST", attachments, {"volumeAttachment": {"volumeId": volume_id}})
    expect_equal("the answer to an attachment", answer, "")
    resources.await_status(cinder, "volume", volume_id, "in-use")
    resources.detach_volume(nova, cinder, server_id, volume_id)
