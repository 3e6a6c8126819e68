"""A pod's L2 gateway, as an operator sees it."""

import contextlib
from collections.abc import Iterator

from .. import resources
from ..api import Cloud, Resource
from ..federation.services import Agent
from .expect import eventually
from .guest import Guest


class Gateway:
    def __init__(self, pod: str) -> None:
        self.pod = pod
        self.agent = Agent(pod)

    def networks(self) -> set[str]:
        return {held["network"] for held in self.agent.get("/v1/networks")}

    def peers(self, network: Resource) -> list[str]:
        """The tunnel addresses to which it floods."""
        return sorted(self._observe(network).get("peers", []))

    def remote_macs(self, network: Resource) -> dict[str, tuple[str, list[str]]]:
        """Each populated MAC's tunnel address and IP addresses, as found in the kernel."""
        entries = self._observe(network).get("remote_macs", [])
        return {entry["mac"]: (entry["peer"], sorted(entry["ips"])) for entry in entries}

    def await_population(self, network: Resource, **guest_in_pod: Guest) -> None:
        """Until it lists the given guests, each behind its pod's gateway, and nothing else."""
        wanted = {
            guest.mac: (Agent(pod).tunnel_ip, sorted(guest.addresses))
            for pod, guest in guest_in_pod.items()
        }
        eventually(f"the remote MACs in {self.pod}", lambda: self._servers_macs(network), wanted)

    @contextlib.contextmanager
    def population_off(self) -> Iterator[None]:
        admin_api = Cloud("admin").trefoil
        gateways = resources.listed(admin_api, "l2_gateway")
        (gateway_id,) = (found["id"] for found in gateways if found["host"] == self.agent.host.name)
        resources.update(admin_api, "l2_gateway", gateway_id, population=False)
        try:
            yield
        finally:
            resources.update(admin_api, "l2_gateway", gateway_id, population=True)

    def _servers_macs(self, network: Resource) -> dict[str, tuple[str, list[str]]]:
        """Whether the pods' own DHCP ports are populated makes no difference to servers."""
        dhcp = resources.listed(
            Cloud("admin").neutron, "port", network_id=network["id"], device_owner="network:dhcp"
        )
        ignored = {port["mac_address"] for port in dhcp}
        return {mac: at for mac, at in self.remote_macs(network).items() if mac not in ignored}

    def _observe(self, network: Resource) -> Resource:
        return self.agent.get(f"/v1/networks/{network['id']}") or {}
