"""`lab story`: sets up whatever is missing, then runs scenarios."""

import inspect
import time
import traceback
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from .. import install, layout, lifecycle
from ..error import LabError
from ..federation import programs, setup
from ..federation.plan import HOME, Plan
from ..guests.services import were_added
from ..progress import each, say, verdict
from ..shape import Shape
from . import (
    address_pairs,
    address_scopes,
    adopting,
    capacity,
    catching_up,
    command_line,
    compute,
    dashboard,
    diagnosis,
    dns_names,
    drift,
    east_west,
    encryption,
    evacuation,
    failover,
    foreign,
    forgery,
    gateway_upkeep,
    group_kinds,
    guest_moves,
    guest_network,
    guest_volumes,
    headline,
    identity,
    isolation,
    json_types,
    keystone,
    leftovers,
    limits,
    load_balancing,
    microversions,
    monitoring,
    moving,
    network_types,
    north_south,
    old_estates,
    old_hard_cases,
    opentofu,
    orchestration,
    placement,
    pod_choice,
    pod_operator,
    port_forwarding,
    probe,
    project,
    project_cleanup,
    qos,
    refused_moves,
    restoring,
    routed,
    router_changes,
    security_groups,
    server_life,
    service_chain,
    settings,
    sharing,
    steering,
    stretching,
    subports,
    switches,
    tricircle_client,
    trunk,
    volume_backups,
    volume_transfers,
    volumes,
    whole_answers,
    whole_moves,
    wiring,
    zones,
)
from .kubernetes import cluster
from .stage import Run, Stage

Scenario = Callable[[Stage], None]

