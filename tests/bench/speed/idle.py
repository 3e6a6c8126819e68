"""What a process costs, itself and its pods, while nobody asks anything of it."""

import statistics
import time
from collections.abc import Iterator

from . import database
from .setting import Setting, millis, table
from .site import simulated
from .top import memory, serving

_RESYNC_SECONDS = 2
# Between two jobs, in a resync that finds all of them new.
_SPACING_SECONDS = 0.05


def run(setting: Setting) -> None:
    table("An idle process", ("Database", "Ready after", "Resident"), _processes(setting))
    rows = (row for engine in database.both(setting.home) for row in _resyncs(setting, engine))
    table("An idle resync", ("Database", "Ports in the pod", "Calls to the pod"), rows)


def _processes(setting: Setting) -> Iterator[list[str]]:
    with simulated(setting, 3) as site:
        for engine in database.both(setting.home):
            with serving(setting, site, engine) as top:
                top.register_pods()
            starts = []
            for _ in range(setting.size(9)):
                with serving(setting, site, engine) as top:
                    starts.append(top.seconds_to_ready)
            with serving(setting, site, engine, _RESYNC_SECONDS) as top:
                time.sleep(setting.size(5))
                yield [top.name, millis(statistics.median(starts)), memory(top.pid)]


def _resyncs(setting: Setting, engine: database.Database) -> Iterator[list[str]]:
    ports = 0
    with simulated(setting, 1) as site, serving(setting, site, engine, _RESYNC_SECONDS) as top:
        top.register_pods()
        neutron = top.neutron(site.log_in("admin"))
        port = {"network_id": neutron.network(), "binding:host_id": "pod1-host1"}
        for more in [10] if setting.is_quick else [60, 540]:
            neutron("POST", "/ports", {"ports": [port] * more})
            ports, periods = ports + more, setting.size(4)
            # A job runs when its copy is first listed, and again if the copy has changed since.
            time.sleep(2 * ports * _SPACING_SECONDS + periods * _RESYNC_SECONDS)
            site.calls()
            time.sleep(periods * _RESYNC_SECONDS)
            yield [top.name, str(ports), f"{site.calls() / periods:.0f}"]
