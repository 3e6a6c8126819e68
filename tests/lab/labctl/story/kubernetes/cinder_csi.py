"""The requests of the Cinder CSI driver: upstream's `pkg/csi/cinder`, but for backups."""

from contextlib import ExitStack
from urllib.parse import parse_qs, urlsplit

from ... import resources
from ...api import Cloud, Resource
from ...progress import wait_for
from ..expect import expect, expect_equal
from .gophercloud import all_pages, page, unversioned, with_query

_DESCRIPTION = "Created by OpenStack Cinder CSI driver"
_CLUSTER = {"cinder.csi.openstack.org/cluster": "kubernetes"}
# The driver gives up sooner, and Kubernetes then calls it again.
_PATIENCE = 180


class CinderCsi:
    """What it creates is deleted when `cleanup` closes."""

    def __init__(self, cleanup: ExitStack, cloud: Cloud) -> None:
        self._cleanup = cleanup
        self._nova, self._cinder = unversioned(cloud.nova), unversioned(cloud.cinder)

    def create_volume(self, name: str, zone: str, size: int = 1, **fields: object) -> Resource:
        """Returns the answer from which the driver takes the volume's topology."""
        expect_equal(f"the volumes named {name}", self.volumes_named(name), [])
        metadata = _CLUSTER | {
            "csi.storage.k8s.io/pv/name": name,
            "csi.storage.k8s.io/pvc/name": "data",
            "csi.storage.k8s.io/pvc/namespace": "default",
        }
        fields |= {"name": name, "size": size, "availability_zone": zone, "metadata": metadata}
        created = resources.temporary(
            self._cleanup, self._cinder, "volume", description=_DESCRIPTION, **fields
        )
        # A repeated call must find it at once, or it would make a second.
        expect_equal(f"the volumes named {name}", self.volumes_named(name), [created["id"]])
        ready = resources.await_status(self._cinder, "volume", created["id"], "available")
        expect_equal("the volume's metadata", ready["metadata"], metadata)
        return created

    def volumes_named(self, name: str) -> list[str]:
        found = all_pages(self._cinder.at("volume 3.34"), "/volumes/detail", name=name)
        return [volume["id"] for volume in found]

    def volume(self, volume_id: str) -> Resource:
        return resources.show(self._cinder, "volume", volume_id)

    def delete_volume(self, volume_id: str) -> None:
        expect_equal("the attachments", self.volume(volume_id)["attachments"], [])
        resources.delete(self._cinder, "volume", volume_id)

    def publish(self, volume_id: str, node_id: str) -> str:
        """Returns the device's path."""
        resources.show(self._nova, "server", node_id)
        multiattach = self.volume(volume_id)["multiattach"]
        nova = self._nova.at("compute 2.60") if multiattach else self._nova
        body = {"volumeAttachment": {"volumeId": volume_id}}
        nova("POST", f"/servers/{node_id}/os-volume_attachments", body)
        what = f"volume {volume_id} to be attached"
        wait_for(what, lambda: node_id in self._devices(volume_id), _PATIENCE, interval=1)
        resources.await_status(self._cinder, "volume", volume_id, "in-use")
        return self._devices(volume_id)[node_id]

    def unpublish(self, volume_id: str, node_id: str) -> None:
        expect(f"{node_id} to have the volume", node_id in self._devices(volume_id))
        attachment = f"/servers/{node_id}/os-volume_attachments/{volume_id}"
        self._nova("DELETE", attachment)
        what = f"volume {volume_id} to be detached"
        wait_for(what, lambda: node_id not in self._devices(volume_id), _PATIENCE, interval=1)
        # Not the driver's call: Kubernetes would repeat an attachment that comes too early.
        wait_for(f"{attachment} to go", lambda: not self._nova.find(attachment), _PATIENCE, 1)

    def expand(self, volume_id: str, size: int) -> None:
        status = self.volume(volume_id)["status"]
        cinder = self._cinder.at("volume 3.42") if status == "in-use" else self._cinder
        cinder("POST", f"/volumes/{volume_id}/action", {"os-extend": {"new_size": size}})
        extended = resources.await_status(self._cinder, "volume", volume_id, status)
        expect_equal("the volume's size", extended["size"], size)

    def create_snapshot(self, name: str, volume_id: str, **fields: object) -> str:
        expect_equal(f"the snapshots named {name}", self.snapshots(name=name), [])
        fields |= {"name": name, "volume_id": volume_id, "metadata": _CLUSTER}
        snapshot_id: str = resources.temporary(
            self._cleanup, self._cinder, "snapshot", description=_DESCRIPTION, **fields
        )["id"]
        expect_equal(f"the snapshots named {name}", self.snapshots(name=name), [snapshot_id])
        resources.await_status(self._cinder, "snapshot", snapshot_id, "available")
        return snapshot_id

    def snapshots(self, **filters: str) -> list[str]:
        return [snapshot["id"] for snapshot in all_pages(self._cinder, "/snapshots", **filters)]

    def delete_snapshot(self, snapshot_id: str) -> None:
        # Kubernetes' snapshot may be a backup, so the driver first looks for one with that id.
        expect_equal("the backup", self._cinder.find(f"/backups/{snapshot_id}"), None)
        resources.delete(self._cinder, "snapshot", snapshot_id)

    def in_pages(self, path: str, limit: int, **filters: str) -> list[Resource]:
        """Kubernetes asks for each page anew, with the marker from the last one's link."""
        kind, marker, found = path.split("/")[1], "", []
        while True:
            query = with_query(path, limit=str(limit), marker=marker, **filters)
            items, following = page(self._cinder, query, kind)
            expect(f"at most {limit} {kind} on a page", len(items) <= limit)
            found += items
            if not following:
                return found
            (marker,) = parse_qs(urlsplit(following).query)["marker"]

    def _devices(self, volume_id: str) -> dict[str, str]:
        """By server."""
        return {it["server_id"]: it["device"] for it in self.volume(volume_id)["attachments"]}
