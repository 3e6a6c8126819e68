"""What `lab federate` was asked for, kept so that the services can be started again."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

from .. import clients, layout
from ..error import LabError

HOME = layout.home(layout.SHARED, "trefoil")
BINARIES = HOME / "bin"
SQLITE = HOME / "trefoil.db"
_FILE = HOME / "plan.json"

_FIXED = "api.listen", "api.public_url", "api.region", "database.url"

Settings = dict[str, Any]  # By `section.key`.


@dataclass(frozen=True)
class Plan:
    pods: list[str] = field(default_factory=list)
    database: str | None = None
    front: bool = False
    asymmetric_routing: bool = False
    overrides: Settings = field(default_factory=dict)

    @classmethod
    def current(cls) -> Self | None:
        return cls(**json.loads(_FILE.read_text())) if _FILE.exists() else None

    def save(self) -> None:
        _FILE.write_text(json.dumps(vars(self)) + "\n")

    def port(self) -> str:
        """The name of the port on which trefoil itself listens."""
        return "trefoil_behind_front" if self.front else "trefoil"

    def is_asymmetric(self, pod: str) -> bool:
        """Whether the pod's gateways are to exempt their ports from OVN's connection tracking."""
        return self.asymmetric_routing and pod != layout.OVS_POD

    def write_config(self, path: Path) -> None:
        settings = {k: v for k, v in (self._defaults() | self.overrides).items() if v is not None}
        # JSON's strings, numbers, booleans and lists are also TOML's.
        lines = [f"{name} = {json.dumps(value)}\n" for name, value in sorted(settings.items())]
        path.write_text("".join(lines))

    def _defaults(self) -> Settings:
        return {
            "api.listen": layout.url(self.port()).removeprefix("http://"),
            "api.public_url": layout.url("trefoil"),
            "api.region": layout.region(layout.SHARED),
            "database.url": self.database or f"sqlite://{SQLITE}",
            "jobs.orphan_grace_seconds": 0,
            "network.copy_grace_seconds": 5,
            "network.default_external_pod": layout.region(layout.PODS[0]),
            "network.dns_domain": "lab.example.",
            "network.vlan_ranges": ["physnet1:100:899"],
            "network.vni_ranges": ["100000:199999"],
            "pods.credential_key": f"{layout.PASSWORD}-" * 3,
            **{f"keystone.{key}": value for key, value in clients.credentials("trefoil").items()},
        }


def amended(overrides: Settings, assignments: Sequence[str]) -> Settings:
    """Each is `section.key=value`. A value that is not JSON is a string; an empty one unsets."""
    result = dict(overrides)
    for assignment in assignments:
        name, equals, text = assignment.partition("=")
        section, _, key = name.partition(".")
        if not (section and key and equals):
            raise LabError(f"--set {assignment}: expected SECTION.KEY=VALUE")
        if name in _FIXED:
            raise LabError(f"--set {assignment}: the lab depends on {name}")
        if text:
            result[name] = _value(text)
        else:
            result.pop(name, None)
    return result


def _value(text: str) -> Any:
    try:
        return json.loads(text)
    except ValueError:
        return text
