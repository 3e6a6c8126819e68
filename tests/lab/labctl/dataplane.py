"""The hosts of a pod and its OVN, which the `dataplane` script looks after."""

import json
from pathlib import Path

from . import layout, process
from .error import LabError
from .progress import say
from .release import ZED
from .service import Component
from .shape import Shape


def script(*args: str) -> None:
    lab = {"LAB_DIR": str(layout.LAB_DIR), "LAB_PREFIX": layout.namespace("")}
    process.output(layout.SOURCE / "dataplane", *args, env=process.ENVIRONMENT | lab)


def guest_host_home(pod: str) -> Path:
    """The script starts that host if this exists."""
    return layout.home(pod, f"host{layout.GUEST_HOST}")


def all_hosts(pod: str) -> list[str]:
    added = [layout.host(pod, layout.GUEST_HOST)] if guest_host_home(pod).exists() else []
    return layout.hosts(pod) + added


class Dataplane(Component):
    name = "dataplane"
    stops_with_pod = False

    def __init__(self, pod: str) -> None:
        super().__init__(pod)
        self._sockets = layout.home(pod, "ovn")

    def address(self) -> str:
        return f"unix:{self._sockets}/nb.sock"

    def answers(self) -> bool:
        try:
            script("check", self.scope)
        except LabError:
            return False
        return True

    def start(self) -> None:
        if Shape.current().guests:
            guest_host_home(self.scope).mkdir(parents=True, exist_ok=True)
        script("up", self.scope)
        if Shape.current().release(self.scope) == ZED:
            self._show_chassis_settings_to_neutron()
        say(f"{self.label} is up")

    def stop(self) -> None:
        script("down", self.scope)

    def _show_chassis_settings_to_neutron(self) -> None:
        """OVN 23.03 publishes them in other_config; Neutron 21.0 reads external_ids."""
        sbctl = "ovn-sbctl", "--timeout=30", f"--db=unix:{self._sockets}/sb.sock"
        query = "--format=json", "--columns=name,other_config", "list", "chassis"
        for name, (_, settings) in json.loads(process.output(*sbctl, *query))["data"]:
            copies = [
                f"external_ids:{key}={json.dumps(value)}"
                for key, value in settings
                if key in ("ovn-bridge-mappings", "ovn-cms-options")
            ]
            process.output(*sbctl, "set", "chassis", name, *copies)
