"""Nova's quotas as limits in Keystone, which `lab up --unified-limits` switches on in pod1."""

from urllib.parse import urlencode

from . import layout, resources
from .api import Cloud

POD = "pod1"

_DEFAULTS = {
    "servers": 10_000,
    "class:VCPU": 100_000,
    "class:MEMORY_MB": 100_000_000,
    "class:DISK_GB": 1_000_000,
    "server_metadata_items": 129,  # The top's quota, and trefoil's marker.
    "server_injected_files": 5,
    "server_injected_file_content_bytes": 10_240,
    "server_injected_file_path_bytes": 255,
    "server_key_pairs": 1000,
    "server_groups": 1000,
    "server_group_members": 1000,
}


def register() -> None:
    """Nova reads the limits with a token of system scope."""
    keystone = Cloud("admin").keystone
    (user,) = resources.listed(keystone, "user", name="nova")
    (role,) = resources.listed(keystone, "role", name="reader")
    keystone("PUT", f"/system/users/{user['id']}/roles/{role['id']}")
    (nova,) = resources.listed(keystone, "service", type="compute")
    place = {"service_id": nova["id"], "region_id": layout.region(POD)}
    registered = keystone("GET", f"/registered_limits?{urlencode(place)}")["registered_limits"]
    known = {it["resource_name"] for it in registered}
    if missing := [
        place | {"resource_name": name, "default_limit": limit}
        for name, limit in _DEFAULTS.items()
        if name not in known
    ]:
        keystone("POST", "/registered_limits", {"registered_limits": missing})