_SIDE_BY_SIDE: list[Scenario] = [
    headline.headline,
    network_types.local,
    network_types.vlan,
    network_types.shared_vxlan,
    network_types.mixed_vlan_vxlan,
    stretching.ipv6,
    stretching.three_pods,
    failover.damaged_gateway,
    moving.virtual_address,
    isolation.twin_tenants,
    isolation.gateway_border,
    trunk.vlan_trunk,
    gateway_upkeep.gateway_views,
    gateway_upkeep.deleted_gateway_port,
    placement.outside_hints,
    placement.port_reuse,
    placement.port_status,
    placement.named_device,
    placement.last_server_leaves,
    security_groups.remote_group,
    security_groups.default_group,
    security_groups.address_group,
    security_groups.many_rules,
    sharing.rbac,
    service_chain.forwarding,
    settings.leases,
    settings.address_pairs,
    settings.dhcpv6,
    east_west.expansion,
    east_west.bridge,
    router_changes.extra_routes,
    address_pairs.container_routes,
    router_changes.attach_during_boot,
    router_changes.half_failed_gateway,
    router_changes.changed_interfaces,
    north_south.outside,
    routed.routed_network,
    routed.routed_last_address,
    routed.routed_shared_host,
    routed.routed_intersection,
    routed.routed_refused_update,
    routed.routed_ipv6,
    routed.routed_routers,
    dns_names.dns_names,
    subports.subports,
    group_kinds.stateless_groups,
    group_kinds.shared_groups,
    compute.interfaces,
    compute.resize,
    compute.key_pair_and_group,
    compute.merged_lists,
    steering.named_hosts,
    steering.image_of_snapshots,
    steering.no_back_end,
    steering.no_host,
    steering.no_host_on_local_network,
    server_life.boot_fields,
    server_life.boots_race_for_quota,
    server_life.consoles,
    server_life.migration,
    volumes.volumes_follow,
    volumes.volume_types,
    volume_transfers.volume_transfers,
    pod_operator.operators_limits,
    pod_operator.raise_taken_back,
    pod_operator.caps_of_the_owner,
    whole_answers.pods_own_server,
    whole_answers.pods_own_lists,
    whole_answers.interface_status,
    guest_volumes.volume_data,
    volume_backups.volume_backups,
    volume_backups.backup_restores,
    opentofu.opentofu,
    json_types.json_types,
    project_cleanup.project_cleanup,
    dashboard.horizon,
    monitoring.console_session,
    monitoring.request_id,
    capacity.exporters_calls,
]
# These change something that the whole lab has in common, keep a pod fully busy, or count on
# switches that lose no ping.
_ALONE: list[Scenario] = [
    placement.twenty_first_boots,
    network_types.highest_vni,
    stretching.population,
    stretching.management_cut,
    encryption.encrypted_wan,
    encryption.behind_nat,
    forgery.forged_packets,
    failover.failover,
    failover.failover_ovs,
    wiring.unwired_ports,
    wiring.rewired_ports,
    wiring.local_unicast,
    failover.hitless,
    moving.third_pod_leaves,
    failover.wan_cut,
    failover.dead_gateways,
    gateway_upkeep.retired_gateway,
    gateway_upkeep.replaced_gateway,
    switches.hardware_switch,
    switches.l2gw_plugin,
    settings.update_during_copy,
    east_west.rehoming,
    east_west.local_routing,
    north_south.outside_through_pod2,
    north_south.outside_through_pod3,
    address_scopes.address_scopes,
    address_scopes.address_scopes_through_pod2,
    address_scopes.address_scopes_through_pod3,
    port_forwarding.port_forwardings,
    port_forwarding.port_forwardings_through_pod2,
    port_forwarding.port_forwardings_through_pod3,
    qos.qos_policies,
    qos.floating_ip_qos,
    address_pairs.floating_virtual_address,
    address_pairs.floating_virtual_address_through_pod2,
    address_pairs.floating_virtual_address_through_pod3,
    north_south.adoption,
    north_south.device_on_adopted_network,
    north_south.first_network,
    orchestration.heat,
    adopting.old_region,
    adopting.old_region_on_zed,
    adopting.old_region_on_ovs,
    old_estates.old_estate,
    old_estates.old_estate_on_zed,
    old_estates.old_estate_on_ovs,
    old_hard_cases.old_full_subnet,
    old_hard_cases.old_project_in_all_regions,
    old_hard_cases.old_collisions,
    old_hard_cases.old_project_keeps_working,
    guest_network.real_guests,
    guest_moves.guest_moves,
    guest_moves.guest_unshelves_elsewhere,
    guest_moves.guest_returns,
    refused_moves.unmovable_servers,
    refused_moves.ruled_out_targets,
    whole_moves.whole_move,
    whole_moves.interrupted_moves,
    evacuation.volume_moves,
    evacuation.evacuation,
    pod_choice.full_pod,
    pod_choice.pods_set_aside,
    zones.own_zones,
    cluster.kubernetes_calls,
    load_balancing.octavia,
    limits.unified_limits,
    pod_operator.operators_catalog,
    pod_choice.dead_pod,
    pod_choice.hanging_pod,
    keystone.keystone_down,
    foreign.foreign_credential,
    foreign.foreign_keystone_down,
    identity.access_rules,
    identity.service_tokens,
    identity.scopes,
    identity.service_credential,
    identity.policy_files,
    capacity.merged_hosts,
    catching_up.stopped_pod,
    drift.drift,
    drift.deleted_in_pod,
    drift.server_without_port,
    restoring.restored_backup,
    restoring.restored_beside_silent_pod,
    diagnosis.doctor,
    probe.probe,
    diagnosis.trace,
    monitoring.metrics,
    pod_choice.late_pod,
    microversions.newest_microversions,
    tricircle_client.tricircle_client,
    command_line.operator,
]
# The options of `lab up` without which some scenarios cannot run.
_NEEDING: dict[str, list[Scenario]] = {
    "--guests": [
        guest_network.real_guests,
        guest_volumes.volume_data,
        cluster.kubernetes_calls,
        load_balancing.octavia,
        volume_backups.volume_backups,
        volume_backups.backup_restores,
        guest_moves.guest_moves,
        guest_moves.guest_unshelves_elsewhere,
        guest_moves.guest_returns,
        whole_moves.interrupted_moves,
        adopting.old_region,
        adopting.old_region_on_zed,
        adopting.old_region_on_ovs,
    ],
    "--unified-limits": [limits.unified_limits],
    "--foreign pod3": [foreign.foreign_credential, foreign.foreign_keystone_down],
}
SCENARIOS = {scenario.__name__: scenario for scenario in _SIDE_BY_SIDE + _ALONE}
# `lab story networking` tells the scenarios of these, which is what pod3's options can affect.
_NETWORKING = (
    address_pairs,
    east_west,
    failover,
    headline,
    isolation,
    moving,
    network_types,
    north_south,
    probe,
    routed,
    router_changes,
    security_groups,
    service_chain,
    settings,
    stretching,
    wiring,
)


