"""Somebody on the WAN. `record FILE` keeps frames until killed; `replay FILE` sends them again."""

import socket
import sys
from pathlib import Path

_ALL = socket.htons(3)

action, path, device = sys.argv[1], Path(sys.argv[2]), sys.argv[3]
wire = socket.socket(socket.AF_PACKET, socket.SOCK_RAW, _ALL)
wire.bind((device, 0))
if action == "record":
    with path.open("w", buffering=1) as frames:
        while True:
            print(wire.recv(1 << 17).hex(), file=frames)
else:
    for line in path.read_text().split():
        frame = bytes.fromhex(line)
        if len(frame) <= 1514:
            wire.send(frame)
