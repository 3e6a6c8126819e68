"""Volumes, their servers and their types, across pods."""

from functools import partial

from .. import layout, resources
from ..api import Cloud, Resource
from .expect import eventually, expect_equal, refused
from .stage import Stage
from .tenant import Tenant, unique


def _made(stage: Stage, kind: str, /, **fields: object) -> Resource:
    """A volume or snapshot of `demo`, once it is available."""
    cinder = stage.demo.cloud.cinder
    made = resources.temporary(stage.cleanup, cinder, kind, name=unique(kind), **fields)
    return resources.await_status(cinder, kind, made["id"], "available")


def _boot_from(demo: Tenant, device: Resource, **fields: object) -> str:
    device = device | {"destination_type": "volume", "boot_index": 0}
    server = resources.tiny_server(unique("vm"), networks="none", imageRef="", **fields)
    made = resources.create(demo.cloud.nova, "server", block_device_mapping_v2=[device], **server)
    demo.adopt(made["id"])
    return str(resources.await_status(demo.cloud.nova, "server", made["id"], "ACTIVE")["id"])


def _ids_in(demo: Tenant, pod: str) -> set[str]:
    return {found["id"] for found in resources.listed(demo.project.member(pod).cinder, "volume")}


def volumes_follow(stage: Stage) -> None:
    """A clone, a restore and a boot go to their source volume's pod.

    Cinder's own attachment across pods is a 400.
    """
    demo, cinder = stage.demo, stage.demo.cloud.cinder
    root = _made(stage, "volume", size=1, availability_zone="az3", imageRef=layout.IMAGE_ID)
    clone = _made(stage, "volume", source_volid=root["id"])
    restored = _made(
        stage, "volume", snapshot_id=_made(stage, "snapshot", volume_id=root["id"])["id"]
    )
    far = _made(stage, "volume", size=1, availability_zone="az2")
    expect_equal("pod3's volumes", _ids_in(demo, "pod3"), {root["id"], clone["id"], restored["id"]})
    expect_equal("the clone", (clone["availability_zone"], clone["metadata"]), ("az3", {}))

    server_id = _boot_from(demo, {"source_type": "volume", "uuid": root["id"]})
    resources.show(demo.project.member("pod3").nova, "server", server_id)
    attach = partial(demo.cloud.nova, "POST", f"/servers/{server_id}/os-volume_attachments")
    with refused(400, naming="another pod"):
        resources.create(cinder, "attachment", volume_uuid=far["id"], instance_uuid=server_id)
    attach({"volumeAttachment": {"volumeId": clone["id"]}})
    resources.await_status(cinder, "volume", clone["id"], "in-use")

    reserved = resources.create(cinder, "attachment", volume_uuid=far["id"])
    listed = {found["volume_id"] for found in resources.listed(cinder, "attachment")}
    cinder("DELETE", f"/attachments/{reserved['id']}")
    expect_equal("the attached volumes", listed, {root["id"], clone["id"], far["id"]})
    demo.delete_server(server_id)
    for volume in root, clone, far:
        resources.await_status(cinder, "volume", volume["id"], "available")


def volume_types(stage: Stage) -> None:
    """A private volume type reaches every pod, and volume quotas hold at the top.

    A pod's volume quota is raised, and the top's counts the volumes that Nova makes.
    """
    demo, cinder, admin = stage.demo, stage.demo.cloud.cinder, stage.admin.cinder
    name, quotas = unique("type"), f"/os-quota-sets/{demo.project.id}"
    private = {"name": name, "os-volume-type-access:is_public": False}
    type_id = admin("POST", "/types", {"volume_type": private})["volume_type"]["id"]
    stage.cleanup.callback(eventually, "the pods that have the type", partial(_holders, name), [])
    stage.cleanup.callback(admin.discard, f"/types/{type_id}")
    admin("POST", f"/types/{type_id}/extra_specs", {"extra_specs": {"multiattach": "<is> True"}})
    admin("POST", f"/types/{type_id}/action", {"addProjectAccess": {"project": demo.project.id}})
    eventually("the pods that have the type", partial(_holders, name), list(layout.PODS))

    # The top's limit counts what Nova makes. Its boot raises the pod's default for gigabytes.
    in_pod3 = Cloud("admin", "pod3").cinder
    admin("PUT", quotas, {"quota_set": {"volumes": 2, "gigabytes": -1}})
    own_quotas = f"/os-quota-sets/{demo.project.id_in('pod3')}"
    stage.cleanup.callback(admin.discard, quotas)
    stage.cleanup.callback(in_pod3.discard, own_quotas)
    volume = _made(stage, "volume", size=1, availability_zone="az2", volume_type=type_id)
    expect_equal("the volume", (volume["volume_type"], volume["multiattach"]), (name, True))
    image = {"source_type": "image", "uuid": layout.IMAGE_ID, "volume_size": 1}
    root = image | {"volume_type": type_id, "delete_on_termination": True}
    server_id = _boot_from(demo, root, availability_zone="az3")
    expect_equal("pod3's limit", in_pod3("GET", own_quotas)["quota_set"]["gigabytes"], -1)
    listed = cinder("GET", "/volumes/detail?sort=availability_zone:asc")["volumes"]
    found = [(item["availability_zone"], item["volume_type"]) for item in listed]
    expect_equal("the volumes", found, [("az2", name), ("az3", name)])
    with refused(413, naming="volumes"):
        _made(stage, "volume", size=1, availability_zone="az1")
    with refused(403, naming="volumes"):
        _boot_from(demo, root, availability_zone="az1")

    demo.delete_server(server_id)
    eventually("pod3's volumes", partial(_ids_in, demo, "pod3"), set())
    plain = _made(stage, "volume", size=1, availability_zone="az2")
    cinder("POST", f"/volumes/{plain['id']}/action", {"os-retype": {"new_type": name}})
    retyped = resources.await_status(cinder, "volume", plain["id"], "available")
    expect_equal("the new type", retyped["volume_type"], name)


def _holders(name: str) -> list[str]:
    def names(pod: str) -> list[str]:
        types = Cloud("admin", pod).cinder("GET", "/types?is_public=none")["volume_types"]
        return [found["name"] for found in types]

    return [pod for pod in layout.PODS if name in names(pod)]
