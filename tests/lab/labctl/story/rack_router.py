"""The operator's router between racks: a namespace with a leg on each segment's VLAN."""

import ipaddress
import secrets
from contextlib import ExitStack

from .. import dataplane, layout, process
from ..api import Resource
from ..namespace import Namespace


class RackRouter(Namespace):
    """Each rack has one host, whose bridge for the rack stands in for the rack's switch."""

    def __init__(self, cleanup: ExitStack) -> None:
        super().__init__(f"rack-router-{secrets.token_hex(3)}")
        self._cleanup = cleanup
        process.output("ip", "netns", "add", layout.namespace(self.name))
        cleanup.callback(process.output, "ip", "netns", "del", layout.namespace(self.name))
        self.run("sysctl", "-qw", "net.ipv4.ip_forward=1", "net.ipv6.conf.all.forwarding=1")

    def connect(self, pod: str, host: str, segment: Resource, subnet: Resource) -> None:
        """Become the subnet's gateway, on an access port with the segment's VLAN."""
        leg, switch = f"rr{secrets.token_hex(4)}", Namespace(host)
        bridge = "br-" + segment["physical_network"].partition("#")[0]
        peer = "peer", "name", leg, "netns", layout.namespace(self.name)
        switch.run("ip", "link", "add", "name", leg, "type", "veth", *peer)
        # The userspace datapath completes no checksums, and the host's kernel must stay silent.
        for end in switch, self:
            end.run("ethtool", "-K", leg, "tx", "off")
        switch.run("sysctl", "-qw", f"net.ipv6.conf.{leg}.disable_ipv6=1")
        switch.run("ip", "link", "set", leg, "arp", "off", "up")
        vsctl = "exec", pod, host, "ovs-vsctl"
        dataplane.script(*vsctl, "add-port", bridge, leg, f"tag={segment['segmentation_id']}")
        self._cleanup.callback(dataplane.script, *vsctl, "del-port", leg)

        length = ipaddress.ip_network(subnet["cidr"]).prefixlen
        self.run("ip", "link", "set", leg, "up")
        self.run("ip", "address", "add", f"{subnet['gateway_ip']}/{length}", "dev", leg)
