"""Making, finding and removing OpenStack resources, named by their singular JSON key."""

from contextlib import ExitStack
from urllib.parse import urlencode

from . import layout
from .api import Endpoint, Resource
from .error import LabError
from .progress import wait_for

_PATIENCE = 180


def _plural(kind: str) -> str:
    return kind.removesuffix("y") + "ies" if kind.endswith("policy") else kind + "s"


def _path(kind: str) -> str:
    """Neutron's paths have hyphens where its keys have underscores; the Admin API's do not."""
    if kind == "policy":
        return "/qos/policies"
    return "/" + (_plural(kind) if kind == "l2_gateway" else _plural(kind).replace("_", "-"))


def listed(endpoint: Endpoint, kind: str, **filters: str) -> list[Resource]:
    query = f"?{urlencode(filters)}" if filters else ""
    return list(endpoint("GET", _path(kind) + query)[_plural(kind)])


def everybodys(endpoint: Endpoint, kind: str) -> list[Resource]:
    """All projects' servers, volumes or snapshots, in detail."""
    return list(endpoint("GET", f"{_path(kind)}/detail?all_tenants=1")[_plural(kind)])


def show(endpoint: Endpoint, kind: str, id_: str) -> Resource:
    return dict(endpoint("GET", f"{_path(kind)}/{id_}")[kind])


def create(endpoint: Endpoint, kind: str, /, **fields: object) -> Resource:
    return dict(endpoint("POST", _path(kind), {kind: fields})[kind])


def temporary(cleanup: ExitStack, endpoint: Endpoint, kind: str, /, **fields: object) -> Resource:
    """Create something that is deleted when `cleanup` closes."""
    created = create(endpoint, kind, **fields)
    cleanup.callback(delete, endpoint, kind, created["id"])
    return created


def update(endpoint: Endpoint, kind: str, id_: str, /, **fields: object) -> None:
    endpoint("PUT", f"{_path(kind)}/{id_}", {kind: fields})


def delete(endpoint: Endpoint, kind: str, id_: str) -> None:
    """Returns once it is gone, which it may be already."""
    path = f"{_path(kind)}/{id_}"
    endpoint.discard(path)
    wait_for(f"{path} to go", lambda: not endpoint.find(path), _PATIENCE, interval=1)


def await_status(
    endpoint: Endpoint, kind: str, id_: str, wanted: str, interval: float = 1
) -> Resource:
    def reached() -> Resource | None:
        found = show(endpoint, kind, id_)
        if found["status"].lower().startswith("error"):
            raise LabError(f"{kind} {id_} failed: {found.get('fault', found['status'])}")
        return found if found["status"] == wanted else None

    return wait_for(f"{kind} {id_} to be {wanted}", reached, _PATIENCE, interval)


def detach_volume(nova: Endpoint, cinder: Endpoint, server_id: str, volume_id: str) -> None:
    """Cinder frees the volume before Nova does, and Nova refuses to attach it until both have."""
    attachments = f"/servers/{server_id}/os-volume_attachments"
    nova("DELETE", f"{attachments}/{volume_id}")
    await_status(cinder, "volume", volume_id, "available")

    def is_forgotten() -> bool:
        attached = nova("GET", attachments)["volumeAttachments"]
        return all(it["volumeId"] != volume_id for it in attached)

    wait_for(f"Nova to let go of volume {volume_id}", is_forgotten, _PATIENCE, 1)


def public_image(cleanup: ExitStack, glance: Endpoint, qcow2: bytes | None = None) -> str:
    """Without `qcow2` it is blank."""
    kind = {
        "disk_format": "qcow2" if qcow2 else "raw",
        "container_format": "bare",
        "visibility": "public",
    }
    image_id: str = glance("POST", "/images", {"name": "lab-other", **kind})["id"]
    cleanup.callback(glance.discard, f"/images/{image_id}")
    glance("PUT", f"/images/{image_id}/file", qcow2 or bytes(1 << 20))
    return image_id


def tiny_server(name: str, **fields: object) -> Resource:
    """The `server` of a request to boot."""
    return {"name": name, "flavorRef": "1", "imageRef": layout.IMAGE_ID, **fields}
