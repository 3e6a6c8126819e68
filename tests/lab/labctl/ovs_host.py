"""Neutron's agents on the hosts of the pod with ML2/OVS."""

from datetime import UTC, datetime
from pathlib import Path

from . import layout, neutron, resources
from .api import Cloud
from .namespace import Namespace
from .process import ENVIRONMENT, Command
from .release import VENV
from .service import Component, Service
from .shape import Shape

_BROKER_PORT = layout.ports()["rabbitmq"]


class BrokerSocket(Service):
    """RabbitMQ as a file, which the hosts can reach from their network namespaces."""

    name = "broker"
    needs = ("rabbitmq",)
    stops_with_pod = False

    def path(self) -> Path:
        return self.home / "socket"

    def command(self) -> Command:
        listen = f"UNIX-LISTEN:{self.path()},unlink-early,fork"
        return ["socat", listen, f"TCP:127.0.0.1:{_BROKER_PORT},nodelay"]

    def answers(self) -> bool:
        return self.path().exists()


class Host(Service):
    """What makes a host a machine of its own to its agents.

    Both hosts would create the same `qdhcp-` and `qrouter-` namespaces, so each has a private
    /run/netns. Those, and dnsmasq and keepalived, outlast an agent and end with the host.
    """

    needs = ("dataplane", "broker")
    stops_with_pod = False
    grace = 0

    def __init__(self, pod: str, number: int) -> None:
        self.name = f"machine{number}"
        super().__init__(pod)
        self.network = Namespace(layout.host(pod, number))
        self.switch = layout.home(pod, f"host{number}")

    def command(self) -> Command:
        private = "--pid", "--fork", "--kill-child", "--mount-proc", "--propagation=slave"
        script = layout.SOURCE / "runtime/ovs-host"
        arguments = script, self.switch, _BROKER_PORT, BrokerSocket(self.scope).path()
        return self.network.command("unshare", *private, *map(str, arguments))

    def answers(self) -> bool:
        return bool(self.network.attempt("ss", "-Hlt", f"sport = {_BROKER_PORT}").stdout)

    def inside(self, argv: Command) -> Command:
        own = f"/proc/{self.daemon.pid()}/ns"
        entered = f"--net={own}/net", f"--mount={own}/mnt", f"--pid={own}/pid_for_children"
        return ["nsenter", *entered, *argv]


class _Agent(neutron.Configured):
    kind: str
    binary: str
    extensions = ""
    stops_with_pod = False

    def __init__(self, pod: str, number: int) -> None:
        self.name = f"{self.kind}-agent{number}"
        super().__init__(pod)
        self._number = number
        self._host = Host(pod, number)
        self.templates += ("neutron-agent.conf",)
        self.needs = "neutron-rpc", "keystone", self._host.name

    def template_values(self) -> dict[str, str]:
        mode = "dvr_snat" if Shape.current().routers == "distributed" else "legacy"
        physnets = ["physnet1", "public", f"rack{self._number}"]
        if self._number == layout.GUEST_HOST:
            # It is in no rack, and takes only its own servers' part of a distributed router.
            mode, physnets = "dvr", physnets[:-1]
        return super().template_values() | {
            "host": self._host.network.name,
            "bridge_mappings": ",".join(f"{name}:br-{name}" for name in physnets),
            "switch": str(self._host.switch),
            "local_ip": f"10.250.{layout.number(self.scope)}.{self._number}",
            "agent_mode": mode,
            "extensions": self.extensions,
        }

    def command(self) -> Command:
        return self._host.inside(super().command())

    def environment(self) -> dict[str, str]:
        # Debian 12's client tools: the agent would not recognise those behind a launcher.
        path = f"{VENV / 'bin'}:{ENVIRONMENT['PATH']}"
        return {"PATH": path, "OVS_RUNDIR": str(self._host.switch)}

    def answers(self) -> bool:
        """An agent's record stays alive for minutes, so this run must have written it."""
        own = {"host": self._host.network.name, "binary": self.binary}
        started = datetime.fromtimestamp(int(self.daemon.started()), UTC).replace(tzinfo=None)
        return any(
            datetime.fromisoformat(agent["heartbeat_timestamp"]) >= started
            for agent in resources.listed(Cloud("admin", self.scope).neutron, "agent", **own)
        )


class OvsAgent(_Agent):
    kind, binary = "ovs", "neutron-openvswitch-agent"
    module = "neutron.cmd.agents.ovs_neutron_agent"
    extensions = "qos"


class DhcpAgent(_Agent):
    kind, binary = "dhcp", "neutron-dhcp-agent"
    module = "neutron.cmd.agents.dhcp"

    def __init__(self, pod: str, number: int) -> None:
        super().__init__(pod, number)
        self.templates += ("neutron-dhcp.conf",)

    def template_values(self) -> dict[str, str]:
        dnsmasq = layout.SOURCE / "runtime" / "dnsmasq.conf"
        return super().template_values() | {"dnsmasq_config_file": str(dnsmasq)}


class L3Agent(_Agent):
    kind, binary = "l3", "neutron-l3-agent"
    module = "neutron.cmd.agents.l3"
    extensions = "fip_qos,port_forwarding"


OnHost = Host | _Agent


def on_host(pod: str, number: int) -> list[Component]:
    """None where OVN does their work."""
    if pod != layout.OVS_POD:
        return []
    if number == layout.GUEST_HOST:
        return [part(pod, number) for part in (Host, OvsAgent, L3Agent)]
    return [part(pod, number) for part in (Host, OvsAgent, DhcpAgent, L3Agent)]


def services(pod: str) -> list[Component]:
    return [BrokerSocket(pod), *on_host(pod, 1), *on_host(pod, 2)]
