"""What a fresh lab contains. Every function here can be run again."""

import base64
import os
from pathlib import Path

from . import layout
from .api import Cloud, Endpoint
from .layout import SHARED
from .shape import Shape

_SERVICE_USERS = ("trefoil", "glance", "placement", "neutron", "nova", "cinder")
_ACCOUNTS = {  # user: (project, roles)
    "demo": ("demo", ["member"]),
    "alt": ("alt", ["member"]),
    **{user: ("service", ["admin", "service"]) for user in _SERVICE_USERS},
}
_CATALOG = {  # name: (type, path)
    "keystone": ("identity", "/v3"),
    "glance": ("image", ""),
    "placement": ("placement", ""),
    "neutron": ("network", ""),
    "nova": ("compute", "/v2.1"),
    "cinder": ("volumev3", "/v3/%(project_id)s"),
}
_FLAVORS = [
    {"id": "1", "name": "m1.tiny", "vcpus": 1, "ram": 512, "disk": 1},
    {"id": "2", "name": "m1.small", "vcpus": 1, "ram": 2048, "disk": 20},
]


def key_repository(path: Path) -> None:
    """A Fernet key repository: a staged key and a primary one."""
    path.mkdir(mode=0o700, exist_ok=True)
    for name in "0", "1":
        (path / name).write_bytes(base64.urlsafe_b64encode(os.urandom(32)))


def ensure(keystone: Endpoint, kind: str, key: dict[str, str], **rest: str) -> str:
    """The id of the Keystone object that matches `key`, created if there is none."""
    query = "&".join(f"{field}={value}" for field, value in key.items())
    if found := keystone("GET", f"/{kind}s?{query}")[f"{kind}s"]:
        return str(found[0]["id"])
    return str(keystone("POST", f"/{kind}s", {kind: key | rest})[kind]["id"])


def grant_role(keystone: Endpoint, user: str, role: str, project_id: str) -> None:
    """Creates the user and the role if need be."""
    account = {"name": user, "domain_id": "default"}
    user_id = ensure(keystone, "user", account, password=layout.PASSWORD)
    role_id = ensure(keystone, "role", {"name": role})
    keystone("PUT", f"/projects/{project_id}/users/{user_id}/roles/{role_id}")


def accounts(scope: str) -> None:
    keystone = Cloud("admin", scope).keystone
    present = {user["name"] for user in keystone("GET", "/users")["users"]}
    granted = {
        grant["user"]["name"] + ":" + grant["role"]["name"]
        for grant in keystone("GET", "/role_assignments?include_names=true")["role_assignments"]
        if "user" in grant
    }
    for user, (project, roles) in _ACCOUNTS.items():
        if user in present and all(f"{user}:{role}" in granted for role in roles):
            continue
        project_id = ensure(keystone, "project", {"name": project, "domain_id": "default"})
        for role in roles:
            grant_role(keystone, user, role, project_id)


def catalog(shape: Shape, home: str) -> None:
    """Have `home`'s Keystone list what runs, and nothing that does not. Other endpoints stay."""
    keystone = Cloud("admin", home).keystone
    endpoints = keystone("GET", "/endpoints")["endpoints"]
    regions = {region["id"] for region in keystone("GET", "/regions")["regions"]}
    for scope in layout.SCOPES:
        if home != (scope if layout.is_foreign(scope) else SHARED):
            continue
        region = layout.own_region(scope)
        in_use = scope == SHARED or scope in shape.pods
        if in_use and region not in regions:
            keystone("POST", "/regions", {"region": {"id": region}})
        for name, (kind, path) in _CATALOG.items():
            if name not in layout.ports(scope):
                continue
            url = layout.url(name, scope) + path
            ours = {
                endpoint["interface"]: endpoint["id"]
                for endpoint in endpoints
                if (endpoint["region_id"], endpoint["url"]) == (region, url)
            }
            if not in_use or (name == "cinder" and not shape.cinder):
                for endpoint_id in ours.values():
                    keystone("DELETE", f"/endpoints/{endpoint_id}")
            elif missing := {"public", "internal", "admin"} - set(ours):
                service_id = ensure(keystone, "service", {"type": kind}, name=name)
                for interface in missing:
                    keystone(
                        "POST",
                        "/endpoints",
                        {
                            "endpoint": {
                                "service_id": service_id,
                                "region_id": region,
                                "interface": interface,
                                "url": url,
                            }
                        },
                    )


def image() -> None:
    glance = Cloud("admin").glance
    path = f"/images/{layout.IMAGE_ID}"
    tiny = glance.find(path) or glance(
        "POST",
        "/images",
        {
            "id": layout.IMAGE_ID,
            "name": "tiny",
            "visibility": "public",
            "protected": True,
            "disk_format": "raw",
            "container_format": "bare",
        },
    )
    if tiny["status"] == "queued":
        glance("PUT", f"{path}/file", bytes(1024))


def flavors(pod: str) -> None:
    nova = Cloud("admin", pod).nova
    for flavor in _FLAVORS:
        if not nova.find(f"/flavors/{flavor['id']}"):
            nova("POST", "/flavors", {"flavor": flavor})
