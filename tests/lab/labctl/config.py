"""Fills in the files under templates/."""

from collections.abc import Mapping
from pathlib import Path
from string import Template

from . import layout
from .layout import PASSWORD, SHARED

# Without its own type, a service refuses every token that has access rules.
_SERVICE_TYPES = {
    "cinder": "volumev3",
    "glance": "image",
    "heat": "orchestration",
    "nova": "compute",
    "octavia": "load-balancer",
    "placement": "placement",
}


def _fill(template: str, values: Mapping[str, object]) -> str:
    return Template((layout.SOURCE / "templates" / template).read_text()).substitute(values)


def database_url() -> str:
    return f"mysql+pymysql://lab:{PASSWORD}@127.0.0.1:{layout.ports()['mariadb']}"


def database_prefix(scope: str) -> str:
    """For Keystone's and Glance's."""
    return f"{scope}_" if layout.is_foreign(scope) else ""


def _transport_url(pod: str) -> str:
    return f"rabbit://lab:{PASSWORD}@127.0.0.1:{layout.ports()['rabbitmq']}/{pod}"


def render(template: str, scope: str, home: Path, **overrides: object) -> str:
    """The text of `template` for the service that lives in `home`."""
    values: dict[str, object] = {f"{name}_port": port for name, port in layout.ports(scope).items()}
    values.update(
        lab_dir=layout.LAB_DIR,
        dist=layout.DIST,
        dir=home,
        password=PASSWORD,
        region=layout.own_region(scope),
        user=template.partition(".")[0],
        service_type=_SERVICE_TYPES.get(template.partition(".")[0], "network"),
        db=database_url(),
        own=database_prefix(scope),
        keystone_url=layout.keystone_url(scope),
        glance_url=layout.url("glance", scope),
    )
    if scope != SHARED:
        values.update(
            pod=scope,
            vlan_ranges=",".join(layout.vlan_ranges(scope)),
            host=f"{scope}-controller",
            transport_url=_transport_url(scope),
            tenant_network_type=layout.TENANT_NETWORK_TYPE[scope],
        )
    values.update(overrides)
    for part in "credentials", "authtoken", "messaging", "logging":
        values[part] = _fill(f"{part}.part", values).rstrip()
    return _fill(template, values)
