"""`lab story`: sets up whatever is missing, then runs scenarios one after another."""

import time
import traceback
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path

from .. import install, layout, lifecycle
from ..error import LabError
from ..federation import setup
from ..federation.plan import HOME, Plan
from ..progress import each, say, verdict
from ..shape import Shape
from . import (
    headline,
    leftovers,
    network_types,
    placement,
    security_groups,
    service_chain,
    sharing,
    stretching,
)
from .stage import Run, Stage

Scenario = Callable[[Stage], None]

SCENARIOS: dict[str, Scenario] = {
    scenario.__name__: scenario
    for scenario in (
        headline.headline,
        network_types.local,
        network_types.vlan,
        network_types.shared_vxlan,
        network_types.mixed_vlan_vxlan,
        stretching.ipv6,
        stretching.three_pods,
        stretching.population,
        stretching.management_cut,
        placement.outside_hints,
        placement.twenty_first_boots,
        placement.port_reuse,
        placement.port_status,
        placement.last_server_leaves,
        security_groups.remote_group,
        security_groups.default_group,
        security_groups.stock_quotas,
        sharing.rbac,
        service_chain.forwarding,
    )
}


def story(names: list[str], binaries: Path | None) -> int:
    """Returns the exit status: 0 if every scenario passed."""
    if unknown := [name for name in names if name not in SCENARIOS]:
        raise LabError(f"no scenario {', '.join(unknown)}; there are {', '.join(SCENARIOS)}")
    _prepare(binaries)
    chosen = [*(SCENARIOS[name] for name in names or SCENARIOS), leftovers.nothing_left]
    with ExitStack() as cleanup:
        run = Run(cleanup)
        failed = [scenario.__name__ for scenario in chosen if not _passes(run, scenario)]
    if failed:
        say(f"failed: {' '.join(failed)}; trefoil's log is {HOME / 'log'}")
    return verdict(len(chosen) - len(failed), len(failed))


def _prepare(binaries: Path | None) -> None:
    shape = Shape.current()
    if shape.pods != layout.PODS or not all(
        each(lambda part: part.answers(), lifecycle.components(shape))
    ):
        install.install()
        lifecycle.up(len(layout.PODS), cinder=False)
    plan = Plan.current()
    if binaries or not plan or plan.pods != list(layout.PODS):
        setup.federate(binaries)


def _passes(run: Run, scenario: Scenario) -> bool:
    name, started = scenario.__name__, time.monotonic()
    say(f"{name} ...")
    try:
        with ExitStack() as cleanup:
            stage = Stage(run, cleanup)
            try:
                scenario(stage)
            finally:
                stage.clear()
    except Exception:
        # The traceback shows the step, and a failure that a failed clean-up would hide.
        say(f"{name} FAILED\n{traceback.format_exc()}")
        return False
    say(f"{name} passed in {time.monotonic() - started:.0f}s")
    return True
