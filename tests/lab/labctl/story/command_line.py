"""`trefoil init` and the operator's commands, against the real Keystone and pods."""

import json
import shlex
import tempfile
import tomllib
from pathlib import Path
from typing import Any

from .. import clients, layout, process, resources
from ..federation.plan import BINARIES
from ..progress import say
from .expect import eventually, expect, expect_equal
from .stage import Stage
from .tenant import unique

_CLOUDS = {"OS_CLIENT_CONFIG_FILE": str(layout.LAB_DIR / "clouds.yaml"), "OS_CLOUD": "admin"}


def operator(stage: Stage) -> None:
    """`trefoil init` and the commands for pods, gateways, bindings, jobs and networks work.

    They also work with an application credential.
    """
    _init(stage)
    _application_credential(stage)
    _pods(stage)
    _network(stage)


def _init(stage: Stage) -> None:
    """No second trefoil is started, since it would work on the same pods."""
    directory = stage.cleanup.enter_context(tempfile.TemporaryDirectory())
    config = Path(directory) / "trefoil.toml"
    said = _run(f"init --os-cloud trefoil --config {config} --pod Pod1=az1")
    expect(f"({said}) to register Pod1", "Registered pod Pod1 in zone az1." in said)
    others = ", ".join(layout.region(it) for it in layout.PODS[1:] if not layout.is_foreign(it))
    expect(f"({said}) to offer the other pods", f": {others}." in said and "Central" not in said)
    written = tomllib.loads(config.read_text())["keystone"]
    expect_equal("the service user", written, written | clients.credentials("trefoil"))
    shown = _json(f"pods show Pod1 --config {config}")
    expect_equal("the pod that it is shown", shown["pod_id"], stage.pod_ids()["pod1"])


def _application_credential(stage: Stage) -> None:
    keystone = stage.admin.keystone
    (admin,) = resources.listed(keystone, "user", name="admin")
    path = f"/users/{admin['id']}/application_credentials"
    new = {"application_credential": {"name": unique("cli")}}
    credential = keystone("POST", path, new)["application_credential"]
    stage.cleanup.callback(keystone.discard, f"{path}/{credential['id']}")
    variables = {
        "OS_AUTH_URL": layout.KEYSTONE_URL,
        "OS_APPLICATION_CREDENTIAL_ID": credential["id"],
        "OS_APPLICATION_CREDENTIAL_SECRET": credential["secret"],
    }
    pods = json.loads(_run("pods list --json", variables))
    health = {pod["region_name"]: pod["health"]["services"]["network"] for pod in pods}
    expect_equal("each pod's Neutron", health, {layout.region(pod): "up" for pod in layout.PODS})


def _pods(stage: Stage) -> None:
    """The catalog lacks the region, so its jobs fail."""
    region = unique("region")
    pod_id = _json(f"pods add {region}")["pod_id"]
    stage.cleanup.callback(resources.delete, stage.admin.trefoil, "pod", pod_id)
    changed = _json(f"pods set {region} --data-center dc")
    expect_equal("its data centre", changed["dc_name"], "dc")
    expect("it to be drained", _json(f"pods drain {region}")["maintenance"])
    redo = f"jobs redo --failed --pod {region}"
    eventually("whether a job is redone", lambda: bool(_json(redo)), True)
    _run(f"pods remove {region}")


def _network(stage: Stage) -> None:
    network = stage.demo.network()
    name = network["name"]
    east, west = stage.demo.pingable_guests(network, "az1", "az2")
    _run(f"jobs wait --resource {name}")
    east.reaches_at_mtu(west, network["mtu"])
    shown = _json(f"network show {name}")
    expect_equal("its pods", [pod["region_name"] for pod in shown["pods"]], ["Pod1", "Pod2"])
    expect_equal("its tunnels", [tunnel["state"] for tunnel in shown["tunnels"]], ["up"])
    say(_run(f"network show {name}"))

    project = resources.show(stage.admin.keystone, "project", stage.demo.project.id)["name"]
    _run(f"bindings remove {project} Pod1")
    _run(f"bindings add {project} Pod3")
    rows = _run(f"bindings list --project {project}").splitlines()[1:]
    expect_equal("its bindings", sorted(row.split()[1] for row in rows), ["Pod2", "Pod3"])

    active = next(it["host"] for it in shown["gateways"] if it["role"] == "active")
    stage.cleanup.callback(_run, f"gateways set {active} --drained no")
    drained = _json(f"gateways drain {active}")
    expect_equal("what it still forwards", drained["status"]["observed"]["active"], 0)
    east.reaches_at_mtu(west, network["mtu"])
    say(_run("gateways list"))


def _json(command: str) -> Any:
    return json.loads(_run(f"{command} --json"))


def _run(command: str, variables: dict[str, str] = _CLOUDS) -> str:
    say(f"  admin$ trefoil {command}")
    env = process.ENVIRONMENT | variables
    return process.output(BINARIES / "trefoil", *shlex.split(command), env=env)
