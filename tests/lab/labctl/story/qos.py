"""QoS policies, measured by what arrives."""

import json
import subprocess
from functools import partial

from .. import layout, process, resources
from ..api import Cloud, Resource
from ..namespace import Namespace
from ..progress import say, wait_for
from .expect import eventually, expect
from .guest import Guest
from .north_south import INTERNET, public_network
from .router import Router
from .stage import Stage
from .tenant import unique

_LIMIT_KBPS = 2000
_OFFERED_KBPS = 10 * _LIMIT_KBPS
_MARK = 26


def qos_policies(stage: Stage) -> None:
    """A bandwidth limit and a DSCP mark hold in each kind of pod, for a port and for a network.

    A network's limit applies to each server, and not to its L2 gateways.
    """
    demo, neutron = stage.demo, stage.demo.cloud.neutron
    policy = _policy(stage)
    rules = f"/qos/policies/{policy['id']}/dscp_marking_rules"
    stage.admin.neutron("POST", rules, {"dscp_marking_rule": {"dscp_mark": _MARK}})
    network, group = demo.network(), _admitting_all(stage)
    guests = [demo.guest(layout.zone(pod), network, group) for pod in layout.PODS]
    pairs = list(zip(guests, guests[1:] + guests[:1], strict=True))

    for guest, far in pairs:
        far.reaches(guest)
        _await_rate(far, guest, guest.address(), is_limited=False)
        resources.update(neutron, "port", guest.port_id, qos_policy_id=policy["id"])
        _await_rate(far, guest, guest.address(), is_limited=True)
        eventually(f"{guest.name}'s packets to be marked", partial(_is_marked, guest, far), True)
        resources.update(neutron, "port", guest.port_id, qos_policy_id=None)
        eventually(f"{guest.name}'s packets to be marked", partial(_is_marked, guest, far), False)

    resources.update(neutron, "network", network["id"], qos_policy_id=policy["id"])
    for guest, far in pairs:
        _await_rate(far, guest, guest.address(), is_limited=True)
    # A port's own policy overrides the network's, so only a gateway could still limit these.
    unlimited = resources.temporary(stage.cleanup, stage.admin.neutron, "policy", shared=True)
    for guest in guests:
        resources.update(neutron, "port", guest.port_id, qos_policy_id=unlimited["id"])
    for guest, far in pairs:
        _await_rate(far, guest, guest.address(), is_limited=False)
    for guest in guests:
        demo.delete_server(guest.server_id)
    resources.update(neutron, "network", network["id"], qos_policy_id=None)
    for pod in layout.PODS:
        listed = partial(resources.listed, Cloud("admin", pod).neutron, "policy")
        eventually(f"the policy's copies in {pod}", partial(listed, name=policy["name"]), [])


def floating_ip_qos(stage: Stage) -> None:
    """A floating IP's limit holds for a server in another pod than the hub, which has OVN."""
    demo, policy = stage.demo, _policy(stage)
    public = public_network(stage, stage.admin.neutron, availability_zone_hints=["Pod1"])
    network = demo.network()
    Router(stage, network).set_gateway(public)
    guest = demo.guest("az3", network, _admitting_all(stage))
    floating = demo.create("floatingip", floating_network_id=public["id"], port_id=guest.port_id)
    address = floating["floating_ip_address"]
    INTERNET.await_reply(address)
    _await_rate(INTERNET, guest, address, is_limited=False)
    resources.update(demo.cloud.neutron, "floatingip", floating["id"], qos_policy_id=policy["id"])
    _await_rate(INTERNET, guest, address, is_limited=True)


def _policy(stage: Stage) -> Resource:
    neutron = stage.admin.neutron
    policy = resources.temporary(stage.cleanup, neutron, "policy", name=unique("qos"), shared=True)
    rule = {"max_kbps": _LIMIT_KBPS, "max_burst_kbps": _LIMIT_KBPS // 4, "direction": "ingress"}
    path = f"/qos/policies/{policy['id']}/bandwidth_limit_rules"
    neutron("POST", path, {"bandwidth_limit_rule": rule})
    return policy


def _admitting_all(stage: Stage) -> Resource:
    group = stage.demo.group("all")
    stage.demo.allow(group, remote_ip_prefix="0.0.0.0/0")
    return group


def _await_rate(sender: Namespace, receiver: Guest, address: str, is_limited: bool) -> None:
    def holds() -> bool:
        kbps = _received_kbps(sender, receiver, address)
        say(f"{receiver.name} receives {kbps:.0f} of {_OFFERED_KBPS} kbit/s")
        return _LIMIT_KBPS / 2 < kbps < _LIMIT_KBPS * 1.5 if is_limited else kbps > _LIMIT_KBPS * 3

    wait_for(f"{receiver.name} to be {'' if is_limited else 'un'}limited", holds, timeout=90)


def _received_kbps(sender: Namespace, receiver: Guest, address: str) -> float:
    """Over UDP, so that losses do not slow the sender down."""
    argv = receiver.command("iperf3", "--server", "--one-off", "--forceflush")
    with subprocess.Popen(
        argv, env=process.ENVIRONMENT, stdout=subprocess.PIPE, text=True
    ) as server:
        try:
            assert server.stdout
            expect("iperf3 to listen", any("listening" in line for line in server.stdout))
            options = "--udp", f"--bitrate={_OFFERED_KBPS}K", "--length=1200", "--time=3", "--json"
            sent = sender.attempt("timeout", "30", "iperf3", "--client", address, *options)
        finally:
            server.terminate()
    if sent.returncode != 0:
        return 0
    return (
        float(json.loads(sent.stdout)["end"].get("sum_received", {}).get("bits_per_second", 0))
        / 1000
    )


def _is_marked(sender: Guest, receiver: Guest) -> bool:
    with receiver.capture("eth0", "in", f"icmp and ip[1] >> 2 = {_MARK}") as marked:
        sender.reaches(receiver)
    return marked.packets > 0
