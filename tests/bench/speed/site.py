"""Keystone and pods, stock or simulated."""

import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from .client import Client
from .setting import Setting

TENANTS = [f"bench{number}" for number in range(8)]
# Has servers, and so a security group in the pod, which each of its new ports would change.
BOOTER = "demo"
CREDENTIAL = "a-credential-for-simulated-gateways"
_LAB = Path(__file__).resolve().parents[2] / "lab" / "lab"
_DOMAIN = {"domain": {"id": "default"}}


class User(NamedTuple):
    token: str
    project_id: str
    catalog: Any

    def pod(self, kind: str, region: str = "Pod1") -> Client:
        """Straight to a pod's `network` or `compute` service."""
        endpoints = (
            it for entry in self.catalog if entry["type"] == kind for it in entry["endpoints"]
        )
        url = next(it["url"] for it in endpoints if it["region_id"] == region).rstrip("/")
        return Client(url + ("/v2.0" if kind == "network" else ""), self.token)


class Site:
    def __init__(self, auth_url: str, password: str, pods: int) -> None:
        self.auth_url, self.password, self.pods = auth_url, password, pods

    def log_in(self, name: str) -> User:
        login = {"user": {"name": name, "password": self.password, **_DOMAIN}}
        auth = {
            "identity": {"methods": ["password"], "password": login},
            "scope": {"project": {"name": name, **_DOMAIN}},
        }
        body, token = Client(self.auth_url).exchange("POST", "/auth/tokens", {"auth": auth})
        return User(token, body["token"]["project"]["id"], body["token"]["catalog"])


class Simulation(Site):
    def __init__(self, process: subprocess.Popen[str], pods: int) -> None:
        self._process = process
        super().__init__(self._read(), "trefoil-demo", pods)

    def calls(self, nova_delay_millis: int = 0) -> int:
        """How many calls the pods have had since the last question."""
        print(nova_delay_millis, file=self._process.stdin, flush=True)
        return int(self._read())

    def multiply_port(self, port_id: str, count: int) -> None:
        """Gives the first pod that many more like it."""
        print(port_id, count, file=self._process.stdin, flush=True)
        self._read()

    def bytes_sent(self) -> int:
        lines = Path(f"/proc/{self._process.pid}/io").read_text().splitlines()
        return next(int(line.split()[1]) for line in lines if line.startswith("wchar"))

    def _read(self) -> str:
        assert self._process.stdout
        return self._process.stdout.readline().strip()


@contextmanager
def simulated(setting: Setting, pods: int) -> Iterator[Simulation]:
    argv, pipe = [str(setting.binaries / "trefoil-podsim"), str(pods)], subprocess.PIPE
    with subprocess.Popen(argv, stdin=pipe, stdout=pipe, text=True) as process:
        yield Simulation(process, pods)


@contextmanager
def agents(setting: Setting, count: int) -> Iterator[list[str]]:
    """The URLs of gateways whose data planes are in memory."""
    argv = [str(setting.binaries / "examples" / "simulated_agents"), str(count), CREDENTIAL]
    with subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as it:
        assert it.stdout
        yield [it.stdout.readline().strip() for _ in range(count)]


@contextmanager
def stock() -> Iterator[Site]:
    """One pod of a new lab, whose tenants have no quotas."""
    subprocess.run([_LAB, "up", "--pods", "1"], check=True, stdout=subprocess.DEVNULL)
    try:
        site = Site("http://127.0.0.1:20500/v3", "trefoil-lab", 1)
        admin = site.log_in("admin")
        keystone = Client(site.auth_url, admin.token)
        member = keystone("GET", "/roles?name=member")["roles"][0]["id"]
        projects = [site.log_in(BOOTER).project_id]
        for name in TENANTS:
            project = keystone.create("project", name=name)["id"]
            user = keystone.create("user", name=name, password=site.password)["id"]
            keystone("PUT", f"/projects/{project}/users/{user}/roles/{member}")
            projects.append(project)
        unlimited = {"quota": {"network": -1, "subnet": -1, "port": -1}}
        for project in projects:
            admin.pod("network")("PUT", f"/quotas/{project}", unlimited)
        servers = {"quota_set": {"instances": -1, "cores": -1, "ram": -1}}
        admin.pod("compute")("PUT", f"/os-quota-sets/{projects[0]}", servers)
        yield site
    finally:
        subprocess.run([_LAB, "down"], check=True, stdout=subprocess.DEVNULL)
