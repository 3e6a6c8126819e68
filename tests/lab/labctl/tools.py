"""Outside clients and test suites. They are installed in the lab's cache, never in the system."""

import os
import shutil
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from . import layout, process
from .error import LabError
from .progress import say


@dataclass(frozen=True)
class PythonTool:
    package: str
    version: str
    extends_system: bool = False  # Whether Debian's packages supply all that it needs.

    def bin(self) -> Path:
        """The directory with its programs, which are installed if need be."""
        return _installed(layout.CACHE / f"{self.package}-{self.version}", self._install)

    def _install(self, home: Path) -> None:
        say(f"installing {self.package} {self.version}")
        log = layout.CACHE / f"{self.package}-install.log"
        venv = ["/usr/bin/python3", "-m", "venv", "--clear", str(home)]
        pip = [str(home / "bin/pip"), "install", f"{self.package}=={self.version}"]
        if self.extends_system:
            venv.append("--system-site-packages")
            pip.append("--no-deps")
        process.run(venv, log)
        # With the caller's environment, which says how to reach the package index.
        process.run(pip, log, env=os.environ)


@dataclass(frozen=True)
class CondaTool:
    """Packages from conda-forge, each as `name=version`."""

    packages: tuple[str, ...]

    def bin(self) -> Path:
        """The directory with its programs, which are installed if need be."""
        return _installed(layout.CACHE / "+".join(self.packages).replace("=", "-"), self._install)

    def _install(self, home: Path) -> None:
        wanted = " and ".join(self.packages)
        if not (installer := _conda()):
            raise LabError(f"installing {wanted} needs micromamba, mamba or conda on the PATH")
        say(f"installing {wanted}")
        shutil.rmtree(home, ignore_errors=True)
        channel = "--override-channels", "--channel=conda-forge"
        argv = [installer, "create", "--yes", f"--prefix={home}", *channel, *self.packages]
        process.run([*argv], layout.CACHE / "conda-install.log", env=os.environ)


def _installed(home: Path, install: Callable[[Path], None]) -> Path:
    if not (marker := home / "installed").exists():
        install(home)
        marker.touch()
    return home / "bin"


def _conda() -> str | None:
    return next(filter(None, map(shutil.which, ("micromamba", "mamba", "conda"))), None)


OPENSTACK_CLIENT = PythonTool("python-openstackclient", "10.5.0")
OPENTOFU = CondaTool(("opentofu=1.11.5", "terraform-provider-openstack=1.31.0"))
TEMPEST = PythonTool("tempest", "47.0.0")
TRICIRCLE_CLIENT = PythonTool("tricircleclient", "1.0.0", extends_system=True)


def install() -> None:
    """All of them, so that a lab without a network can use them."""
    for tool in OPENSTACK_CLIENT, TEMPEST, TRICIRCLE_CLIENT:
        tool.bin()
    if _conda():
        OPENTOFU.bin()
    else:
        say("without micromamba, mamba or conda there is no OpenTofu, and its scenario will fail")
