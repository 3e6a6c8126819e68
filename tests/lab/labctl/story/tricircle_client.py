"""Every command of the stock Tricircle client, against the Admin API."""

import json
import shlex
import uuid
from typing import Any

from .. import clients, layout, process, resources, tools
from ..error import LabError
from ..progress import say
from .expect import eventually, expect, expect_equal
from .stage import Stage
from .tenant import unique


def tricircle_client(stage: Stage) -> None:
    """Every command of the stock `tricircleclient` works."""
    pod_id = _pods(stage)
    _routings(stage, pod_id)
    _jobs(stage, pod_id)
    _run(f"pod delete {pod_id}")
    expect("the deleted pod to be gone", pod_id not in stage.pod_ids().values())


def _pods(stage: Stage) -> str:
    """Registers a pod that the catalog lacks, so that its jobs fail and nothing lands there."""
    region = unique("region")
    options = f"--availability-zone {region} --pod-availability-zone nova --data-center dc"
    pod_id: str = _json(f"pod create --region-name {region} {options}")["pod_id"]
    stage.cleanup.callback(resources.delete, stage.admin.trefoil, "pod", pod_id)
    expect_equal("the pod's data centre", _json(f"pod show {pod_id}")["dc_name"], "dc")
    expect("the pod to be listed", {"ID": pod_id, "Region Name": region} in _json("pod list"))
    _refused(f"pod create --region-name {region} {options}", "Record already exists (HTTP 409)")
    return pod_id


def _routings(stage: Stage, pod_id: str) -> None:
    top_id, project = uuid.uuid4(), f"--project-id {stage.admin.project_id}"
    names = f"--top-id {top_id} --bottom-id first --pod-id {pod_id} --resource-type router"
    routing = _json(f"routing create {names} {project}")["id"]
    stage.cleanup.callback(resources.delete, stage.admin.trefoil, "routing", routing)
    _run(f"routing update --bottom-id second {routing}")
    shown = _json(f"routing show {routing}")
    expect_equal("the routing's bottom id", shown["bottom_id"], "second")
    found = _json(f"routing list --top-id {top_id} --created-at '{shown['created_at']}' --limit 5")
    expect_equal("the routings listed", [row["ID"] for row in found], [routing])
    _refused(f"pod delete {pod_id}", "holds 1 routing")
    _run(f"routing delete {routing}")


def _jobs(stage: Stage, dead_pod_id: str) -> None:
    api, project_id = stage.admin.trefoil, stage.demo.project.id
    network = stage.demo.network()
    stage.demo.boot("az1", network)
    target = f"--pod_id {stage.pod_ids()['pod1']} --network_id {network['id']}"
    job = _json(f"job create --type update_network --project_id {project_id} {target}")["id"]
    eventually("the job's status", lambda: resources.show(api, "job", job)["status"], "SUCCESS")
    listed = _json(f"job list --project-id {project_id} --type update_network --status success")
    expect("the job to be listed", job in [row["ID"] for row in listed])
    _refused(f"job redo {job}", "cannot be redone")

    for example in {found["type"]: found for found in _all_jobs(stage)}.values():
        expect_equal("a job's kind", _json(f"job show {example['id']}")["kind"], example["kind"])

    def failed() -> list[str]:
        jobs = _all_jobs(stage, pod_id=dead_pod_id, status="FAIL")
        return [found["id"] for found in jobs if found["kind"] == "flavor"]

    eventually("whether a job has failed in the pod that is not there", lambda: any(failed()), True)
    job = failed()[0]
    _run(f"job redo {job}")
    eventually("whether it has failed again", lambda: job in failed(), True)
    _run(f"job delete {job}")
    expect_equal("the deleted job", api.find(f"/jobs/{job}"), None)


def _all_jobs(stage: Stage, **filters: str) -> list[dict[str, Any]]:
    return resources.listed(stage.admin.trefoil, "job", all_projects="true", **filters)


def _refused(command: str, naming: str) -> None:
    try:
        _run(command)
    except LabError as error:
        expect(f"({error}) to mention {naming}", naming in str(error))
    else:
        raise LabError(f"expected `{command}` to fail")


def _json(command: str) -> Any:
    return json.loads(_run(command, "--format=json"))


def _run(command: str, *options: str) -> str:
    say(f"  admin$ openstack multiregion networking {command}")
    env = process.ENVIRONMENT | clients.variables("admin", layout.region(layout.SHARED))
    python = tools.TRICIRCLE_CLIENT.bin() / "python"
    shell = python, "-m", "openstackclient.shell", "multiregion", "networking"
    return process.output(*shell, *shlex.split(command), *options, env=env)
