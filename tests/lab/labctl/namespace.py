"""Sending and counting packets in the lab's network namespaces."""

import contextlib
import re
import subprocess
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass

from . import layout, process
from .error import LabError
from .progress import wait_for


@dataclass
class Capture:
    """What was seen, known once the capture has ended."""

    packets: int = 0
    pcap: bytes = b""


class Namespace:
    """A host, or a plugged server."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.path = f"/run/netns/{layout.namespace(name)}"

    def command(self, *argv: str) -> list[str]:
        # `ip netns exec` would also hide a program's mounts, and undo them when it ends.
        return ["nsenter", f"--net={self.path}", *argv]

    def run(self, *argv: str) -> str:
        return process.output(*self.command(*argv))

    def attempt(self, *argv: str) -> subprocess.CompletedProcess[str]:
        """Run a command that may fail."""
        return subprocess.run(
            self.command(*argv), env=process.ENVIRONMENT, capture_output=True, text=True
        )

    def ping(self, address: str, *options: str) -> subprocess.CompletedProcess[str]:
        return self.attempt("ping", "-n", "-c1", "-W1", *options, address)

    def await_reply(self, address: str, *options: str) -> None:
        wait_for(
            f"{self.name} to get a reply to: ping {' '.join([*options, address])}",
            lambda: self.ping(address, *options).returncode == 0,
            timeout=90,
        )

    def is_ignored_by(self, address: str) -> bool:
        """Whether several pings go out and none is answered."""
        done = self.ping(address, "-c4", "-i0.3")
        # nsenter fails with the same status.
        return done.returncode == 1 and "packets transmitted" in done.stdout

    @contextlib.contextmanager
    def capture(self, interface: str, direction: str, expression: str) -> Iterator[Capture]:
        """Take the packets that match a tcpdump expression; `direction` is in, out or inout."""
        argv = self.command(
            "tcpdump", "-w-", "--immediate-mode", "-i", interface, "-Q", direction, expression
        )
        capture = Capture()
        with (
            tempfile.TemporaryFile() as pcap,
            subprocess.Popen(
                argv, env=process.ENVIRONMENT, stdout=pcap, stderr=subprocess.PIPE, text=True
            ) as tcpdump,
        ):
            assert tcpdump.stderr
            try:
                if not any("listening on" in line for line in tcpdump.stderr):
                    raise LabError(f"{' '.join(argv)} did not start")
                yield capture
                time.sleep(1)  # For stragglers, and for the copies that a loop would make.
            finally:
                tcpdump.terminate()
            summary = tcpdump.stderr.read()
            pcap.seek(0)
            capture.pcap = pcap.read()
        if not (count := re.search(r"(\d+) packets? captured", summary)):
            raise LabError(f"{' '.join(argv)}: {summary}")
        capture.packets = int(count[1])
