"""A top whose database knows less than the pods hold."""

import contextlib
import sqlite3
import tempfile
from collections.abc import Iterator
from pathlib import Path

from .. import layout, lifecycle, resources
from ..api import ApiError, Cloud, Resource
from ..error import LabError
from ..federation import setup
from ..federation.plan import HOME, SQLITE, Plan
from .expect import eventually, expect, expect_equal, refused
from .stage import Stage

_TREFOIL = f"{layout.SHARED}/trefoil"


def restored_backup(stage: Stage) -> None:
    """On an older backup or an empty database, resyncs delete nothing of a newer network.

    Its pings still pass. Its VNI, a newer VLAN and a newer address are refused from the first
    request.
    """
    earlier = stage.demo.network(cidr="10.78.0.0/24")
    shelf = _back_up(stage)
    (shelf / "empty").touch()

    network = stage.demo.network()
    near, far = stage.demo.pingable_guests(network, "az1", "az2")
    near.reaches(far)
    vlan = stage.typed_network("vlan")
    stage.demo.guest("az2", vlan)
    (later_port,) = stage.demo.ports_of(stage.demo.guest("az2", earlier).server_id)
    eventually("the unfinished jobs", lambda: _unfinished(stage), [])
    held = _holdings(stage)
    network_as_admin = resources.show(stage.admin.neutron, "network", network["id"])

    for name in "backup", "empty":
        with _running_on(shelf / name):
            if name == "backup":
                _gives_out_nothing_twice(stage, [network_as_admin, vlan], later_port)
            setup.register()
            found = stage.admin.neutron.find(f"/networks/{network['id']}")
            expect_equal(f"the network in the {name} database", found, None)
            for _ in range(2):  # The first finds orphans, and the second would collect them.
                stage.resync()
                eventually("the resyncs", lambda: _resyncs(stage), ["SUCCESS"] * len(layout.PODS))
                eventually("the unfinished jobs", lambda: _unfinished(stage), [])
            expect_equal(f"what the {name} database cost", held - _holdings(stage), set())
            near.forget_neighbours()
            near.reaches(far)


def restored_beside_silent_pod(stage: Stage) -> None:
    """After a restore, a VLAN id and an address that an absent pod has are not given out.

    Only pod2 has changed since the backup, and it is away when trefoil starts.
    """
    demo, admin = stage.demo, stage.admin.neutron
    network = demo.network()
    eventually("the unfinished jobs", lambda: _unfinished(stage), [])
    shelf = _back_up(stage)
    vlan = stage.typed_network("vlan")
    (port,) = demo.ports_of(demo.guest("az2", network).server_id)
    demo.guest("az2", vlan)
    eventually("the unfinished jobs", lambda: _unfinished(stage), [])
    same_vlan = {key: it for key, it in vlan.items() if key.startswith("provider:")}

    def refusal() -> int | None:
        try:
            resources.create(admin, "network", **same_vlan)
        except ApiError as error:
            return error.status
        raise LabError("the VLAN id was given out a second time")

    lifecycle.stop("pod2/neutron")
    stage.cleanup.callback(lifecycle.start, "pod2/neutron")
    with _running_on(shelf / "backup"):
        expect_equal("the answer while pod2 is away", refusal(), 503)
        other = resources.create(demo.cloud.neutron, "port", network_id=network["id"])
        expect("another address", other["fixed_ips"] != port["fixed_ips"])
        lifecycle.start("pod2/neutron")
        eventually("the answer once pod2 is back", refusal, 409)


def _back_up(stage: Stage) -> Path:
    """Returns the folder that has the file `backup`."""
    plan = Plan.current()
    expect("the lab's top to use SQLite", plan and not plan.database)
    shelf = Path(stage.cleanup.enter_context(tempfile.TemporaryDirectory(dir=HOME)))
    with contextlib.closing(sqlite3.connect(SQLITE)) as live:
        live.execute("VACUUM INTO ?", [str(shelf / "backup")])
    return shelf


def _gives_out_nothing_twice(stage: Stage, networks: list[Resource], port: Resource) -> None:
    """From the first request on."""
    for network in networks:
        segment = {key: it for key, it in network.items() if key.startswith("provider:") and it}
        with refused(409, naming="is in use"):
            resources.create(stage.admin.neutron, "network", **segment)
    place = {"network_id": port["network_id"], "fixed_ips": port["fixed_ips"]}
    with refused(409, naming="still in use in a pod"):
        resources.create(stage.demo.cloud.neutron, "port", **place)


@contextlib.contextmanager
def _running_on(database: Path) -> Iterator[None]:
    today = database.with_name("today")
    _exchange(outgoing=today, incoming=database)
    try:
        yield
    finally:
        _exchange(outgoing=database, incoming=today)


def _exchange(outgoing: Path, incoming: Path) -> None:
    lifecycle.stop(_TREFOIL)
    for source, target in (SQLITE, outgoing), (incoming, SQLITE):
        for ending in "", "-wal", "-shm":
            with contextlib.suppress(FileNotFoundError):
                Path(f"{source}{ending}").rename(f"{target}{ending}")
    lifecycle.start(_TREFOIL)


def _resyncs(stage: Stage) -> list[str]:
    jobs = stage.admin.trefoil("GET", "/jobs?all_projects=true&kind=resync")["jobs"]
    return [job["status"] for job in jobs]


def _unfinished(stage: Stage) -> list[tuple[str, str]]:
    jobs = resources.listed(stage.admin.trefoil, "job", all_projects="true", pending="true")
    return [(job["kind"], job["error"]) for job in jobs]


def _holdings(stage: Stage) -> set[tuple[str, str, str]]:
    return {
        (pod, kind, found["id"])
        for pod in layout.PODS
        for kind in ("network", "subnet", "port", "security_group")
        for found in resources.listed(
            Cloud("admin", pod).neutron, kind, project_id=stage.demo.project.id_in(pod)
        )
    }
