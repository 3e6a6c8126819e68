"""Volumes that hold data: Cinder's stock NFS driver, with a bind mount in place of a server."""

from pathlib import Path

from ..api import Cloud
from ..pod_services import CinderVolume
from ..process import ENVIRONMENT, Command
from ..progress import wait_for

# What a volume type must have as `volume_backend_name`. Other volumes go to the fake back end,
# which reports far more room.
BACK_END = "nfs"


class NfsVolume(CinderVolume):
    name = "cinder-nfs"
    templates = "cinder.conf", "cinder-nfs.conf"
    back_end = BACK_END

    @property
    def share(self) -> Path:
        """The driver wants HOST:/PATH, and `mount -o bind` takes that for the path that it is."""
        return self.home / "server:/volumes"

    def configure(self) -> None:
        super().configure()
        self.share.mkdir(parents=True, exist_ok=True)
        (self.home / "shares").write_text(f"{self.share} -o bind\n")
        # The driver checks that this exists, though a bind mount does not call it.
        helper = self.home / "bin/mount.nfs"
        if not helper.exists():
            helper.parent.mkdir(exist_ok=True)
            helper.symlink_to("/bin/true")

    def command(self) -> Command:
        """Its mount ends with it."""
        return ["unshare", "--mount", *super().command()]

    def environment(self) -> dict[str, str]:
        return {"PATH": f"{self.home / 'bin'}:{self.release.python.parent}:{ENVIRONMENT['PATH']}"}

    def settle(self) -> None:
        cinder = Cloud("admin", self.scope).cinder

        def has_pool() -> bool:
            pools = cinder("GET", "/scheduler-stats/get_pools")["pools"]
            return any(f"@{BACK_END}#" in pool["name"] for pool in pools)

        wait_for(f"the pool of {self.label}", has_pool)