def story(names: list[str], binaries: Path | None, concurrency: int) -> int:
    """Returns the exit status: 0 if every scenario passed."""
    if "networking" in names:
        names = [name for name in names if name != "networking"]
        names += [name for name, it in SCENARIOS.items() if inspect.getmodule(it) in _NETWORKING]
    if unknown := [name for name in names if name not in SCENARIOS]:
        raise LabError(f"no scenario {', '.join(unknown)}; there are {', '.join(SCENARIOS)}")
    chosen = [scenario for name, scenario in SCENARIOS.items() if name in names or not names]
    is_on = {"--guests": were_added(), "--unified-limits": Shape.current().unified_limits}
    is_on["--foreign pod3"] = layout.is_foreign("pod3")
    for option, needy in _NEEDING.items():
        if not is_on[option] and (left_out := [it.__name__ for it in chosen if it in needy]):
            reason = f"{' and '.join(left_out)} cannot run without `lab up {option}`"
            if names:
                raise LabError(reason)
            say(reason)
            chosen = [scenario for scenario in chosen if scenario not in needy]
    _prepare(binaries)
    with ExitStack() as cleanup:
        run = Run(cleanup)
        cleanup.callback(each, partial(project.release, run.project_ids), layout.SCOPES)
        together = [scenario for scenario in chosen if scenario not in _ALONE]
        # It ends on links that it has made clear, which the wiretap must not count.
        untapped = [scenario for scenario in chosen if scenario is forgery.forged_packets]
        apart = [it for it in chosen if it in _ALONE and it not in untapped]
        apart.append(leftovers.nothing_left)
        passed = [_passes(run, scenario) for scenario in untapped]
        with encryption.wiretap() as tap:
            passed += each(partial(_passes, run), together, concurrency)
            passed += [_passes(run, scenario) for scenario in apart]

        def nothing_clear(_: Stage) -> None:
            encryption.expect_nothing_on(tap)

        passed.append(_passes(run, nothing_clear))
    told = zip([*untapped, *together, *apart, nothing_clear], passed, strict=True)
    failed = [scenario.__name__ for scenario, ok in told if not ok]
    if failed:
        say(f"failed: {' '.join(failed)}; trefoil's log is {HOME / 'log'}")
    return verdict(sum(passed), len(failed))


def print_list() -> None:
    """`lab story --list`. It reads nothing of the lab, so it needs neither one nor root."""
    width = max(map(len, SCENARIOS))
    for name, scenario in SCENARIOS.items():
        needs = [f"Needs `lab up {it}`." for it, needy in _NEEDING.items() if scenario in needy]
        print(f"{name:{width}} ", _summary(scenario), *needs)
    print("\nEvery run ends with these checks:")
    print(f"{'nothing_left':{width}} ", _summary(leftovers.nothing_left))
    print(f"{'nothing_clear':{width}} ", _summary(encryption.expect_nothing_on))


def _summary(function: Callable[..., None]) -> str:
    """The first paragraph of the docstring, on one line."""
    if not (docstring := inspect.getdoc(function)):
        raise LabError(f"{function.__name__} has no docstring to say what it shows")
    return " ".join(docstring.split("\n\n")[0].split())


def _prepare(binaries: Path | None) -> None:
    shape = Shape.current()
    if (
        shape.pods != layout.PODS
        or not shape.cinder
        or not all(each(lambda part: part.answers(), lifecycle.components(shape)))
    ):
        install.install()
        lifecycle.up(len(layout.PODS), cinder=True)
    plan = Plan.current()
    is_other_build = binaries and not programs.are_installed(binaries)
    if is_other_build or not plan or plan.pods != list(layout.PODS):
        # That restarts trefoil, which must not happen in the middle of another run's scenario.
        with lifecycle.locked("story"):
            setup.federate(binaries)


def _passes(run: Run, scenario: Scenario) -> bool:
    name = scenario.__name__
    try:
        # The lock keeps apart the scenarios of several runs in one lab.
        with lifecycle.locked("story", shared=scenario not in _ALONE), ExitStack() as cleanup:
            say(f"{name} ...")
            started = time.monotonic()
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
