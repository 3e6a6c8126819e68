"""How much of the lab is meant to be running."""

import json
from dataclasses import dataclass
from typing import Self

from .error import LabError
from .layout import LAB_DIR, PODS

_FILE = LAB_DIR / "shape.json"


@dataclass(frozen=True)
class Shape:
    size: int = 0
    cinder: bool = False

    @property
    def pods(self) -> tuple[str, ...]:
        return PODS[: self.size]

    @classmethod
    def current(cls) -> Self:
        return cls(**json.loads(_FILE.read_text())) if _FILE.exists() else cls()

    @classmethod
    def required(cls) -> Self:
        if not (shape := cls.current()).size:
            raise LabError("the lab is down; run `lab up`")
        return shape

    def save(self) -> None:
        _FILE.write_text(json.dumps(vars(self)) + "\n")

    @staticmethod
    def forget() -> None:
        _FILE.unlink(missing_ok=True)
