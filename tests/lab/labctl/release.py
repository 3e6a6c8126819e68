"""The two releases of OpenStack that the lab runs, and where each is installed."""

from dataclasses import dataclass
from pathlib import Path

from .layout import CACHE, DIST, SOURCE
from .process import Command

VENV = CACHE / "openstack-2026.2"
# Debian 13's OVN and Open vSwitch, unpacked. The `dataplane` script knows this path too.
NEW_SWITCH = CACHE / "trixie"


@dataclass(frozen=True)
class Release:
    name: str
    python: Path
    _data: str

    def data(self, project: str) -> Path:
        """The directory with a project's paste pipeline."""
        return Path(self._data.format(project))

    def program(self, module: str, *args: str) -> Command:
        """The command line that runs an entry point, given as `module` or `module:function`."""
        return [self.python, SOURCE / "runtime/launch.py", module, *args]


ZED = Release("zed", Path("/usr/bin/python3"), f"{DIST}/usr/share/{{}}-common")
CURRENT = Release("2026.2", VENV / "bin/python", f"{VENV}/etc/{{}}")
