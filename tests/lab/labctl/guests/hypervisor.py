"""libvirt and Nova on a pod's third host."""

import json
import socket

from .. import database, dataplane, layout
from ..api import Cloud
from ..namespace import Namespace
from ..pod_services import NovaApi, NovaCompute
from ..process import ENVIRONMENT, Command
from ..service import Service
from .image import TRAIT
from .packages import HYPERVISOR

_AGGREGATE = "real-hypervisors"


class Libvirt(Service):
    """Guests outlast Nova, and end with this."""

    name = "libvirt"
    templates = "libvirtd.conf", "qemu.conf"
    needs = ("dataplane",)
    stops_with_pod = False

    def __init__(self, pod: str) -> None:
        super().__init__(pod)
        self.network = Namespace(layout.host(pod, layout.GUEST_HOST))
        self._socket = self.home / "run/libvirt-sock"

    def command(self) -> Command:
        private = "--mount", "--uts", "--pid", "--fork", "--kill-child", "--mount-proc"
        script = str(layout.SOURCE / "runtime/libvirt-host")
        return self.network.command("unshare", *private, script, self.network.name)

    def environment(self) -> dict[str, str]:
        return {
            "PATH": f"{HYPERVISOR / 'usr/bin'}:{ENVIRONMENT['PATH']}",
            # It would register its guests with the machine's systemd.
            "DBUS_SYSTEM_BUS_ADDRESS": "disabled:",
        }

    def address(self) -> str:
        return f"qemu+unix:///system?socket={self._socket}"

    def answers(self) -> bool:
        with socket.socket(socket.AF_UNIX) as probe:
            return probe.connect_ex(str(self._socket)) == 0

    def beside(self, argv: Command) -> Command:
        """With its host name, mounts and processes, but in the lab's network namespace."""
        own = f"/proc/{self.daemon.pid()}/ns"
        entered = f"--uts={own}/uts", f"--mount={own}/mnt", f"--pid={own}/pid_for_children"
        return ["nsenter", *entered, *argv]


class LibvirtCompute(NovaCompute):
    templates = "nova.conf", "nova-libvirt.conf"
    needs = "nova-conductor", "nova-scheduler", "libvirt"

    def __init__(self, pod: str) -> None:
        super().__init__(pod, layout.GUEST_HOST)
        self._libvirt = Libvirt(pod)

    def template_values(self) -> dict[str, str]:
        return super().template_values() | {
            "libvirt_dir": str(self._libvirt.home),
            "host_namespace": self._libvirt.network.path,
            "switch": str(dataplane.guest_host_home(self.scope)),
        }

    def configure(self) -> None:
        super().configure()
        (self.home / "instances").mkdir(exist_ok=True)
        provider = {"identification": {"name": self.host}, "traits": {"additional": [TRAIT]}}
        listing = {"meta": {"schema_version": "1.0"}, "providers": [provider]}
        (self.home / "provider.yaml").write_text(json.dumps(listing))

    def command(self) -> Command:
        return self._libvirt.beside(super().command())

    def environment(self) -> dict[str, str]:
        return {
            # Each release has its own privsep-helper.
            "PATH": f"{self.release.python.parent}:{ENVIRONMENT['PATH']}",
            "PYTHONPATH": str(HYPERVISOR / "usr/lib/python3/dist-packages"),
        }

    def settle(self) -> None:
        if self.host not in database.sql(f"SELECT host FROM {self.scope}_nova_api.host_mappings"):
            NovaApi(self.scope).manage("nova.cmd.manage", "cell_v2", "discover_hosts")
        self._isolate()

    def _isolate(self) -> None:
        """The scheduler keeps a server out of this aggregate unless it asks for the trait."""
        nova = Cloud("admin", self.scope).nova
        named = (
            it for it in nova("GET", "/os-aggregates")["aggregates"] if it["name"] == _AGGREGATE
        )
        if not (aggregate := next(named, None)):
            created = nova("POST", "/os-aggregates", {"aggregate": {"name": _AGGREGATE}})
            aggregate = created["aggregate"]
        if self.host not in aggregate.get("hosts", []):
            action = f"/os-aggregates/{aggregate['id']}/action"
            nova("POST", action, {"set_metadata": {"metadata": {f"trait:{TRAIT}": "required"}}})
            nova("POST", action, {"add_host": {"host": self.host}})
