"""Settings for OpenStack clients: OS_* variables and clouds.yaml."""

import json

from .layout import KEYSTONE_URL, LAB_DIR, PASSWORD

PROJECT_OF = {"admin": "admin", "demo": "demo", "alt": "alt", "trefoil": "service"}


def credentials(user: str) -> dict[str, str]:
    return {
        "auth_url": KEYSTONE_URL,
        "username": user,
        "password": PASSWORD,
        "project_name": PROJECT_OF[user],
        "user_domain_name": "Default",
        "project_domain_name": "Default",
    }


def variables(user: str, region: str) -> dict[str, str]:
    settings = credentials(user) | {"identity_api_version": "3", "region_name": region}
    return {f"OS_{key.upper()}": value for key, value in settings.items()}


def print_exports(user: str, region: str) -> None:
    for name, value in variables(user, region).items():
        print(f"export {name}={value}")


def write_clouds_yaml(regions: list[str]) -> None:
    """One cloud per user, in the first region unless told otherwise."""
    clouds = {
        user: {"auth": credentials(user), "identity_api_version": 3, "regions": regions}
        for user in PROJECT_OF
    }
    # JSON is valid YAML, and needs no library.
    (LAB_DIR / "clouds.yaml").write_text(json.dumps({"clouds": clouds}, indent=2) + "\n")
