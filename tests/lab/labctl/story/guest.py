"""A server's port, plugged into a namespace that sends real packets."""

import ipaddress

from ..api import Resource
from ..namespace import Namespace
from ..progress import wait_for
from .expect import expect

# What an IP and an ICMP header take of the MTU, by IP version.
_ECHO_HEADERS = {4: 28, 6: 48}


class Guest(Namespace):
    def __init__(self, name: str, server_id: str, port: Resource) -> None:
        """`port` is the top's: a ping to its address also shows that the pod gave the same."""
        super().__init__(name)
        self.server_id = server_id
        self.port_id: str = port["id"]
        self.mac: str = port["mac_address"]
        self.addresses: list[str] = [fixed["ip_address"] for fixed in port["fixed_ips"]]

    def address(self, version: int = 4) -> str:
        (found,) = (
            text for text in self.addresses if ipaddress.ip_address(text).version == version
        )
        return found

    def reaches(self, other: "Guest", version: int = 4) -> None:
        self.await_reply(other.address(version))

    def reaches_at_mtu(self, other: "Guest", mtu: int, version: int = 4) -> None:
        """Packets of exactly `mtu` pass unfragmented, and DHCP told the guest to send no larger."""
        address, payload = other.address(version), mtu - _ECHO_HEADERS[version]
        self.await_reply(address, "-Mdo", f"-s{payload}")
        too_big = self.ping(address, "-Mdo", f"-s{payload + 1}")
        expect(
            f"{self.name} to refuse to send {mtu + 1} bytes: {too_big.stdout}{too_big.stderr}",
            "message too long" in too_big.stderr.lower(),
        )

    def is_shut_out_by(self, other: "Guest") -> None:
        """Pings go unanswered because of `other`'s rules: the opposite way, they work."""
        wait_for(
            f"{other.name} to ignore {self.name}", lambda: self.is_ignored_by(other.address()), 90
        )
        other.reaches(self)
        expect(f"{other.name} to go on ignoring {self.name}", self.is_ignored_by(other.address()))

    def forget_neighbours(self) -> None:
        self.run("ip", "neighbour", "flush", "all")
