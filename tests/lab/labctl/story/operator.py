"""What an operator does: the Admin API on gateways, and the `trefoil` commands."""

import subprocess
from pathlib import Path
from urllib.parse import urlencode

from .. import process, resources
from ..api import Resource
from ..federation.plan import BINARIES, HOME, Plan
from ..federation.services import Trefoil
from ..progress import say
from .expect import expect_equal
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


def run(*words: str, exit_code: int = 0, clouds: Path | None = None) -> str:
    """One of the `trefoil` commands, with the service's own configuration."""
    say(f"  admin$ trefoil {' '.join(words)}")
    argv = [str(BINARIES / "trefoil"), *words, f"--config={HOME / 'trefoil.toml'}"]
    environment = process.ENVIRONMENT | ({"OS_CLIENT_CONFIG_FILE": str(clouds)} if clouds else {})
    done = subprocess.run(argv, env=environment, capture_output=True, text=True)
    expect_equal(f"the exit code after ({done.stdout}{done.stderr})", done.returncode, exit_code)
    return done.stdout


def findings(*words: str) -> str:
    """As `run`, for a command that must find something in the way."""
    return run(*words, exit_code=3)


def crash() -> None:
    """Kills trefoil without warning, and starts it again."""
    trefoil = Trefoil(Plan.current() or Plan())
    trefoil.daemon.freeze()
    trefoil.daemon.stop(grace=0)
    trefoil.start()
