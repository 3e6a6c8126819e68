"""A pod that was away learns of all that it missed, with nobody's help."""

from .. import lifecycle, resources
from ..api import Cloud
from .expect import eventually, expect, expect_equal, refused
from .stage import Stage
from .tenant import unique


def stopped_pod(stage: Stage) -> None:
    """While a pod is stopped, work goes on in another; once started, it catches up unaided.

    All of pod 2's OpenStack services stop. Its packets keep flowing. It misses a rename, a deletion
    and a security group's new member.
    """
    demo, neutron, pod2 = stage.demo, stage.demo.cloud.neutron, Cloud("admin", "pod2").neutron
    network = demo.network()
    near, far = (demo.guest(zone, network) for zone in ("az1", "az2"))
    doomed = resources.create(neutron, "port", network_id=network["id"], name=unique("doomed"))
    resources.await_status(demo.cloud.nova, "server", demo.boot("az2", doomed), "ACTIVE")
    near.reaches(far)

    lifecycle.stop("pod2")
    try:
        near.reaches(far)
        newcomer = demo.guest("az1", network)
        newcomer.reaches(near)
        # Only pod 2's Neutron can let a new member of the default group in.
        expect("pod2 not to know the newcomer", newcomer.is_ignored_by(far.address()))
        renamed = {"name": unique("renamed")}
        resources.update(neutron, "network", network["id"], **renamed)
        resources.delete(neutron, "port", doomed["id"])
        with refused(409, naming="until its pod"):
            demo.port(network, fixed_ips=doomed["fixed_ips"])
        with refused(503, naming="pod"):
            demo.boot("az2", network)
    finally:
        lifecycle.start("pod2")

    eventually("the pods with the new name", lambda: stage.pods_holding(renamed), ["pod1", "pod2"])
    eventually("the copies", lambda: resources.listed(pod2, "port", name=doomed["name"]), [])
    eventually("the failed jobs", lambda: _failures(stage), [])
    newcomer.reaches(far)
    heir = demo.port(network, fixed_ips=doomed["fixed_ips"])
    expect_equal("the freed address", heir["fixed_ips"], doomed["fixed_ips"])


def _failures(stage: Stage) -> list[str]:
    jobs = resources.listed(stage.admin.trefoil, "job", project_id=stage.demo.project.id)
    return [job["error"] for job in jobs if job["attempts"]]
