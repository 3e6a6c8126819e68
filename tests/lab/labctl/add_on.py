"""A stock service that a scenario runs on top of region Central."""

import filecmp
import os
import shutil
from contextlib import ExitStack

from . import layout, process, resources, seed
from .api import Cloud
from .progress import say
from .release import CURRENT, VENV


class AddOn:
    def __init__(self, name: str, service_type: str) -> None:
        self.name = name
        self.service_type = service_type
        self.cache = layout.CACHE / name
        # What it needs beyond the current release's environment, where no other service sees it.
        self.packages = self.cache / "packages"

    def install(self) -> None:
        """Starts from an empty cache whenever the requirements have changed."""
        requirements = layout.SOURCE / f"current/{self.name}.txt"
        installed = self.packages / requirements.name
        if installed.exists() and filecmp.cmp(requirements, installed, shallow=False):
            return
        say(f"installing {self.name.title()}")
        shutil.rmtree(self.cache, ignore_errors=True)
        log = self.cache / "install.log"
        pip = VENV / "bin/pip", "install", "--no-deps", "--no-compile", "--use-pep517"
        options = f"--target={self.packages}", f"--requirement={requirements}"
        # With the caller's environment, which says how to reach the package index.
        process.run([*pip, *options], log, os.environ)
        process.run([CURRENT.python, "-m", "compileall", "-q", "-x", "/tests/", self.packages], log)
        shutil.copy(requirements, installed)

    def register(self, cleanup: ExitStack, url: str, *interfaces: str) -> None:
        """Lists it in the catalog until `cleanup` closes."""
        keystone = Cloud("admin").keystone
        service_id = seed.ensure(keystone, "service", {"type": self.service_type}, name=self.name)
        # Its endpoints go with it.
        cleanup.callback(resources.delete, keystone, "service", service_id)
        place = {"service_id": service_id, "region_id": layout.region(layout.SHARED)}
        for interface in interfaces:
            seed.ensure(keystone, "endpoint", place | {"interface": interface}, url=url)


HEAT = AddOn("heat", "orchestration")
OCTAVIA = AddOn("octavia", "load-balancer")
