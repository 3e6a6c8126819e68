"""DNS names of ports and domains of networks."""

from functools import partial

from .. import layout, resources
from ..api import Cloud
from .expect import eventually, expect_equal
from .guest import Guest
from .stage import Stage

_QUERY = """
import sys, dns.message, dns.query
reply = dns.query.udp(dns.message.make_query(sys.argv[1], "A"), sys.argv[2], timeout=2)
print(reply.answer[0][0])
"""


def dns_names(stage: Stage) -> None:
    """In each kind of pod, a port has its own name or else its server's.

    With OVN a neighbour resolves them. The lab's DHCP agents serve no DNS.
    """
    demo, neutron = stage.demo, stage.demo.cloud.neutron
    network = demo.network()
    resources.update(neutron, "network", network["id"], dns_domain="blue.example.")
    for pod in layout.PODS:
        zone, port = layout.zone(pod), demo.port(network, dns_name=f"web-{pod}")
        (named,), plain = demo.plug(zone, demo.boot(zone, port)), demo.guest(zone, network)
        hostname = resources.show(demo.cloud.nova, "server", plain.server_id)["name"]
        for guest, other, name in (named, plain, port["dns_name"]), (plain, named, hostname):
            for cloud in demo.cloud, Cloud("admin", pod):
                eventually("its full name", partial(_fqdn, cloud, guest), f"{name}.lab.example.")
            if pod != layout.OVS_POD:
                for asked in name, f"{name}.lab.example", f"{name}.blue.example":
                    lookup = partial(_resolve, other, asked, guest.address())
                    eventually(f"the address of {asked}", lookup, guest.address())

        demo.delete_server(named.server_id)
        kept = resources.show(neutron, "port", port["id"])["dns_name"]
        expect_equal("the name of a port that has lost its server", kept, port["dns_name"])


def _fqdn(cloud: Cloud, guest: Guest) -> str:
    (port,) = resources.listed(cloud.neutron, "port", mac_address=guest.mac)
    return str(port["dns_assignment"][0]["fqdn"])


def _resolve(guest: Guest, name: str, via: str) -> str:
    """OVN answers for the names that it knows, whichever address the query goes to."""
    return guest.attempt("/usr/bin/python3", "-c", _QUERY, name, via).stdout.strip()
