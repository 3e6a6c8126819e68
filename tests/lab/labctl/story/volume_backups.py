"""Backups of volumes that hold data, restored in their own pod and in the next."""

import os
from functools import partial
from pathlib import Path

from .. import layout, resources
from ..api import Endpoint, Resource
from ..guests.storage import NfsVolume
from ..progress import each
from .expect import eventually, expect, expect_equal, refused
from .guest_volumes import data_type, data_volume
from .stage import Stage
from .tenant import unique

_BLOCK = 1 << 20


def volume_backups(stage: Stage) -> None:
    """What is written to a volume in each zone comes back from its backup in the next.

    A full backup overwrites its own volume, and an incremental one outlives that. One quota counts
    the backups of all pods.
    """
    cinder, volume_type = stage.demo.cloud.cinder, data_type(stage)
    onward = dict(zip(layout.PODS, [*layout.PODS[1:], layout.PODS[0]], strict=True))

    def round_trip(pod: str) -> Resource:
        volume = data_volume(stage, layout.zone(pod), volume_type, metadata={"from": pod})
        first, second = os.urandom(_BLOCK), os.urandom(_BLOCK)
        _write(stage, pod, volume, first)
        full = _back_up(stage, volume)
        _write(stage, pod, volume, first + second)
        latest = _back_up(stage, volume, incremental=True)
        shown = latest["availability_zone"], latest["is_incremental"], latest["metadata"]
        expect_equal("the second backup", shown, (layout.zone(pod), True, {}))

        cinder("POST", f"/backups/{full['id']}/restore", {"restore": {"volume_id": volume["id"]}})
        resources.await_status(cinder, "backup", full["id"], "available")
        expect(f"the first data in {pod}", _read(stage, pod, volume) == first + bytes(_BLOCK))
        resources.delete(cinder, "volume", volume["id"])

        zone = layout.zone(onward[pod])
        fields = {"name": unique("copy"), "availability_zone": zone, "volume_type": volume_type}
        copy = resources.temporary(
            stage.cleanup, cinder.at("volume 3.47"), "volume", backup_id=latest["id"], **fields
        )
        copy = resources.await_status(cinder, "volume", copy["id"], "available")
        metadata = {"from": pod, "src_backup_id": latest["id"]}
        expect_equal("the copy", (copy["availability_zone"], copy["metadata"]), (zone, metadata))
        expect(f"{pod}'s data in {zone}", _read(stage, onward[pod], copy) == first + second)
        return copy

    copies = each(round_trip, layout.PODS)
    for pod in layout.PODS:
        eventually(f"the number of volumes in {pod}", partial(_count_volumes, stage, pod), 1)

    quotas = f"/os-quota-sets/{stage.demo.project.id}"
    stage.admin.cinder("PUT", quotas, {"quota_set": {"backups": 2 * len(layout.PODS)}})
    stage.cleanup.callback(stage.admin.cinder, "DELETE", quotas)
    with refused(413, naming="backups"):
        resources.create(cinder, "backup", volume_id=copies[0]["id"])


def backup_restores(stage: Stage) -> None:
    """In Zed and in the current release, a backup of a snapshot is restored into a new volume.

    That gets the original's name and data, and counts once. An admin resets the backup.
    """
    cinder, volume_type = stage.demo.cloud.cinder, data_type(stage)

    def restore(pod: str) -> None:
        volume, data = data_volume(stage, layout.zone(pod), volume_type), os.urandom(2 * _BLOCK)
        _write(stage, pod, volume, data)
        snapshot = resources.temporary(stage.cleanup, cinder, "snapshot", volume_id=volume["id"])
        resources.await_status(cinder, "snapshot", snapshot["id"], "available")
        backup = _back_up(stage, volume, snapshot_id=snapshot["id"])
        resources.await_status(cinder, "snapshot", snapshot["id"], "available")
        resources.delete(cinder, "snapshot", snapshot["id"])
        resources.delete(cinder, "volume", volume["id"])

        # Such a restore can name no type, and the pod's default holds no data.
        operator = Endpoint(layout.url("cinder", pod), stage.admin.cinder.headers).at("volume 3.62")
        default = f"/v3/default-types/{stage.demo.project.id}"
        operator("PUT", default, {"default_type": {"volume_type": volume["volume_type"]}})
        stage.cleanup.callback(operator, "DELETE", default)
        path = f"/backups/{backup['id']}"
        made = cinder("POST", f"{path}/restore", {"restore": {}})["restore"]["volume_id"]
        stage.cleanup.callback(resources.delete, cinder, "volume", made)
        restored = resources.await_status(cinder, "volume", made, "available")
        expect_equal("the restored volume's name", restored["name"], volume["name"])
        expect(f"the data in {pod}", _read(stage, pod, restored) == data)

        resources.await_status(cinder, "backup", backup["id"], "available")
        stage.admin.cinder("POST", f"{path}/action", {"os-reset_status": {"status": "error"}})
        eventually("the backup's status", lambda: cinder("GET", path)["backup"]["status"], "error")

    each(restore, ["pod1", "pod2"])
    used = cinder("GET", "/limits")["limits"]["absolute"]
    expect_equal("the usage", (used["totalVolumesUsed"], used["totalBackupsUsed"]), (2, 2))


def _back_up(stage: Stage, volume: Resource, **fields: object) -> Resource:
    cinder = stage.demo.cloud.cinder
    made = resources.temporary(stage.cleanup, cinder, "backup", volume_id=volume["id"], **fields)
    backup = resources.await_status(cinder, "backup", made["id"], "available")
    resources.await_status(cinder, "volume", volume["id"], "available")
    return backup


def _count_volumes(stage: Stage, pod: str) -> int:
    return len(resources.listed(stage.demo.project.member(pod).cinder, "volume"))


def _disk(stage: Stage, pod: str, volume: Resource) -> Path:
    """The file that a hypervisor would open. A volume that has moved has another id in its pod."""
    (own,) = resources.listed(stage.demo.project.member(pod).cinder, "volume", name=volume["name"])
    return NfsVolume(pod).share / f"volume-{own['id']}"


def _write(stage: Stage, pod: str, volume: Resource, data: bytes) -> None:
    with _disk(stage, pod, volume).open("r+b") as disk:
        disk.write(data)


def _read(stage: Stage, pod: str, volume: Resource) -> bytes:
    with _disk(stage, pod, volume).open("rb") as disk:
        return disk.read(2 * _BLOCK)
