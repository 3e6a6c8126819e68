"""Settings for OpenStack clients: OS_* variables and clouds.yaml."""

import json

from . import layout
from .layout import LAB_DIR, PASSWORD, SHARED

PROJECT_OF = {"admin": "admin", "demo": "demo", "alt": "alt", "trefoil": "service"}


def credentials(user: str, scope: str = SHARED) -> dict[str, str]:
    return {
        "auth_url": layout.keystone_url(scope),
        "username": user,
        "password": PASSWORD,
        "project_name": PROJECT_OF[user],
        "user_domain_name": "Default",
        "project_domain_name": "Default",
    }


def variables(user: str, region: str) -> dict[str, str]:
    scope = region.lower() if layout.is_foreign(region.lower()) else SHARED
    region = region if scope == SHARED else layout.own_region(scope)
    settings = credentials(user, scope) | {"identity_api_version": "3", "region_name": region}
    return {f"OS_{key.upper()}": value for key, value in settings.items()}


def print_exports(user: str, region: str) -> None:
    for name, value in variables(user, region).items():
        print(f"export {name}={value}")


def write_clouds_yaml(pods: tuple[str, ...]) -> None:
    """One cloud per user, in the first region unless told otherwise, and a foreign pod's admin."""
    regions = [layout.region(scope) for scope in (*pods, SHARED) if not layout.is_foreign(scope)]
    clouds = {
        user: {"auth": credentials(user), "identity_api_version": 3, "regions": regions}
        for user in PROJECT_OF
    }
    for pod in filter(layout.is_foreign, pods):
        clouds[pod] = {"auth": credentials("admin", pod), "region_name": layout.own_region(pod)}
    # JSON is valid YAML, and needs no library.
    (LAB_DIR / "clouds.yaml").write_text(json.dumps({"clouds": clouds}, indent=2) + "\n")
