"""Nova's calls over simulated pods, whose own time is small and steady."""

from collections.abc import Iterator

from . import database
from .load import Request, measure
from .setting import Setting, millis, table
from .site import TENANTS, simulated
from .top import serving

_POD_MILLIS = 50


def run(setting: Setting) -> None:
    head = "Work", "Database", "One pod", "Trefoil", "p99", "Difference", "Ratio"
    table("Relayed calls, one at a time", (*head, "CPU each", "Trefoil's own"), _rows(setting))


def _rows(setting: Setting) -> Iterator[list[str]]:
    for engine in database.both(setting.home):
        with (
            simulated(setting, setting.size(100, 2)) as site,
            serving(setting, site, engine) as top,
        ):
            top.register_pods()
            user = site.log_in(TENANTS[0])
            nova, neutron = top.nova(user), top.neutron(user)
            servers = [
                nova.boot({"uuid": neutron.network()}, availability_zone=f"az{number + 1}")
                for number in range(site.pods)
            ]
            if not all(nova.is_active(server) for server in servers):
                raise SystemExit("a simulated server is not running")
            for work, path, delay in (
                ("Show a server", f"/servers/{servers[0]}", 0),
                (f"List the servers of {site.pods} pods", "/servers/detail", _POD_MILLIS),
            ):
                site.calls(delay)
                pod, ours = (
                    measure([Request(client, path)], setting.size(3), 1, top.pid)
                    for client in (user.pod("compute"), nova)
                )
                times = map(millis, (pod.median, ours.median, ours.p99, ours.median - pod.median))
                ratio = f"{ours.median / pod.median:.2f}"
                yield [work, top.name, *times, ratio, millis(ours.cpu), millis(ours.own_cpu)]
