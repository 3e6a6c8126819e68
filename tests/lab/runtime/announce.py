"""Sends on eth0 what a DHCP server, a DHCPv6 server and a router would. No host acts on it."""

import socket
import struct

_LINK = socket.if_nametoindex("eth0")
_ROUTER_ADVERTISEMENT = 134
_DHCP_REPLY = _DHCPV6_ADVERTISE = b"\x02"

with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as udp:
    udp.setsockopt(socket.SOL_SOCKET, socket.SO_BROADCAST, 1)
    udp.setsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, b"eth0")
    udp.bind(("", 67))
    udp.sendto(_DHCP_REPLY.ljust(300, b"\0"), ("255.255.255.255", 68))

with socket.socket(socket.AF_INET6, socket.SOCK_DGRAM) as udp:
    udp.bind(("::", 547))
    udp.sendto(_DHCPV6_ADVERTISE.ljust(4, b"\0"), ("ff02::1", 546, 0, _LINK))

with socket.socket(socket.AF_INET6, socket.SOCK_RAW, socket.IPPROTO_ICMPV6) as icmp:
    icmp.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_MULTICAST_HOPS, 255)
    icmp.sendto(struct.pack("!B15x", _ROUTER_ADVERTISEMENT), ("ff02::1", 0, 0, _LINK))
