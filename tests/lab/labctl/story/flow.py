"""A steady stream of pings, and what an event costs it."""

import contextlib
import itertools
import os
import re
import signal
import subprocess
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from .. import process
from ..namespace import Namespace
from ..progress import say, wait_for

_REPLY = re.compile(r"\[([\d.]+)\] \d+ bytes from .* icmp_seq=(\d+) .* time=([\d.]+) ms(.*)\n")


@dataclass
class Loss:
    """Known once the flow has ended."""

    lost: int = 0
    duplicated: int = 0


@contextlib.contextmanager
def flow(event: str, sender: Namespace, address: str) -> Iterator[Loss]:
    """Pings every 10 ms, from before the event until replies come after it. Prints the cost.

    The gap is the time between the two answered requests around the longest run of lost ones.
    """
    loss, argv = Loss(), sender.command("ping", "-nD", "-i0.01", address)
    with (
        tempfile.NamedTemporaryFile() as log,
        subprocess.Popen(argv, env=process.ENVIRONMENT, stdout=log, stderr=log) as ping,
    ):

        def await_replies() -> None:
            start = time.time()
            wait_for(
                f"replies from {address} around {event}",
                lambda: sum(sent > start for _, sent, _ in _replies(log.name)) > 50,
                timeout=90,
            )

        try:
            await_replies()
            began = time.time()
            yield loss
            await_replies()
        finally:
            ping.send_signal(signal.SIGINT)
        replies = _replies(log.name)
    # The first packet on a path is lost to the userspace datapath, event or no event.
    first = max(number for number, sent, _ in replies if sent < began)
    sent_at = sorted({number: sent for number, sent, _ in replies if number >= first}.items())
    steps = [(b - a - 1, later - at, at) for (a, at), (b, later) in itertools.pairwise(sent_at)]
    loss.lost = sum(missing for missing, _, _ in steps)
    loss.duplicated = sum(duplicate for _, _, duplicate in replies)
    gap, start = max(((seconds, at) for missing, seconds, at in steps if missing), default=(0, 0))
    when = f" from {datetime.fromtimestamp(start, UTC):%T.%f} UTC" if gap else ""
    say(
        f"{event}: lost {loss.lost} of {len(sent_at) + loss.lost} pings,"
        f" gap {gap * 1000:.0f} ms{when}, load {os.getloadavg()[0]:.1f}"
    )


def _replies(log: str) -> list[tuple[int, float, bool]]:
    """Each one's sequence number, when its request left, and whether it came before."""
    return [
        (int(number), float(at) - float(milliseconds) / 1000, "DUP" in remark)
        for at, number, milliseconds, remark in _REPLY.findall(Path(log).read_text())
    ]
