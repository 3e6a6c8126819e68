"""Cutting a pod off: from the other pods' packets, or its agent from trefoil."""

from . import dataplane
from .error import LabError
from .federation.services import Relay
from .progress import say

PATHS = "wan", "management"


def cut(pod: str, path: str) -> None:
    if path == "wan":
        dataplane.script("cut", pod)
    else:
        _relay(pod).cut()
    say(f"the {path} path of {pod} is cut")


def heal(pod: str, path: str) -> None:
    if path == "wan":
        dataplane.script("heal", pod)
    else:
        _relay(pod).heal()
    say(f"the {path} path of {pod} is healed")


def _relay(pod: str) -> Relay:
    if not (relay := Relay(pod)).running():
        raise LabError(f"{relay.label} is not running; see `lab status`")
    return relay
