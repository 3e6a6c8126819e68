"""From the fields of a boot to the actions on a running server."""

import base64

from .. import resources
from ..api import ApiError, Cloud, Resource
from ..progress import each
from .expect import eventually, expect, expect_equal, refused
from .servers import act, boot, host_of, pod_of, used
from .stage import Stage


def boot_fields(stage: Stage) -> None:
    """One request boots as many servers as the quota allows, and the pod gets their fields."""
    demo, nova = stage.demo, stage.demo.cloud.nova
    network, user_data = demo.network(), base64.b64encode(b"#!/bin/sh\n").decode()
    fields: Resource = {
        "description": "three of them",
        "tags": ["a", "b"],
        "accessIPv4": "192.0.2.1",
    }
    stage.limit_servers(3)

    boot(demo, "az2", networks="auto", min_count=2, max_count=5, user_data=user_data, **fields)

    servers = [server["id"] for server in resources.listed(nova, "server")]
    expect_equal("the number of servers", len(servers), 3)
    for server_id in servers:
        demo.adopt(server_id)
        shown = resources.await_status(nova, "server", server_id, "ACTIVE")
        expect_equal("its networks", list(shown["addresses"]), [network["name"]])
        in_pod = resources.show(Cloud("admin", "pod2").nova, "server", server_id)
        expect_equal("its fields in the pod", {name: in_pod[name] for name in fields}, fields)
        expect_equal("its user data", in_pod["OS-EXT-SRV-ATTR:user_data"], user_data)


def boots_race_for_quota(stage: Stage) -> None:
    """Of six boots at once in three pods, as many succeed as the quota allows."""
    demo = stage.demo
    stage.limit_servers(2)

    def status(zone: str) -> int:
        try:
            boot(demo, zone)
        except ApiError as error:
            return error.status
        return 202

    statuses = each(status, ["az1", "az2", "az3"] * 2)
    expect_equal("the answers", sorted(statuses), [202, 202, 403, 403, 403, 403])
    expect_equal("the servers that count", used(demo.cloud.nova, "Instances"), 2)


def consoles(stage: Stage) -> None:
    """A console's log and token are those of the server's pod."""
    nova, server = stage.demo.cloud.nova, boot(stage.demo, "az3")
    log = nova("POST", f"/servers/{server}/action", {"os-getConsoleOutput": {}})["output"]
    expect(f"the hypervisor's log, found {log!r}", "FAKE CONSOLE OUTPUT" in log)

    request = {"remote_console": {"protocol": "vnc", "type": "novnc"}}
    url = nova("POST", f"/servers/{server}/remote-consoles", request)["remote_console"]["url"]
    token = url.rpartition("token%3D")[2]
    opened = Cloud("admin", "pod3").nova("GET", f"/os-console-auth-tokens/{token}")["console"]
    expect_equal("the server that the console's token opens", opened["instance_uuid"], server)


def migration(stage: Stage) -> None:
    """A server migrates within its pod, live and cold, and stays reachable from another."""
    demo, admin = stage.demo, stage.admin.nova
    still, moving = demo.pingable_guests(demo.network(), "az1", "az2")
    server = moving.server_id

    def has_arrived(at: str) -> None:
        eventually("its host", lambda: host_of(server), at)
        resources.await_status(admin, "server", server, "ACTIVE")
        eventually("its port's host", lambda: _bound_to(stage, moving.port_id), at)
        demo.unplug(server)
        still.reaches(demo.plug("az2", server)[0])

    first = host_of(server)
    (second,) = {"pod2-host1", "pod2-host2"} - {first}
    with refused(400, naming="pod1-host1"):
        act(admin, server, **{"os-migrateLive": {"host": "pod1-host1", "block_migration": "auto"}})
    act(admin, server, **{"os-migrateLive": {"host": None, "block_migration": "auto"}})
    has_arrived(at=second)
    act(admin, server, migrate=None)
    resources.await_status(admin, "server", server, "VERIFY_RESIZE")
    act(admin, server, confirmResize=None)
    has_arrived(at=first)

    expect_equal("its pod", pod_of(server), "pod2")
    history = demo.cloud.nova("GET", f"/servers/{server}/os-instance-actions")["instanceActions"]
    wanted = {"create", "live-migration", "migrate", "confirmResize"}
    expect_equal("its actions", {entry["action"] for entry in history}, wanted)


def _bound_to(stage: Stage, port_id: str) -> str:
    return str(resources.show(stage.admin.neutron, "port", port_id)["binding:host_id"])
