"""What the Admin API says of the gateways."""

from urllib.parse import urlencode

from .. import process, resources
from ..api import Resource
from ..federation.plan import BINARIES, HOME
from ..progress import say
from .stage import Stage


def gateways(stage: Stage, pod_id: str) -> list[Resource]:
    everybodys = resources.listed(stage.admin.trefoil, "l2_gateway")
    return [gateway for gateway in everybodys if gateway["pod_id"] == pod_id]


def status(stage: Stage, gateway_id: str) -> Resource:
    return dict(stage.admin.trefoil("GET", f"/l2_gateways/{gateway_id}/status")["status"])


def rows(stage: Stage, collection: str, network: Resource, **filters: str) -> list[Resource]:
    query = urlencode({"network_id": network["id"], **filters})
    return list(stage.admin.trefoil("GET", f"/{collection}?{query}")[collection])


def active(stage: Stage, network: Resource, pod_id: str) -> list[str]:
    """The ids of the pod's gateways that say they forward the network."""
    connections = rows(stage, "l2_connections", network, pod_id=pod_id)
    observed = ((it["gateway_id"], it["observed"] or {}) for it in connections)
    return [gateway_id for gateway_id, seen in observed if seen.get("role") == "active"]


def in_sync(stage: Stage, network: Resource) -> list[bool]:
    """One for each gateway that has the network."""
    return [connection["in_sync"] for connection in rows(stage, "l2_connections", network)]


def sync(stage: Stage, network: Resource) -> tuple[str, str]:
    """As the list of networks has it, and as the network's own view does."""
    (listed,) = resources.listed(stage.admin.trefoil, "network", search=network["id"])
    return listed["sync"], resources.show(stage.admin.trefoil, "network", network["id"])["sync"]


def allow_clear(stage: Stage, *pod_ids: str) -> None:
    """Until the scenario ends."""

    def choose(encrypted: bool) -> None:
        stage.admin.trefoil("PUT", "/links", {"link": {"pod_ids": pod_ids, "encrypted": encrypted}})

    stage.cleanup.callback(choose, True)
    choose(False)


def run(*words: str) -> str:
    """One of the `trefoil` commands, with the service's own configuration."""
    say(f"  admin$ trefoil {' '.join(words)}")
    return process.output(BINARIES / "trefoil", *words, f"--config={HOME / 'trefoil.toml'}")
