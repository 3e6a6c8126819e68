"""`lab federate`: what an operator does to put trefoil in front of some clouds."""

import shutil
import subprocess
from pathlib import Path

from .. import layout, lifecycle, resources
from ..api import Cloud, Endpoint
from ..error import LabError
from ..progress import each, say
from ..shape import Shape
from .plan import BINARIES, Plan, parse_overrides
from .services import Agent, Trefoil, services

_PROGRAMS = "trefoil", "trefoil-l2gw"


def federate(database: str | None, binaries: Path | None, settings: list[str]) -> None:
    shape = Shape.required()
    overrides = parse_overrides(settings)
    source = binaries or _build_release()
    if absent := [name for name in _PROGRAMS if not (source / name).is_file()]:
        raise LabError(f"{source} has no {' and no '.join(absent)}")
    with lifecycle.exclusive():
        each(lambda service: service.stop(), services(layout.PODS))
        _copy_programs(source)
        before = Plan.current()
        plan = Plan(list(shape.pods), database or (before.database if before else None), overrides)
        plan.save()
        lifecycle.start_all(services(shape.pods))
        Trefoil(plan).register_in_catalog()
        admin_api = Cloud("admin").trefoil
        for pod in shape.pods:
            _register_gateway(admin_api, _register_pod(admin_api, pod), Agent(pod))
    zones = ", ".join(f"{layout.region(pod)} in {layout.zone(pod)}" for pod in shape.pods)
    say(f"region {layout.region(layout.SHARED)} federates {zones}")


def _build_release() -> Path:
    target = layout.REPOSITORY / "target"
    build = "cargo", "build", "--release", "--locked", "--workspace", "--bins"
    if subprocess.run([*build, f"--target-dir={target}"], cwd=layout.REPOSITORY).returncode:
        raise LabError("cargo build failed")
    return target / "release"


def _copy_programs(source: Path) -> None:
    """The lab runs copies, which a rebuild cannot disturb."""
    BINARIES.mkdir(parents=True, exist_ok=True)
    for name in _PROGRAMS:
        partial = BINARIES / f"{name}.partial"
        shutil.copy(source / name, partial)
        partial.replace(BINARIES / name)


def _register_pod(admin_api: Endpoint, pod: str) -> str:
    region = layout.region(pod)
    known = {found["region_name"]: found for found in resources.listed(admin_api, "pod")}
    registered = known.get(region) or resources.create(
        admin_api,
        "pod",
        region_name=region,
        az_name=layout.zone(pod),
        pod_az_name="nova",
        vlan_ranges=layout.vlan_ranges(pod),
        vni_ranges=["1:4000"],
    )
    return str(registered["pod_id"])


def _register_gateway(admin_api: Endpoint, pod_id: str, agent: Agent) -> None:
    access = {"url": f"http://{agent.socket}", "credential": agent.credential(), "population": True}
    known = {gateway["pod_id"]: gateway for gateway in resources.listed(admin_api, "l2_gateway")}
    if pod_id in known:
        resources.update(admin_api, "l2_gateway", known[pod_id]["id"], **access)
    else:
        place = {"pod_id": pod_id, "host": agent.host.name, "tunnel_ip": agent.tunnel_ip}
        resources.create(admin_api, "l2_gateway", driver="linux", **place, **access)
