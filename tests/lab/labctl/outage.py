"""Cutting off a pod or one of its hosts, and crashing a host."""

import contextlib
from collections.abc import Iterator

from . import dataplane, layout, lifecycle, ovs_host
from .error import LabError
from .federation.services import HOST_NUMBERS, Agent, Relay
from .progress import say

# Between pods; between a pod's own hosts; from trefoil to the agents.
PATHS = "wan", "fabric", "management"


def cut(pod: str, path: str, host: int | None = None) -> None:
    _set_path("cut", pod, path, host)
    say(f"the {path} path of {_name(pod, host)} is cut")


def heal(pod: str, path: str, host: int | None = None) -> None:
    _set_path("heal", pod, path, host)
    say(f"the {path} path of {_name(pod, host)} is healed")


@contextlib.contextmanager
def cut_off(pod: str, host: int | None, *paths: str) -> Iterator[None]:
    with contextlib.ExitStack() as healing:
        for path in paths:
            cut(pod, path, host)
            healing.callback(heal, pod, path, host)
        yield


def crash(pod: str, host: int) -> None:
    """As a loss of power: only the disk remains. The host's plugged servers go too."""
    agent = Agent(pod, host)
    dataplane.script("crash", pod, agent.host.name)
    agent.daemon.freeze()  # So that it gets no chance to tell anybody.
    agent.daemon.stop(grace=0)
    Relay(pod, host).stop()
    for part in ovs_host.on_host(pod, host):  # The first takes the others with it.
        part.stop()
    agent.lose_kernel_state()
    say(f"{agent.host.name} has crashed")


def boot(pod: str, host: int) -> None:
    gateway = Agent(pod, host), Relay(pod, host)
    lifecycle.start_all([dataplane.Dataplane(pod), *ovs_host.on_host(pod, host), *gateway])


def _set_path(action: str, pod: str, path: str, host: int | None) -> None:
    if path == "wan" and not host:
        dataplane.script(action, pod)
        return
    for number in [host] if host else HOST_NUMBERS:
        if path != "management":
            dataplane.script(action, pod, f"host{number}", path)
        elif not (relay := Relay(pod, number)).running():
            raise LabError(f"{relay.label} is not running; see `lab status`")
        elif action == "cut":
            relay.cut()
        else:
            relay.heal()


def _name(pod: str, host: int | None) -> str:
    return layout.hosts(pod)[host - 1] if host else pod
