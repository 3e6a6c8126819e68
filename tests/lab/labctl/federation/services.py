"""Trefoil itself, and on each host an agent and the relay through which trefoil reaches it."""

import base64
import json
import re
import secrets
import shutil
from pathlib import Path
from typing import Any

from .. import layout, probes, process
from ..dataplane import Dataplane
from ..error import LabError
from ..namespace import Namespace
from ..process import Command
from ..progress import each
from ..service import Component, Service, TcpService
from . import authority
from .plan import BINARIES, Plan
from .programs import AGENT, TREFOIL

HOST_NUMBERS = 1, 2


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
    """Runs on one of a pod's hosts, and listens on that host's own loopback interface.

    A pod's first agent is given a credential and a certificate. Others join by their tokens.
    """

    needs = ("dataplane",)
    stops_with_pod = False

    def __init__(self, pod: str, number: int = 1) -> None:
        self.name = _numbered("l2gw", number)
        super().__init__(pod)
        self.number = number
        self.host = Namespace(layout.host(pod, number))
        self.tunnel_ip = f"10.251.0.{layout.number(pod)}{number}"
        self.socket = layout.url(self.name, pod).removeprefix("http://")
        self.url = f"https://{self.socket}"
        self.private = Namespace(f"{pod}-{self.name}")
        self.state = self.home / "state"
        self._joins = number > 1
        self._credential = self.home / "credential"
        self._certificate, self._key = self.home / "certificate.pem", self.home / "key.pem"
        self._program = str(BINARIES / AGENT)
        self._options = [
            f"--state-dir={self.state}",
            f"--ovsdb=unix:{layout.home(pod, f'host{number}')}/db.sock",
            f"--namespace={layout.namespace(self.private.name)}",
        ]

    def initialise(self) -> None:
        self._credential.touch(mode=0o600)
        self._credential.write_text(secrets.token_hex())

    def configure(self) -> None:
        self.state.mkdir(exist_ok=True)
        if not (self._joins or self._certificate.exists()):
            authority.issue(self.host.name, self._certificate, self._key)

    def command(self) -> Command:
        argv = self.host.command(self._program, f"--listen={self.socket}", *self._options)
        if self._joins:
            argv.append(f"--tunnel-ip={self.tunnel_ip}")
            # Without OVN it would take the hostname, which all the lab's hosts share.
            if self.scope == layout.OVS_POD:
                argv.append(f"--host={self.host.name}")
        else:
            argv += f"--tls-cert={self._certificate}", f"--tls-key={self._key}"
            argv.append(f"--credential-file={self._credential}")
        argv.append(f"--track=10.250.{layout.number(self.scope)}.254")
        if (plan := Plan.current()) and plan.is_asymmetric(self.scope):
            argv.append(f"--ovn-nb={Dataplane(self.scope).address()}")
        return argv

    def address(self) -> str:
        return f"{self.url} in {self.host.name}"

    def answers(self) -> bool:
        return self.host.attempt(*_curl(self.url + "/healthz")).returncode == 0

    def credential(self) -> str:
        if not self._joins:
            return self._credential.read_text()
        content = self._token().split(".")[1]
        return str(json.loads(base64.urlsafe_b64decode(content + "=="))["credential"])

    def _token(self) -> str:
        return (self.state / "join-token").read_text()

    def registration(self) -> dict[str, object]:
        """What the Admin API needs to know, but for the pod."""
        if self._joins:
            return {"join_token": self._token()}
        return {
            "host": self.host.name,
            "tunnel_ip": self.tunnel_ip,
            "url": self.url,
            "credential": self.credential(),
            "ca_certificate": authority.CERTIFICATE.read_text(),
        }

    def get(self, path: str) -> Any:
        """None for a 404. Asks from inside the host, so it works with the management path cut."""
        header = f"Authorization: Bearer {self.credential()}"
        answer = self.host.attempt(*_curl(self.url + path), "--header", header)
        if "error: 404" in answer.stderr:
            return None
        if answer.returncode:
            raise LabError(f"{self.label}: GET {path}: {answer.stderr.strip() or 'no answer'}")
        return json.loads(answer.stdout)

    def purge(self) -> None:
        """Stop, and remove the devices and the namespace that a stopped agent leaves forwarding."""
        self.stop()
        if not self.state.exists():
            return
        if Dataplane(self.scope).answers():
            purge = self.host.command(self._program, "purge", *self._options)
            process.run(purge, self.home / "setup.log")
        else:
            # The agent's own purge needs Open vSwitch; the rest goes with the host.
            self.lose_kernel_state()
        shutil.rmtree(self.state, ignore_errors=True)

    def wireguard_device(self) -> str:
        return str(re.findall(r"^tfw\w+", self.host.run("ip", "-brief", "link"), re.MULTILINE)[0])

    def lose_kernel_state(self) -> None:
        if Path(self.private.path).exists():
            process.output("ip", "netns", "delete", layout.namespace(self.private.name))


class Relay(TcpService):
    """The management path: an agent's port, on the loopback interface that trefoil sees."""

    stops_with_pod = False
    grace = 0

    def __init__(self, pod: str, number: int = 1) -> None:
        self.name = _numbered("relay", number)
        super().__init__(pod)
        self._agent = Agent(pod, number)
        self.port = self._agent.name
        self.needs = (self._agent.name,)

    def command(self) -> Command:
        inside = " ".join(self._agent.host.command("socat", "STDIO", f"TCP:{self._agent.socket}"))
        return ["socat", _listener(self), "EXEC:" + inside.replace(":", r"\:") + ",nofork"]

    def answers(self) -> bool:
        try:
            process.output(*_curl(self._agent.url + "/healthz"))
        except LabError:
            return False
        return True

    def cut(self) -> None:
        """Requests get no answer, as behind a broken link."""
        self.daemon.freeze()

    def heal(self) -> None:
        """Requests that were sent during the cut are lost."""
        self.stop()
        self.start()


def _listener(service: Service) -> str:
    return f"TCP-LISTEN:{service.port_number()},bind=127.0.0.1,reuseaddr,nodelay,fork,backlog=128"


def _numbered(name: str, number: int) -> str:
    return name if number == 1 else f"{name}{number}"


def _curl(url: str) -> list[str]:
    return ["curl", "-sSf", "--max-time", "20", "--insecure", url]


def agents(*pods: str) -> list[Agent]:
    return [Agent(pod, number) for pod in pods for number in HOST_NUMBERS]


def purge_agents() -> None:
    each(Agent.purge, agents(*layout.PODS))


def services(pods: tuple[str, ...]) -> list[Component]:
    """Those in `pods` and trefoil; none unless the lab is federated."""
    if not (plan := Plan.current()):
        return []
    gateways = agents(*(pod for pod in plan.pods if pod in pods))
    relays = [Relay(agent.scope, agent.number) for agent in gateways]
    return [*gateways, *relays, Trefoil(plan), *([Front()] if plan.front else [])]
