"""What the lab is meant to be running."""

import json
from dataclasses import dataclass
from typing import Self

from .error import LabError
from .layout import LAB_DIR, PODS
from .release import CURRENT, ZED, Release

ROUTERS = "legacy", "ha", "distributed"
FIREWALLS = "openvswitch", "hybrid"

_FILE = LAB_DIR / "shape.json"


@dataclass(frozen=True)
class Shape:
    size: int = 0
    cinder: bool = False
    all_current: bool = False
    guests: bool = False
    unified_limits: bool = False  # In pod1.
    # Of the pod with ML2/OVS.
    routers: str = "legacy"
    dhcp_agents: int = 1
    firewall: str = "openvswitch"

    @property
    def pods(self) -> tuple[str, ...]:
        return PODS[: self.size]

    def release(self, scope: str) -> Release:
        return ZED if scope == "pod2" and not self.all_current else CURRENT

    @classmethod
    def current(cls) -> Self:
        return cls(**json.loads(_FILE.read_text())) if _FILE.exists() else cls()

    @classmethod
    def required(cls) -> Self:
        if not (shape := cls.current()).size:
            raise LabError("the lab is down; run `lab up`")
        return shape

    def save(self) -> None:
        # Scenarios that are running read it.
        partial = _FILE.with_suffix(".partial")
        partial.write_text(json.dumps(vars(self)) + "\n")
        partial.replace(_FILE)

    @staticmethod
    def forget() -> None:
        _FILE.unlink(missing_ok=True)
