"""Cinder's stock backup service, for the volumes that hold data."""

from ..api import Cloud
from ..openstack import RpcService
from ..process import Command
from ..progress import wait_for
from .storage import NfsVolume


class CinderBackup(RpcService):
    name = "cinder-backup"
    templates = "cinder.conf", "cinder-backup.conf"
    needs = ("cinder-nfs",)
    module = "cinder.cmd.backup"

    def __init__(self, pod: str) -> None:
        self.queue = f"cinder-backup.{pod}-controller"
        super().__init__(pod)

    def configure(self) -> None:
        super().configure()
        (self.home / "store").mkdir(exist_ok=True)

    def command(self) -> Command:
        """It mounts the share too."""
        return ["unshare", "--mount", *super().command()]

    def environment(self) -> dict[str, str]:
        return NfsVolume(self.scope).environment()

    def settle(self) -> None:
        cinder = Cloud("admin", self.scope).cinder

        def is_up() -> bool:
            services = cinder("GET", f"/os-services?binary={self.name}")["services"]
            return any(service["state"] == "up" for service in services)

        wait_for(f"Cinder to hear of {self.label}", is_up)
