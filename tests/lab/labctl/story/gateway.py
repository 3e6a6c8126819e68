"""A pod's L2 gateways, as an operator sees them."""

import contextlib
from collections.abc import Iterator

from .. import layout, resources
from ..api import Cloud, Resource
from ..federation.services import Agent, agents
from ..progress import wait_for
from .expect import eventually
from .guest import Guest

_POD_AT = {agent.tunnel_ip: agent.scope for agent in agents(*layout.PODS)}


def observed(agent: Agent, network: Resource) -> Resource:
    return agent.get(f"/v1/networks/{network['id']}") or {}


@contextlib.contextmanager
def registered_with(chosen: list[Agent], setting: str, value: bool) -> Iterator[None]:
    admin_api, hosts = Cloud("admin").trefoil, [agent.host.name for agent in chosen]
    with contextlib.ExitStack() as undo:
        for found in resources.listed(admin_api, "l2_gateway"):
            if found["host"] in hosts:
                gateway = admin_api, "l2_gateway", found["id"]
                resources.update(*gateway, **{setting: value})
                undo.callback(resources.update, *gateway, **{setting: not value})
        yield


class Gateway:
    """What is said of a network is what the pod's active gateway for it says."""

    def __init__(self, pod: str) -> None:
        self.pod = pod
        self.agents = agents(pod)

    def networks(self) -> set[str]:
        return {held["network"] for agent in self.agents for held in agent.get("/v1/networks")}

    def settled(self, network: Resource, in_touch: bool = True) -> tuple[Agent, Agent]:
        """The active gateway and the standby, once they are ready and in their wanted roles."""
        path = f"/l2_connections?network_id={network['id']}"

        def roles() -> tuple[Agent, Agent] | None:
            rows = Cloud("admin").trefoil("GET", path)["l2_connections"]
            plans = [row["wanted"] for row in rows if row["wanted"]]
            wanted = {
                member: "standby" if rank else "active"
                for plan in plans
                for rank, member in enumerate(plan["members"])
            }
            for agent in self.agents:
                seen = observed(agent, network)
                fit = seen.get("ready") and (not in_touch or all(seen["reachable"].values()))
                if not (fit and seen["role"] == wanted.get(agent.tunnel_ip)):
                    return None
            active, standby = sorted(self.agents, key=lambda agent: wanted[agent.tunnel_ip])
            return active, standby

        return wait_for(f"the gateways of {self.pod} to take their roles", roles, 90)

    def peers(self, network: Resource) -> list[str]:
        """The tunnel addresses to which it floods."""
        return sorted(self._observe(network).get("peers", []))

    def remote_macs(self, network: Resource) -> dict[str, tuple[str, list[str]]]:
        """Each populated MAC's pod and IP addresses, as found in the kernel."""
        entries = self._observe(network).get("remote_macs", [])
        return {entry["mac"]: (_POD_AT[entry["peer"]], sorted(entry["ips"])) for entry in entries}

    def await_population(self, network: Resource, **guests_in_pod: Guest | list[Guest]) -> None:
        """Until it lists the given guests, each behind its pod's gateway, and nothing else."""
        wanted = {
            guest.mac: (pod, sorted(guest.addresses))
            for pod, guests in guests_in_pod.items()
            for guest in (guests if isinstance(guests, list) else [guests])
        }
        eventually(f"the remote MACs in {self.pod}", lambda: self._servers_macs(network), wanted)

    def population_off(self) -> contextlib.AbstractContextManager[None]:
        return registered_with(self.agents, "population", False)

    def _servers_macs(self, network: Resource) -> dict[str, tuple[str, list[str]]]:
        """Whether the pods' own DHCP ports are populated makes no difference to servers."""
        dhcp = resources.listed(
            Cloud("admin").neutron, "port", network_id=network["id"], device_owner="network:dhcp"
        )
        ignored = {port["mac_address"] for port in dhcp}
        return {mac: at for mac, at in self.remote_macs(network).items() if mac not in ignored}

    def _observe(self, network: Resource) -> Resource:
        both = [observed(agent, network) for agent in self.agents]
        return next((seen for seen in both if seen.get("role") == "active"), both[0])
