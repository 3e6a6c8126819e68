"""A VLAN device for kernels that have none: `vlan.py PARENT TAG NAME`.

It makes the tap device NAME, and carries its frames over PARENT with the tag.
"""

import contextlib
import fcntl
import os
import select
import socket
import struct
import sys

_ALL_PROTOCOLS = 3
_SOL_PACKET, _AUXDATA = 263, 8
_TUNSETIFF, _TAP_WITHOUT_HEADER = 0x400454CA, 0x1002
_AUXDATA_LAYOUT = struct.Struct("IIIHHHH")
_MACS = 12


def carry(parent: str, tag: int, name: str) -> None:
    wire = socket.socket(socket.AF_PACKET, socket.SOCK_RAW)
    wire.setsockopt(_SOL_PACKET, _AUXDATA, 1)
    wire.bind((parent, _ALL_PROTOCOLS))
    tap = os.open("/dev/net/tun", os.O_RDWR)
    fcntl.ioctl(tap, _TUNSETIFF, struct.pack("16sH", name.encode(), _TAP_WITHOUT_HEADER))
    while True:
        ready, _, _ = select.select([wire.fileno(), tap], [], [])
        # Either device may be down.
        with contextlib.suppress(OSError):
            if tap in ready:
                frame = os.read(tap, 65535)
                wire.send(frame[:_MACS] + struct.pack("!HH", 0x8100, tag) + frame[_MACS:])
            else:
                # The kernel has taken the tag out of the frame.
                frame, notes, _, _ = wire.recvmsg(65535, socket.CMSG_SPACE(_AUXDATA_LAYOUT.size))
                if _AUXDATA_LAYOUT.unpack(notes[0][2])[5] & 0xFFF == tag:
                    os.write(tap, frame)


if __name__ == "__main__":
    carry(sys.argv[1], int(sys.argv[2]), sys.argv[3])
