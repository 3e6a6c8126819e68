"""`lab federate`: what an operator does to put trefoil in front of some clouds."""

from collections.abc import Sequence
from pathlib import Path

from .. import layout, lifecycle, resources
from ..api import Cloud, Endpoint, Resource, password_auth
from ..progress import say
from ..shape import Shape
from . import programs, removal
from .plan import Plan, amended
from .services import Front, Trefoil, agents, services


def federate(
    binaries: Path | None,
    database: str | None = None,
    front: bool | None = None,
    asymmetric_routing: bool | None = None,
    fresh: bool = False,
    settings: Sequence[str] = (),
) -> None:
    """What is not given stays as it was. Nothing stops until the new build has passed a check."""
    shape = Shape.required()
    source = binaries or programs.build_release()
    with lifecycle.exclusive(), programs.candidates(source) as candidates:
        before = Plan.current() or Plan()
        plan = Plan(
            pods=list(shape.pods),
            database=database or (None if fresh else before.database),
            front=before.front if front is None else front,
            asymmetric_routing=before.asymmetric_routing
            if asymmetric_routing is None
            else asymmetric_routing,
            overrides=amended(before.overrides, settings),
        )
        candidates.rehearse(plan, keeping_data=not fresh)
        if fresh:
            removal.remove_everything()
        rerouted = plan.asymmetric_routing != before.asymmetric_routing
        if rerouted or candidates.is_new(programs.AGENT):
            lifecycle.stop_all(agents(*layout.PODS))
        Trefoil(before).stop()
        if not plan.front:
            Front().stop()
        candidates.install()
        plan.save()
        lifecycle.start_all(services(shape.pods))
        Trefoil(plan).register_in_catalog()
        register()
    zones = ", ".join(f"{layout.region(pod)} in {layout.zone(pod)}" for pod in shape.pods)
    say(f"region {layout.region(layout.SHARED)} federates {zones}")


def register() -> None:
    """Tell the running trefoil of the pods and their gateways."""
    plan, admin_api = Plan.current() or Plan(), Cloud("admin").trefoil
    for pod in plan.pods:
        pod_id = _register_pod(admin_api, pod)
        resources.update(admin_api, "pod", pod_id, asymmetric_routing=plan.is_asymmetric(pod))
        register_agents(admin_api, pod, pod_id)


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
        keystone=_own_keystone(pod) if layout.is_foreign(pod) else None,
    )
    return str(registered["pod_id"])


def _own_keystone(pod: str) -> Resource:
    return {"auth_url": layout.keystone_url(pod), "auth": password_auth("admin", "admin")}


def register_agents(admin_api: Endpoint, pod: str, pod_id: str) -> None:
    known = {found["host"]: found["id"] for found in resources.listed(admin_api, "l2_gateway")}
    for agent in agents(pod):
        if gateway_id := known.get(agent.host.name):
            resources.update(admin_api, "l2_gateway", gateway_id, **agent.registration())
        else:
            resources.create(admin_api, "l2_gateway", pod_id=pod_id, **agent.registration())
