"""Runs a client of the lab's APIs in the namespace `internet`, from where floating IPs answer."""

import contextlib
import os
import subprocess
from collections.abc import Iterable, Iterator

from . import process
from .namespace import Namespace
from .progress import wait_for


@contextlib.contextmanager
def outside(ports: Iterable[int], name: str = "internet") -> Iterator[list[str]]:
    """Yields what to put before a command. It finds `ports` on its own loopback interface."""
    namespace = Namespace(name)
    back = f"nsenter --net=/proc/{os.getpid()}/ns/net socat STDIO"
    with contextlib.ExitStack() as relays:
        for port in ports:
            listener = f"TCP-LISTEN:{port},bind=127.0.0.1,reuseaddr,fork"
            argv = namespace.command(
                "socat", listener, rf"EXEC:{back} TCP\:127.0.0.1\:{port},nofork"
            )
            relay = relays.enter_context(subprocess.Popen(argv, env=process.ENVIRONMENT))
            relays.callback(relay.terminate)
            _await_listener(namespace, port)
        yield namespace.command()


def _await_listener(namespace: Namespace, port: int) -> None:
    wait_for(f"a relay on port {port}", lambda: namespace.run("ss", "-Hltn", f"sport = {port}"), 30)
