"""What `lab federate` was asked for, kept so that the services can be started again."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from .. import clients, layout
from ..error import LabError

HOME = layout.home(layout.SHARED, "trefoil")
BINARIES = HOME / "bin"
_FILE = HOME / "plan.json"

Sections = dict[str, dict[str, Any]]


@dataclass(frozen=True)
class Plan:
    pods: list[str]
    database: str | None
    overrides: Sections

    @classmethod
    def current(cls) -> Self | None:
        return cls(**json.loads(_FILE.read_text())) if _FILE.exists() else None

    def save(self) -> None:
        _FILE.write_text(json.dumps(vars(self)) + "\n")

    def write_config(self, path: Path) -> None:
        sections = self._defaults()
        for section, values in self.overrides.items():
            sections.setdefault(section, {}).update(values)
        lines = []
        for section, values in sections.items():
            # JSON's strings, numbers, booleans and lists are also TOML's.
            pairs = [f"{key} = {json.dumps(value)}" for key, value in values.items()]
            lines += [f"[{section}]", *pairs, ""]
        path.write_text("\n".join(lines))

    def _defaults(self) -> Sections:
        return {
            "api": {
                "listen": layout.url("trefoil").removeprefix("http://"),
                "region": layout.region(layout.SHARED),
            },
            "database": {"url": self.database or f"sqlite://{HOME}/trefoil.db"},
            "keystone": clients.credentials("trefoil"),
            "network": {
                "vlan_ranges": ["physnet1:100:899"],
                "vni_ranges": ["100000:199999"],
                "default_external_pod": layout.region(layout.PODS[0]),
                "copy_grace_seconds": 5,
            },
            "jobs": {"resync_seconds": 15},
        }


def parse_overrides(assignments: list[str]) -> Sections:
    """Each is `section.key=value`. A value that is not JSON is a string."""
    sections: Sections = {}
    for assignment in assignments:
        name, equals, text = assignment.partition("=")
        section, _, key = name.partition(".")
        if not (section and key and equals):
            raise LabError(f"--set {assignment}: expected SECTION.KEY=VALUE")
        if name in ("api.listen", "api.region"):
            raise LabError(f"--set {assignment}: the lab depends on {name}")
        try:
            value = json.loads(text)
        except ValueError:
            value = text
        sections.setdefault(section, {})[key] = value
    return sections
