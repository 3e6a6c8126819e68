"""What the pods send while a user pages through all servers."""

from collections.abc import Iterator

from . import database
from .setting import Setting, table, until
from .site import TENANTS, simulated
from .top import serving

_PODS = 6
_PAGE = 50


def run(setting: Setting) -> None:
    head = "Database", "Servers", "Bytes from the pods for each", "Ratio"
    rows = (row for engine in database.both(setting.home) for row in _rows(setting, engine))
    table(f"Paging through the servers of {_PODS} pods, {_PAGE} at a time", head, rows)


def _rows(setting: Setting, engine: database.Database) -> Iterator[list[str]]:
    with simulated(setting, _PODS) as site, serving(setting, site, engine) as top:
        user = site.log_in(TENANTS[0])
        pods = [user.pod("compute", f"Pod{number + 1}") for number in range(_PODS)]
        # A pod's first resync finds these, and from then on the project's lists ask that pod.
        for pod in pods:
            pod.boot(None)
        top.register_pods()
        nova, made = top.nova(user), _PODS
        until(lambda: len(nova("GET", "/servers")["servers"]) == made, "the first servers")
        costs: list[float] = []
        for size in setting.size(100, 12), setting.size(10_000, 60):
            for number in range(made, size):
                pods[number % _PODS].boot(None)
            made, before, marker = size, site.bytes_sent(), ""
            seen: list[str] = []
            while page := nova("GET", f"/servers?limit={_PAGE}{marker}")["servers"]:
                seen += [server["id"] for server in page]
                marker = f"&marker={seen[-1]}"
            if not len(seen) == len(set(seen)) == size:
                raise SystemExit(f"{size} servers were listed as {len(seen)}")
            costs.append((site.bytes_sent() - before) / size)
            yield [top.name, f"{size:,}", f"{costs[-1]:,.0f}", f"{costs[-1] / costs[0]:.2f}"]
