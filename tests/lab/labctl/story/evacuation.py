"""Volumes that follow their tenants' wishes into other pods, and a pod that is emptied."""

from concurrent.futures import ThreadPoolExecutor, wait
from functools import partial

from .. import layout, resources
from ..api import Cloud
from ..federation import setup
from ..progress import each
from . import operator
from .expect import eventually, expect, expect_equal
from .guest_moves import await_moves
from .openstack_cli import cli
from .router import Router, network, open_group
from .stage import Stage
from .tenant import unique

_SERVERS = 20
_WORKING = "preparing", "stopping", "copying", "starting"


def volume_moves(stage: Stage) -> None:
    """An attachment brings a volume to its server, and a clone and a restore go to other zones.

    An operator moves a volume that is not attached, and is refused one that is.
    """
    demo, cinder = stage.demo, stage.demo.cloud.cinder

    def made(kind: str, **fields: object) -> str:
        new = resources.temporary(stage.cleanup, cinder, kind, name=unique(kind), **fields)
        return str(resources.await_status(cinder, kind, new["id"], "available")["id"])

    def held() -> list[int]:
        cinders = (demo.project.member(pod).cinder for pod in layout.PODS)
        return [len(resources.listed(it, "volume")) for it in cinders]

    server = demo.boot("az3", demo.network())
    source = made("volume", size=1, availability_zone="az1")
    clone = made("volume", source_volid=source, availability_zone="az2")
    snapshot = made("snapshot", volume_id=source)
    restored = made("volume", snapshot_id=snapshot, availability_zone="az3")
    await_moves(stage)
    resources.await_status(demo.cloud.nova, "server", server, "ACTIVE")
    cli(demo.cloud, f"server add volume {server} {clone}")
    resources.await_status(cinder, "volume", clone, "in-use")
    await_moves(stage)

    fields = "availability_zone", "source_volid", "snapshot_id", "bootable", "metadata"
    for volume, wanted in (clone, (source, None)), (restored, (None, snapshot)):
        shown = resources.show(cinder, "volume", volume)
        expect_equal("the volume", tuple(map(shown.get, fields)), ("az3", *wanted, "false", {}))
    expect_equal("the volumes in each pod", held(), [1, 0, 2])

    operator.run("volumes", "move", clone, "--to=Pod1", exit_code=2)
    before = resources.show(cinder, "volume", restored)
    plan = operator.run("volumes", "move", restored, "--to=Pod2", "--dry-run")
    expect("the dry run to allow it", "can be moved" in plan)
    expect_equal("the volume after it", resources.show(cinder, "volume", restored), before)
    operator.run("volumes", "move", restored, "--to=Pod2")
    await_moves(stage)
    after = resources.show(cinder, "volume", restored)
    changed = {name for name in before if after[name] != before[name]} - {"updated_at"}
    expect_equal("what the move has changed", changed, {"availability_zone"})
    expect_equal("the volumes in each pod", held(), [1, 1, 1])


def _watched(stage: Stage, *words: str) -> tuple[str, tuple[int, int]]:
    """A command's output, and the most moves seen unended and working while it ran."""
    unended, working = 0, 0
    with ThreadPoolExecutor() as pool:
        command = pool.submit(operator.run, *words)
        while not wait([command], timeout=1).done:
            states = [it["state"] for it in resources.listed(stage.admin.trefoil, "move")]
            unended = max(unended, sum(it not in ("moved", "reverted") for it in states))
            working = max(working, sum(it in _WORKING for it in states))
    return command.result(), (unended, working)


def evacuation(stage: Stage) -> None:
    """A pod with 20 servers, a volume and a router is evacuated and removed.

    The servers keep their ids and addresses, and their router joins them in their new pod.
    """
    demo, nova, cinder = stage.demo, stage.demo.cloud.nova, stage.demo.cloud.cinder
    networks, group = [network(stage, 1), network(stage, 2)], open_group(stage)
    router = Router(stage, *networks)
    stage.cleanup.callback(setup.register)
    stage.limit_servers(_SERVERS)

    def boot(number: int) -> str:
        server = demo.boot("az2", networks[number % 2], groups=[group])
        return str(resources.await_status(nova, "server", server, "ACTIVE")["id"])

    def addresses() -> dict[str, object]:
        servers = nova("GET", "/servers/detail")["servers"]
        return {it["id"]: (it["status"], it["addresses"]) for it in servers}

    each(boot, range(_SERVERS), limit=4)
    volume = resources.temporary(stage.cleanup, cinder, "volume", size=1, availability_zone="az2")
    resources.await_status(cinder, "volume", volume["id"], "available")
    expect_equal("the router's pods", router.pods(), ["pod2"])
    before = addresses()

    plan = operator.run("pods", "evacuate", "Pod2", "--to=Pod1", "--dry-run")
    expect_equal("what can be moved", plan.count("can be moved"), _SERVERS + 1)
    expect_equal("the servers after the dry run", addresses(), before)
    pod = resources.show(stage.admin.trefoil, "pod", stage.pod_ids()["pod2"])
    expect("the dry run not to drain the pod", not pod["maintenance"])

    # The command asks for more than `jobs.max_moves`, which is 4.
    outcome, most = _watched(stage, "pods", "evacuate", "Pod2", "--to=Pod1", "--at-once=6")
    expect_equal("the most moves that were asked for, and that worked, at once", most, (6, 4))
    expect("the pod to be empty", "Pod Pod2 is empty" in outcome)
    operator.run("pods", "remove", "Pod2")

    await_moves(stage)
    expect_equal("the servers", addresses(), before)
    left = partial(resources.everybodys, Cloud("admin", "pod2").nova, "server")
    eventually("the servers in the pod", left, [])
    expect_equal("the router's pods", router.pods(), ["pod1"])
    in_pod = demo.project.member("pod1").nova("GET", "/servers/detail")["servers"]
    ends = (next(it["id"] for it in in_pod if own["name"] in it["addresses"]) for own in networks)
    (first,), (second,) = (demo.plug("az1", server) for server in ends)
    first.reaches(second)
