"""An emulated hardware switch: Open vSwitch's `ovs-vtep`, between physnet1 and the WAN."""

import contextlib
from collections.abc import Iterator

from . import dataplane, layout, process
from .api import Resource


class Switch:
    port = "trunk"

    def __init__(self, number: int) -> None:
        self.name = f"switch{number}"
        self.tunnel_ip = f"10.251.0.10{number}"
        self.url = f"tcp:127.0.0.1:{layout.ports()[self.name]}"
        self._number = str(number)

    @contextlib.contextmanager
    def running(self) -> Iterator["Switch"]:
        try:
            dataplane.script("switch", self._number, "up")
            yield self
        finally:
            dataplane.script("switch", self._number, "down")

    def registration(self, **wiring: object) -> Resource:
        """What the Admin API needs to know, but for the pod."""
        return {
            "driver": "vtep",
            "url": self.url,
            "host": self.name,
            "tunnel_ip": self.tunnel_ip,
            "switch": {"physical_network": "physnet1", "ports": [self.port], **wiring},
        }

    def control(self, *words: str) -> str:
        return process.output("vtep-ctl", "--timeout=30", f"--db={self.url}", *words)

    def bindings(self) -> dict[int, int]:
        """The VNI that each VLAN of the trunk is bound to."""
        lines = self.control("list-bindings", self.name, self.port).splitlines()
        return {int(vlan): self._vni(name) for vlan, name in map(str.split, lines)}

    def remote_macs(self, logical_switch: str) -> set[tuple[str, str]]:
        """Each MAC, or `unknown-dst`, with a tunnel address."""
        lines = self.control("list-remote-macs", logical_switch).splitlines()
        return {(line.split()[0], line.rpartition("/")[2]) for line in lines if "->" in line}

    def _vni(self, logical_switch: str) -> int:
        key = self.control("--if-exists", "get", "logical_switch", logical_switch, "tunnel_key")
        return int(key.strip() or 0)
