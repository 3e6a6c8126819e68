"""Trefoil itself, and in each pod an agent and the relay through which trefoil reaches it."""

import json
import secrets
import shutil
from pathlib import Path
from subprocess import CompletedProcess
from typing import Any

from .. import layout, probes, process
from ..dataplane import Dataplane
from ..error import LabError
from ..namespace import Namespace
from ..process import Command
from ..progress import each
from ..service import Component, Service, TcpService
from .plan import BINARIES, Plan
from .programs import AGENT, TREFOIL


class Trefoil(Service):
    name = "trefoil"
    needs = ("keystone",)
    grace = 30  # It lets requests that are under way finish.

    def __init__(self, plan: Plan) -> None:
        super().__init__()
        self._plan = plan
        self.port = plan.port()

    def conf(self) -> Path:
        return self.home / "trefoil.toml"

    def configure(self) -> None:
        self._plan.write_config(self.conf())

    def command(self) -> Command:
        return self._invoke("serve")

    def environment(self) -> dict[str, str]:
        return {"NO_COLOR": "1", "RUST_BACKTRACE": "1"}

    def answers(self) -> bool:
        return probes.serving(self.address() + "/healthz")

    def register_in_catalog(self) -> None:
        process.run(self._invoke("catalog", "register"), self.home / "setup.log")

    def _invoke(self, *words: str) -> Command:
        return [BINARIES / TREFOIL, *words, "--config", self.conf()]


class Front(TcpService):
    """Holds clients' connections while trefoil restarts, so that their runs go on."""

    name = "front"
    port = "trefoil"

    def command(self) -> Command:
        behind = layout.url("trefoil_behind_front").removeprefix("http://")
        return ["socat", _listener(self), f"TCP:{behind},nodelay,retry=300,interval=0.2"]


class Agent(Service):
    """Runs on a pod's first host, and listens on that host's own loopback interface."""

    name = "l2gw"
    needs = ("dataplane",)
    stops_with_pod = False

    def __init__(self, pod: str) -> None:
        super().__init__(pod)
        self.host = Namespace(layout.hosts(pod)[0])
        self.tunnel_ip = f"10.251.0.{layout.number(pod)}1"
        self.socket = layout.url(self.name, pod).removeprefix("http://")
        self._credential = self.home / "credential"
        self._state = self.home / "state"
        self._program = str(BINARIES / AGENT)
        self._namespace = layout.namespace(f"{pod}-l2gw")
        self._options = [
            f"--state-dir={self._state}",
            f"--ovsdb=unix:{layout.home(pod, 'host1')}/db.sock",
            f"--namespace={self._namespace}",
        ]

    def initialise(self) -> None:
        self._credential.touch(mode=0o600)
        self._credential.write_text(secrets.token_hex())

    def configure(self) -> None:
        self._state.mkdir(exist_ok=True)

    def command(self) -> Command:
        api = f"--listen={self.socket}", f"--credential-file={self._credential}"
        argv = self.host.command(self._program, *api, *self._options)
        if (plan := Plan.current()) and plan.asymmetric_routing:
            argv.append(f"--ovn-nb={Dataplane(self.scope).address()}")
        return argv

    def address(self) -> str:
        return f"http://{self.socket} in {self.host.name}"

    def answers(self) -> bool:
        return self._fetch("/healthz").returncode == 0

    def credential(self) -> str:
        return self._credential.read_text()

    def get(self, path: str) -> Any:
        """None for a 404. Asks from inside the host, so it works with the management path cut."""
        answer = self._fetch(path)
        if " 404 " in answer.stderr:
            return None
        if answer.returncode:
            raise LabError(f"{self.label}: GET {path}: {answer.stderr.strip() or 'no answer'}")
        return json.loads(answer.stdout)

    def purge(self) -> None:
        """Stop, and remove the devices and the namespace that a stopped agent leaves forwarding."""
        self.stop()
        if not self._state.exists():
            return
        if Dataplane(self.scope).answers():
            process.run([self._program, "purge", *self._options], self.home / "setup.log")
        elif Path("/run/netns", self._namespace).exists():
            # The agent's own purge needs Open vSwitch; the rest goes with the host.
            process.output("ip", "netns", "delete", self._namespace)
        shutil.rmtree(self._state, ignore_errors=True)

    def _fetch(self, path: str) -> CompletedProcess[str]:
        header = f"Authorization: Bearer {self.credential()}"
        url = f"http://{self.socket}{path}"
        wget = "timeout", "20", "busybox", "wget", "-qO-"
        return self.host.attempt(*wget, "--header", header, url)


class Relay(Service):
    """The management path: the agent's port, on the loopback interface that trefoil sees."""

    name = "relay"
    port = "l2gw"
    needs = ("l2gw",)
    stops_with_pod = False
    grace = 0

    def command(self) -> Command:
        agent = Agent(self.scope)
        inside = " ".join(agent.host.command("socat", "STDIO", f"TCP:{agent.socket}"))
        return ["socat", _listener(self), "EXEC:" + inside.replace(":", r"\:") + ",nofork"]

    def answers(self) -> bool:
        return probes.serving(self.address() + "/healthz")

    def cut(self) -> None:
        """Requests get no answer, as behind a broken link."""
        self.daemon.freeze()

    def heal(self) -> None:
        """Requests that were sent during the cut are lost."""
        self.stop()
        self.start()


def _listener(service: Service) -> str:
    return f"TCP-LISTEN:{service.port_number()},bind=127.0.0.1,reuseaddr,nodelay,fork,backlog=128"


def purge_agents() -> None:
    each(Agent.purge, map(Agent, layout.PODS))


def services(pods: tuple[str, ...]) -> list[Component]:
    """Those in `pods` and trefoil; none unless the lab is federated."""
    if not (plan := Plan.current()):
        return []
    gateways = [kind(pod) for pod in plan.pods if pod in pods for kind in (Agent, Relay)]
    return [*gateways, Trefoil(plan), *([Front()] if plan.front else [])]
