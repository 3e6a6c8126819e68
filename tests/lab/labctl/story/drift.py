"""Changes made in a pod behind the top's back."""

import json
import subprocess

from .. import resources
from ..api import Cloud
from ..federation.plan import BINARIES, HOME
from .expect import eventually, expect, expect_equal
from .stage import Stage


def drift(stage: Stage) -> None:
    """`trefoil audit` reports a changed copy and an orphan, and a resync repairs both.

    The audit touches neither.
    """
    demo, pod = stage.demo, Cloud("admin", "pod3").neutron
    network = demo.network()
    server = demo.boot("az3", network)
    resources.await_status(demo.cloud.nova, "server", server, "ACTIVE")
    eventually("the audit's findings", lambda: _findings(network["id"], server), [])

    (copy,) = stage.copies(network, "pod3")
    resources.update(pod, "network", copy["id"], mtu=1300)
    marked = {name: copy[name] for name in ("description", "project_id")}
    twin = resources.temporary(stage.cleanup, pod, "network", **marked)

    found = _findings(network["id"], server)
    for words in '{"mtu":1390}', f"copy {twin['id']} has no record, and is unused":
        expect(f"{words} among {found}", any(words in finding for finding in found))
    expect_equal("the MTU after the audit", resources.show(pod, "network", copy["id"])["mtu"], 1300)

    stage.resync()
    eventually("the twin", lambda: pod.find(f"/networks/{twin['id']}"), None)
    eventually("the MTU", lambda: resources.show(pod, "network", copy["id"])["mtu"], 1390)


def deleted_in_pod(stage: Stage) -> None:
    """A server deleted in its pod frees the port it was given, and loses the one made for it."""
    demo, network = stage.demo, stage.demo.network()
    brought = demo.port(network)
    server = demo.boot("az1", network, brought)
    resources.await_status(demo.cloud.nova, "server", server, "ACTIVE")
    (made,) = (port for port in demo.ports_of(server) if port["id"] != brought["id"])

    resources.delete(demo.project.member("pod1").nova, "server", server)
    stage.resync()
    eventually("the server's ports", lambda: demo.ports_of(server), [])
    expect_equal("the port made for it", demo.cloud.neutron.find(f"/ports/{made['id']}"), None)
    expect("the tenant's own port to stay", demo.cloud.neutron.find(f"/ports/{brought['id']}"))


def server_without_port(stage: Stage) -> None:
    """`trefoil audit` names a server whose port was deleted in its pod."""
    demo, pod = stage.demo, Cloud("admin", "pod2").neutron
    server = demo.boot("az2", demo.network())
    resources.await_status(demo.cloud.nova, "server", server, "ACTIVE")
    eventually("the audit's findings", lambda: _findings(server), [])

    (port,) = demo.ports_of(server)
    (copy,) = resources.listed(pod, "port", device_id=server)
    resources.delete(pod, "port", copy["id"])
    expect_equal(
        "the findings", _findings(server), [f"server {server}: lacks its port {port['id']}"]
    )


def _findings(*ids: str) -> list[str]:
    """Those about these resources. Other scenarios' may be changing."""
    command = [str(BINARIES / "trefoil"), "audit", "--json", f"--config={HOME / 'trefoil.toml'}"]
    done = subprocess.run(command, capture_output=True, text=True)
    expect(f"the audit to run: {done.stderr}", done.returncode in (0, 3))
    lines = [f"{found['subject']}: {found['finding']}" for found in json.loads(done.stdout)]
    return [line for line in lines if any(id_ in line for id_ in ids)]
