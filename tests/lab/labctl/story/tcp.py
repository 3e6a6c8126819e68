"""TCP between namespaces, with a server that tells each client the address it was seen from."""

import contextlib
import subprocess
import sys
from collections.abc import Iterator

from .. import process
from ..namespace import Namespace
from ..progress import wait_for

PORT = 8077

# The padding takes several full-sized packets, so an MTU that does not pass shows.
_SERVER = f"""
import socket
server = socket.create_server(("", {PORT}), family=socket.AF_INET6, dualstack_ipv6=True)
while True:
    client, peer = server.accept()
    try:
        client.sendall(peer[0].removeprefix("::ffff:").encode().ljust(20000))
    except OSError:
        pass
    client.close()
"""
_CLIENT = f"""
import socket, sys
print(socket.create_connection((sys.argv[1], {PORT}), 3).makefile().read().strip())
"""


def source_seen(client: Namespace, server: Namespace, address: str) -> str:
    """Connects to `server` at `address`, and returns where the connection seemed to come from."""

    def connect() -> str | None:
        attempt = client.attempt(sys.executable, "-Sc", _CLIENT, address)
        return attempt.stdout.strip() if attempt.returncode == 0 else None

    with serving(server):
        return wait_for(f"{client.name} to connect to {address}", connect, timeout=90)


@contextlib.contextmanager
def serving(namespace: Namespace) -> Iterator[None]:
    argv = namespace.command(sys.executable, "-Sc", _SERVER)
    with subprocess.Popen(argv, env=process.ENVIRONMENT) as server:
        try:
            yield
        finally:
            server.terminate()
