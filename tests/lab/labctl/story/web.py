"""HTTP between namespaces, with a server that says who it is and who asked."""

import contextlib
import itertools
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from .. import process
from ..namespace import Namespace

PORT = 8078

# Several full-sized packets, so that an MTU that does not pass shows.
_PAGE_BYTES = 20000
_SERVER = f"""
import http.server, socketserver, sys
class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response_only(200)
        self.end_headers()
        page = f"{{sys.argv[1]}} {{self.client_address[0]}}"
        self.wfile.write(page.encode().ljust({_PAGE_BYTES}))
class Server(socketserver.ThreadingTCPServer):
    def handle_error(self, *_):
        pass  # A health check hangs up early.
Server(("", {PORT}), Handler).serve_forever()
"""


class Page(NamedTuple):
    server: str
    client_address: str


@dataclass
class Outage:
    """The longest time without a page. Known once the watch has ended."""

    seconds: float = 0


def fetch(client: Namespace, address: str) -> Page | None:
    """None unless the whole page arrives within two seconds."""
    done = client.attempt("curl", "--fail", "--max-time", "2", f"http://{address}:{PORT}/")
    is_whole = done.returncode == 0 and len(done.stdout) == _PAGE_BYTES
    return Page(*done.stdout.split()) if is_whole else None


@contextlib.contextmanager
def watching(client: Namespace, address: str) -> Iterator[Outage]:
    """Asks for one page after another."""
    outage, ended, moments = Outage(), threading.Event(), [time.monotonic()]

    def ask() -> None:
        while not ended.wait(0.2):
            if fetch(client, address):
                moments.append(time.monotonic())

    asker = threading.Thread(target=ask)
    asker.start()
    try:
        yield outage
    finally:
        ended.set()
        asker.join()
    moments.append(time.monotonic())
    outage.seconds = max(later - at for at, later in itertools.pairwise(moments))


@contextlib.contextmanager
def serving(namespace: Namespace, name: str) -> Iterator[None]:
    argv = namespace.command(sys.executable, "-Sc", _SERVER, name)
    with subprocess.Popen(argv, env=process.ENVIRONMENT) as server:
        try:
            yield
        finally:
            server.terminate()
