"""The same requests to a large deployment and to one a tenth of its size."""

import random
import statistics
from collections.abc import Iterator, Sequence

from . import database
from .database import Database
from .load import Request, measure
from .population import Population
from .setting import Setting, millis, table
from .site import TENANTS, Site, simulated
from .top import Top, memory, serving


def run(setting: Setting) -> None:
    head = "Work", "Database", "At a tenth", "At full size", "Ratio"
    table("100 pods, 100,000 networks, 1,000,000 ports", head, _rows(setting))


def _rows(setting: Setting) -> Iterator[list[str]]:
    for engines in zip(database.both(setting.home), database.both(setting.home), strict=True):
        with (
            simulated(setting, setting.size(10)) as small_site,
            simulated(setting, setting.size(100, 2)) as large_site,
        ):
            _fill(setting, small_site, engines[0])
            _fill(setting, large_site, engines[1])
            with (
                serving(setting, small_site, engines[0]) as small,
                serving(setting, large_site, engines[1]) as large,
            ):
                works = _works(small_site, small), _works(large_site, large)
                for work in works[0]:
                    for engine in engines:
                        engine.warm()
                    turns = (works[0][work], small), (works[1][work], large)
                    yield [work, large.name, *_compare(setting, turns)]
                peaks = memory(small.pid, "VmHWM"), memory(large.pid, "VmHWM")
                yield ["Most resident", large.name, *peaks, ""]


def _compare(setting: Setting, turns: Sequence[tuple[list[Request], Top]]) -> list[str]:
    """The sizes take turns, so that the machine's moods fall on both."""

    def time(requests: list[Request], top: Top) -> float:
        return measure(random.sample(requests, len(requests)), 1, 1, top.pid).median

    rounds = [[time(*turn) for turn in turns] for _ in range(setting.size(9))]
    tenth, full = map(statistics.median, zip(*rounds, strict=True))
    return [millis(tenth), millis(full), f"{full / tenth:.2f}"]


def _fill(setting: Setting, site: Site, engine: Database) -> None:
    with serving(setting, site, engine) as top:
        pods = top.register_pods()
        neutron = top.neutron(site.log_in("admin"))
        bound = {"network_id": neutron.network("10.0.0.0/16"), "binding:host_id": "pod1-host1"}
        model = neutron.create("port", **bound)["id"]
    tenants = [site.log_in(name).project_id for name in TENANTS]
    Population(engine, model, pods, tenants, networks_each=setting.size(100, 2)).load()


def _works(site: Site, top: Top) -> dict[str, list[Request]]:
    admin = top.neutron(site.log_in("admin"))
    clients = [top.neutron(site.log_in(name)) for name in TENANTS]
    ports = [(it, port) for it in clients for port in it("GET", "/ports")["ports"]]
    homes = list({port["network_id"]: it for it, port in ports}.items())
    ids = [(it, port["id"]) for it, port in ports]
    return {
        "Show a port": [Request(it, f"/ports/{id}") for it, id in ids],
        "Show a network": [Request(it, f"/networks/{id}") for id, it in homes],
        "List a network's ports": [Request(it, f"/ports?network_id={id}") for id, it in homes],
        "List a tenant's networks": [Request(it, "/networks") for it in clients],
        "A page of a tenant's ports": [Request(it, "/ports?limit=100") for it in clients],
        "A page of all ports": [Request(admin, f"/ports?limit=100&marker={id}") for _, id in ids],
        "Create a port": [Request(it, "/ports", {"port": {"network_id": id}}) for id, it in homes],
        "Create a network": [Request(it, "/networks", {"network": {}}) for it in clients],
    }
