"""Prints, as JSON, what the router and the DHCPv6 server behind eth0 tell a host (RFC 8415)."""

import json
import os
import socket
import struct
from collections.abc import Iterator

_ROUTER_SOLICITATION, _ROUTER_ADVERTISEMENT = 133, 134
_MANAGED, _OTHER = 0x80, 0x40
_SOLICIT, _INFORMATION_REQUEST = 1, 11
_CLIENT_ID, _IA_NA, _IA_ADDRESS, _OPTION_REQUEST, _DNS_SERVERS = 1, 3, 5, 6, 23

_LINK = socket.if_nametoindex("eth0")


def main() -> None:
    socket.setdefaulttimeout(3)
    flags = _advertised_flags()
    told: dict[str, object] = {"managed": bool(flags & _MANAGED), "other": bool(flags & _OTHER)}
    if flags & (_MANAGED | _OTHER):
        options = _ask_dhcp(for_address=bool(flags & _MANAGED))
        servers = options.get(_DNS_SERVERS, b"")
        told["dns"] = [_address(servers[at:]) for at in range(0, len(servers), 16)]
        if _IA_NA in options:
            told["address"] = _address(dict(_options(options[_IA_NA][12:]))[_IA_ADDRESS])
    print(json.dumps(told))


def _advertised_flags() -> int:
    with socket.socket(socket.AF_INET6, socket.SOCK_RAW, socket.IPPROTO_ICMPV6) as icmp:
        icmp.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_MULTICAST_HOPS, 255)
        icmp.sendto(struct.pack("!B7x", _ROUTER_SOLICITATION), ("ff02::2", 0, 0, _LINK))
        while (message := icmp.recv(1500))[0] != _ROUTER_ADVERTISEMENT:
            pass
        return message[5]


def _ask_dhcp(for_address: bool) -> dict[int, bytes]:
    options = {
        _CLIENT_ID: struct.pack("!HH", 3, 1) + os.urandom(6),
        _OPTION_REQUEST: struct.pack("!H", _DNS_SERVERS),
    }
    if for_address:
        options[_IA_NA] = struct.pack("!I8x", 1)
    message = bytes([_SOLICIT if for_address else _INFORMATION_REQUEST]) + os.urandom(3)
    for code, value in options.items():
        message += struct.pack("!HH", code, len(value)) + value
    with socket.socket(socket.AF_INET6, socket.SOCK_DGRAM) as udp:
        udp.bind(("::", 546))
        udp.sendto(message, ("ff02::1:2", 547, 0, _LINK))
        return dict(_options(udp.recv(1500)[4:]))


def _options(data: bytes) -> Iterator[tuple[int, bytes]]:
    while data:
        code, length = struct.unpack_from("!HH", data)
        yield code, data[4 : 4 + length]
        data = data[4 + length :]


def _address(data: bytes) -> str:
    return socket.inet_ntop(socket.AF_INET6, data[:16])


if __name__ == "__main__":
    main()
