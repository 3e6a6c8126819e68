"""What boots cost trefoil, over simulated pods and gateways."""

import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial

from . import database
from .load import seconds_of
from .setting import Setting, millis, table, until
from .site import TENANTS, User, agents, simulated
from .top import Top, memory, serving

_PODS_OF_A_NETWORK = 3
_BULK = 250
# Until the jobs have looked at a new server and its port for the last time.
_AFTERMATH_SECONDS = 3


def run(setting: Setting) -> None:
    head = "Database", "Ports on the network and in the group", "CPU for each boot", "Ratio"
    rows = (row for engine in database.both(setting.home) for row in _costs(setting, engine))
    table("Boots on a network of three pods, with their jobs", head, rows)


def run_fleet(setting: Setting) -> None:
    head = "Database", "Boots", "Until all gateways agree", "For each", "Ratio", "Peak memory"
    rows = (row for engine in database.both(setting.home) for row in _fleet(setting, engine))
    table("Boots by eight projects over 100 pods", head, rows)


@contextmanager
def _cloud(
    setting: Setting, engine: database.Database, pods: int
) -> Iterator[tuple[Top, User, list[User]]]:
    with (
        simulated(setting, pods) as site,
        agents(setting, pods) as urls,
        serving(setting, site, engine) as top,
    ):
        top.register_pods(urls)
        top.settle()
        yield top, site.log_in("admin"), [site.log_in(name) for name in TENANTS]


def _costs(setting: Setting, engine: database.Database) -> Iterator[list[str]]:
    with _cloud(setting, engine, _PODS_OF_A_NETWORK) as (top, admin, (user, *_)):
        network, nova = top.neutron(user).network(), top.nova(user)
        # A port that is down as wanted is not watched, so the jobs that follow are the boots'.
        port = {"network_id": network, "project_id": user.project_id, "admin_state_up": False}
        boots, ports = setting.size(48, 3), 0
        costs: list[float] = []
        for size in setting.size(50, 3), setting.size(5000, 9):
            while more := min(size - ports, _BULK):
                pods = (number % _PODS_OF_A_NETWORK + 1 for number in range(more))
                bound = [{**port, "binding:host_id": f"pod{pod}-host2"} for pod in pods]
                top.neutron(admin)("POST", "/ports", {"ports": bound})
                ports += more
                top.settle()
            before = seconds_of(top.pid)
            for number in range(boots):
                zone = f"az{number % _PODS_OF_A_NETWORK + 1}"
                nova.boot({"uuid": network}, availability_zone=zone)
                # So that no two boots share a job's run.
                time.sleep(0.1)
            time.sleep(setting.size(_AFTERMATH_SECONDS, 0))
            costs.append((seconds_of(top.pid) - before) / boots)
            yield [top.name, f"{size:,}", millis(costs[-1]), f"{costs[-1] / costs[0]:.2f}"]
            ports += boots


def _fleet(setting: Setting, engine: database.Database) -> Iterator[list[str]]:
    """Each network is in three pods, and has a group that admits its own members."""
    pods = setting.size(100, 4)
    with _cloud(setting, engine, pods) as (top, _, users):
        homes = [_home(top, users[number % len(users)]) for number in range(pods)]

        def boot(user: User, rounds: range) -> None:
            nova = top.nova(user)
            own = [(first, it) for first, it in enumerate(homes) if it[0] is user]
            for number in rounds:
                for first, (_, network, group) in own:
                    zone = f"az{(first + number % _PODS_OF_A_NETWORK) % pods + 1}"
                    groups = [{"name": group}]
                    nova.boot({"uuid": network}, availability_zone=zone, security_groups=groups)

        done, spent = 0, 0.0
        each: list[float] = []
        for rounds in setting.size(10, 2), setting.size(100, 3):
            started = time.monotonic()
            with ThreadPoolExecutor(len(users)) as pool:
                list(pool.map(partial(boot, rounds=range(done, rounds)), users))
            top.settle()
            for _, network, _ in homes:
                until(partial(_is_in_sync, top, network), f"the gateways of {network}")
            done, spent = rounds, spent + time.monotonic() - started
            each.append(spent / (rounds * pods))
            figures = f"{spent:.0f} s", millis(each[-1]), f"{each[-1] / each[0]:.2f}"
            yield [top.name, f"{rounds * pods:,}", *figures, memory(top.pid, "VmHWM")]


def _home(top: Top, user: User) -> tuple[User, str, str]:
    neutron = top.neutron(user)
    group = neutron("POST", "/security-groups", {"security_group": {}})["security_group"]["id"]
    rule = {"security_group_id": group, "direction": "ingress", "remote_group_id": group}
    neutron("POST", "/security-group-rules", {"security_group_rule": rule})
    return user, neutron.network(), group


def _is_in_sync(top: Top, network: str) -> bool:
    return bool(top.admin_api()("GET", f"/networks/{network}")["network"]["sync"] == "in_sync")
