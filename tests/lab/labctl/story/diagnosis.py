"""`trefoil trace` agrees with real pings, and `trefoil doctor` measures the real WAN."""

import json
import re
import subprocess
from collections.abc import Callable
from functools import partial
from typing import Any

from .. import outage, resources
from ..api import Cloud, Resource
from ..federation.plan import BINARIES, HOME
from ..namespace import Namespace
from .expect import eventually, expect, expect_equal
from .guest import Guest
from .router import Router, await_advertisement, guests, network
from .stage import Stage


def trace(stage: Stage) -> None:
    """`trefoil trace` agrees with real pings while one part after another is broken.

    The parts are a copy, the WAN, a router and a security group.
    """
    wide, narrow = network(stage, 1, slaac=True), network(stage, 2, "az2", slaac=True)
    apart = network(stage, 3, "az3")
    Router(stage, wide, narrow, apart)
    near, far, bridged = guests(stage, [("az1", wide), ("az2", narrow), ("az3", apart)])
    for guest in near, far:
        await_advertisement(guest)
    _await_open(near, far, version=6)
    _await_open(near, bridged)
    _await_open(near, far)

    pod = Cloud("admin", "pod2").neutron
    (port,) = resources.listed(pod, "port", mac_address=far.mac)
    set_port = partial(resources.update, pod, "port", port["id"])
    _await_blocked(near, far, "copies: .*disabled", partial(set_port, admin_state_up=False))
    set_port(admin_state_up=True)
    _await_open(near, far)

    with outage.cut_off("pod1", None, "wan"):
        _await_blocked(near, far, "gateways: no heartbeats pass")
    _await_open(near, far)

    def detach() -> None:
        owner = {"network_id": port["network_id"], "device_owner": "network:router_interface"}
        for found in resources.listed(pod, "port", **owner):
            if router_id := found["device_id"]:
                action = f"/routers/{router_id}/remove_router_interface"
                pod("PUT", action, {"port_id": found["id"]})

    def remove_rules(cloud: Cloud, holder: Resource) -> None:
        (group,) = holder["security_groups"]
        inward = {"security_group_id": group, "direction": "ingress"}
        for rule in resources.listed(cloud.neutron, "security_group_rule", **inward):
            cloud.neutron.discard(f"/security-group-rules/{rule['id']}")

    _await_blocked(near, far, "routers: lacks its interface 10.77.2.1", detach)
    in_pod = partial(remove_rules, Cloud("admin", "pod2"), port)
    _await_blocked(near, far, "groups: .*Pod2 lacks the rule", in_pod)
    stage.resync()
    _await_open(near, far)

    remove_rules(stage.demo.cloud, resources.show(stage.demo.cloud.neutron, "port", far.port_id))
    _await_blocked(near, far, "groups: no rule of .* admits ICMP echo")


def doctor(_: Stage) -> None:
    """`trefoil doctor` passes the lab, and finds a WAN link whose MTU has been lowered."""
    healthy = _trefoil("doctor", "--timeout=60")
    # The lab serves no metadata, and every pod calls its zone `nova`.
    doubts = [it for it in healthy if it["status"] != "ok"]
    expect_equal(
        f"what is not ok in {doubts}",
        [(it["subject"], it["check"], it["status"]) for it in doubts],
        [(f"Pod{n}", check, "warning") for n in (1, 2, 3) for check in ("zone", "metadata")],
    )
    expect("both names of the zone", re.match("guests read nova .* says az1", doubts[0]["finding"]))
    paths = [it["finding"].split(" (")[0] for it in healthy if it["check"] == "path-mtu"]
    passes = "9216 bytes pass inside WireGuard, in fragments if need be"
    expect_equal("each gateway's paths", paths, [passes] * 6)

    # No gateway's own link changes, and nothing tells the sender.
    uplink = partial(Namespace("fabric").run, "ip", "link", "set", "pod2-uplink", "mtu")
    try:
        uplink("1400")
        failed = [it for it in _trefoil("doctor", "--timeout=60") if it["status"] == "failed"]
    finally:
        uplink("1500")
    expect_equal("the checks that fail", [it["check"] for it in failed], ["path-mtu"] * 6)
    for found in failed:
        # WireGuard takes 60 bytes, and a veth also passes the four of a VLAN tag.
        expect(f"the new MTU in {found}", re.match("only 134[04] bytes pass", found["finding"]))
        peers = set(re.findall(r"(pod\d)-host", found["finding"]))
        wanted = {"pod1", "pod3"} if found["subject"].startswith("Pod2") else {"pod2"}
        expect_equal(f"the pods that {found['subject']} names", peers, wanted)


def _await_open(source: Guest, target: Guest, version: int = 4) -> None:
    def look() -> tuple[bool, str]:
        is_answered = source.ping(target.address(version)).returncode == 0
        return is_answered, _conclusion(source, target, version)

    eventually(f"the ping and the trace to {target.address(version)}", look, (True, "open"))


def _await_blocked(
    source: Guest, target: Guest, cause: str, damage: Callable[[], None] = lambda: None
) -> None:
    """`damage` is done before each look, since a resync may undo it at any time."""

    def look() -> tuple[bool, str]:
        damage()
        is_answered = not source.is_ignored_by(target.address())
        conclusion = _conclusion(source, target, 4)
        return is_answered, cause if re.match(cause, conclusion) else conclusion

    eventually("the ping and the trace", look, (False, cause))


def _conclusion(source: Guest, target: Guest, version: int) -> str:
    found = _trefoil("trace", source.server_id, target.port_id, f"--ip-version={version}")
    status = {"blocked": "failed", "unknown": "unchecked"}.get(found["verdict"])
    named = [f"{it['check']}: {it['finding']}" for it in found["steps"] if it["status"] == status]
    return named[0] if named else str(found["verdict"])


def _trefoil(*words: str) -> Any:
    command = [str(BINARIES / "trefoil"), *words, "--json", f"--config={HOME / 'trefoil.toml'}"]
    done = subprocess.run(command, capture_output=True, text=True)
    expect(f"{words[0]} to run: {done.stderr}", done.stdout)
    return json.loads(done.stdout)
