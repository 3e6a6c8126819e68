"""Load from wrk, in a closed loop."""

import json
import os
import resource
import subprocess
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlsplit

from .client import Client


class Request(NamedTuple):
    client: Client
    path: str
    # With one it is a POST.
    body: object = None

    def text(self) -> str:
        url = urlsplit(self.client.url)
        content = "" if self.body is None else json.dumps(self.body)
        headers = {"Host": url.netloc, "Content-Length": len(content), **self.client.headers()}
        lines = [f"{'POST' if content else 'GET'} {url.path}{self.path} HTTP/1.1"]
        lines += [f"{name}: {value}" for name, value in headers.items()]
        return "\r\n".join([*lines, "", content])


class Result(NamedTuple):
    per_second: float
    median: float
    p99: float
    # Seconds for each request, of all that runs on the machine but wrk.
    cpu: float
    # The part of it that was the watched process's.
    own_cpu: float


def busy_seconds() -> float:
    ticks = [int(word) for word in Path("/proc/stat").read_text().split()[1:8]]
    idle, children = ticks[3] + ticks[4], resource.getrusage(resource.RUSAGE_CHILDREN)
    return (sum(ticks) - idle) / os.sysconf("SC_CLK_TCK") - children.ru_utime - children.ru_stime


def seconds_of(pid: int) -> float:
    user, system = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:13]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")


@contextmanager
def _wrk(requests: Sequence[Request], seconds: int, connections: int) -> Iterator[list[str]]:
    script = Path(__file__).with_suffix(".lua")
    with tempfile.NamedTemporaryFile("w", newline="") as file:
        file.writelines(request.text() + "\0" for request in requests)
        file.flush()
        argv = ["wrk", "-t1", f"-c{connections}", f"-d{seconds}", "--timeout=60", f"-s{script}"]
        yield [*argv, requests[0].client.url, "--", file.name]


@contextmanager
def flooding(requests: Sequence[Request], connections: int) -> Iterator[None]:
    """The answers are not looked at.

    The client stands for another machine, so it takes only a processor that nothing else wants.
    """
    with (
        _wrk(requests, 3600, connections) as argv,
        subprocess.Popen(["chrt", "--idle", "0", *argv], stdout=subprocess.DEVNULL) as wrk,
    ):
        try:
            time.sleep(1)
            yield
            if wrk.poll() is not None:
                raise SystemExit("the flood has ended early")
        finally:
            wrk.terminate()


def measure(requests: Sequence[Request], seconds: int, connections: int, watched: int) -> Result:
    """Any request that fails ends the benchmark."""
    first = requests[0]
    with _wrk(requests, seconds, connections) as argv:
        before = busy_seconds(), seconds_of(watched)
        output = subprocess.check_output(argv, text=True)
        busy, own = busy_seconds() - before[0], seconds_of(watched) - before[1]
    done, failed, micros, median, p99 = map(float, output.splitlines()[-1].split())
    if failed or not done:
        raise SystemExit(f"{first.client.url}{first.path} has failed under load:\n{output}")
    return Result(done / micros * 1e6, median / 1e6, p99 / 1e6, busy / done, own / done)
