"""A `trefoil serve` process, with its defaults but for quotas and the VNI pool."""

import json
import socket
import subprocess
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from .client import Client
from .database import Database
from .setting import Setting, until
from .site import CREDENTIAL, Site, User

_CONFIG = """
[api]
listen = "127.0.0.1:{port}"
[database]
url = {url}
[keystone]
auth_url = "{site.auth_url}"
username = "trefoil"
password = "{site.password}"
project_name = "service"
[network]
vni_ranges = ["100000:9999999"]
[quotas]
network = -1
subnet = -1
port = -1
security_group = -1
security_group_rule = -1
[compute]
quota_instances = -1
quota_cores = -1
quota_ram = -1
[jobs]
resync_seconds = {resync_seconds}
"""


class Top:
    def __init__(self, name: str, port: int, pid: int, site: Site) -> None:
        self.name, self.pid, self._site = name, pid, site
        self._url = f"http://127.0.0.1:{port}"
        self.seconds_to_ready = 0.0

    def neutron(self, user: User) -> Client:
        return Client(f"{self._url}/network/v2.0", user.token)

    def nova(self, user: User) -> Client:
        return Client(f"{self._url}/compute/v2.1", user.token)

    def is_ready(self) -> bool:
        try:
            Client(self._url)("GET", "/readyz")
        except json.JSONDecodeError:
            return True
        except ConnectionError:
            pass
        return False

    def admin_api(self) -> Client:
        return Client(f"{self._url}/admin/v1.0", self._site.log_in("admin").token)

    def settle(self) -> None:
        """Waits until every change has reached the pods and the gateways."""
        api = self.admin_api()

        def is_settled() -> bool:
            counts = (pod["health"]["jobs"] for pod in api("GET", "/pods")["pods"])
            return not any(it["waiting"] or it["failing"] for it in counts)

        until(is_settled, "the jobs", pause=0.5)

    def register_pods(self, agents: Sequence[str] = ()) -> list[str]:
        """`agents` are the URLs of simulated gateways, one for each pod."""
        admin, api = self._site.log_in("admin"), self.admin_api()
        numbers = range(1, self._site.pods + 1)
        pods = [api.create("pod", region_name=f"Pod{n}", az_name=f"az{n}") for n in numbers]
        for number, (pod, url) in enumerate(zip(pods, agents, strict=False), start=1):
            place = {"host": f"pod{number}-host1", "tunnel_ip": f"192.0.2.{number}"}
            api.create("l2_gateway", pod_id=pod["pod_id"], url=url, credential=CREDENTIAL, **place)
        until(lambda: self.nova(admin)("GET", "/flavors")["flavors"], "the flavors")
        return [pod["pod_id"] for pod in pods]


@contextmanager
def serving(
    setting: Setting, site: Site, database: Database, resync_seconds: int = 86400
) -> Iterator[Top]:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    config, log = setting.home / f"{port}.toml", setting.home / f"{port}.log"
    url = json.dumps(database.url)
    config.write_text(_CONFIG.format(port=port, url=url, site=site, resync_seconds=resync_seconds))
    argv = [str(setting.binaries / "trefoil"), "serve", "--config", str(config)]
    started = time.monotonic()
    with log.open("w") as output, subprocess.Popen(argv, stdout=output, stderr=output) as process:
        try:
            top = Top(database.name, port, process.pid, site)
            until(lambda: process.poll() is not None or top.is_ready(), "trefoil", pause=0.002)
            if process.returncode is not None:
                raise SystemExit(log.read_text())
            top.seconds_to_ready = time.monotonic() - started
            yield top
        finally:
            process.terminate()


def memory(pid: int, field: str = "VmRSS") -> str:
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    kibibytes = next(int(line.split()[1]) for line in lines if line.startswith(field))
    return f"{kibibytes / 1024:.0f} MiB"
