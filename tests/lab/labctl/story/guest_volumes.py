"""Data on a volume, handed from one real guest to the next, within a pod and between pods."""

from .. import resources
from ..api import Resource
from ..guests.storage import BACK_END
from ..progress import each, wait_for
from .expect import eventually, expect_equal
from .real_guest import RealGuest, image_id
from .stage import Stage
from .tenant import unique

# Reads the list of names at the start of the volume, and adds its own.
_SCRIPT = """
report ready yes
until [ -b /dev/vdb ]; do sleep 1; done
found=$(head -c 512 /dev/vdb | tr -d '\\0')
printf '%s%s;' "$found" {name} | dd of=/dev/vdb conv=fsync
report found "$found"
"""


def volume_data(stage: Stage) -> None:
    """What one guest writes to a volume, guests in all three pods read.

    One in the same pod reads the volume, and those in the other two get it through an image. Two of
    the guests run from volumes.
    """
    volume_type = data_type(stage)
    zones = "az1", "az1", "az2", "az3"
    names = [unique(zone) for zone in zones]

    def boot(index: int) -> RealGuest:
        """Every second guest runs from a volume."""
        fields = from_volume(volume_type) if index % 2 else {}
        return RealGuest(stage.demo, zones[index], _SCRIPT.format(name=names[index]), **fields)

    guests = each(boot, range(len(zones)), limit=2)
    volume, written = data_volume(stage, zones[0], volume_type), ""
    for guest, name in zip(guests, names, strict=True):
        if volume["availability_zone"] != guest.zone:
            volume = data_volume(stage, guest.zone, volume_type, imageRef=upload(stage, volume))
        expect_equal(f"what {name} finds on the volume", _lend(stage, volume, guest), written)
        written += f"{name};"

    stage.demo.delete_servers()
    # The type cannot go before them.
    eventually("the volumes that guests ran from", lambda: _root_volumes(stage), [])


def data_type(stage: Stage) -> str:
    """The id of a new volume type whose volumes hold data."""
    cinder, name = stage.admin.cinder, unique("data")
    fields = {"name": name, "extra_specs": {"volume_backend_name": BACK_END}}
    type_id: str = cinder("POST", "/types", {"volume_type": fields})["volume_type"]["id"]
    stage.cleanup.callback(cinder.discard, f"/types/{type_id}")
    return type_id


def from_volume(volume_type: str) -> Resource:
    root = {
        "source_type": "image",
        "uuid": image_id(),
        "destination_type": "volume",
        "volume_type": volume_type,
        "volume_size": 1,
        "boot_index": 0,
        "delete_on_termination": True,
    }
    return {"imageRef": "", "block_device_mapping_v2": [root]}


def _root_volumes(stage: Stage) -> list[str]:
    volumes = resources.listed(stage.demo.cloud.cinder, "volume")
    return [volume["id"] for volume in volumes if not volume["name"]]


def data_volume(stage: Stage, zone: str, volume_type: str, **fields: object) -> Resource:
    cinder = stage.demo.cloud.cinder
    fields |= {"name": unique("data"), "availability_zone": zone, "volume_type": volume_type}
    made = resources.temporary(stage.cleanup, cinder, "volume", size=1, **fields)
    return resources.await_status(cinder, "volume", made["id"], "available")


def _lend(stage: Stage, volume: Resource, guest: RealGuest) -> str:
    """Attaches it to a running guest until that has used it; returns what the guest found."""
    cloud, attachments = stage.demo.cloud, f"/servers/{guest.id}/os-volume_attachments"
    guest.report("ready")
    cloud.nova("POST", attachments, {"volumeAttachment": {"volumeId": volume["id"]}})
    resources.await_status(cloud.cinder, "volume", volume["id"], "in-use")
    found = guest.report("found")
    resources.detach_volume(cloud.nova, cloud.cinder, guest.id, volume["id"])
    return found


def upload(stage: Stage, volume: Resource) -> str:
    """Returns the id of a new image with the volume's data."""
    cloud, action = stage.demo.cloud, "os-volume_upload_image"
    request = {action: {"image_name": unique("data"), "disk_format": "qcow2"}}
    image: str = cloud.cinder("POST", f"/volumes/{volume['id']}/action", request)[action][
        "image_id"
    ]
    stage.cleanup.callback(cloud.glance.discard, f"/images/{image}")
    resources.await_status(cloud.cinder, "volume", volume["id"], "available")
    # A foreign pod's is copied to the top afterwards.
    wait_for("the image", lambda: cloud.glance("GET", f"/images/{image}")["status"] == "active")
    return image
