"""Octavia's Python packages, which its services and the amphora image share."""

import filecmp
import os
import shutil

from .. import layout, process
from ..progress import say
from ..release import CURRENT, VENV

HOME = layout.CACHE / "octavia"
REQUIREMENTS = layout.SOURCE / "current/octavia.txt"
# What Octavia needs beyond the current release's environment, where no other service sees it.
PACKAGES = HOME / "packages"


def ensure() -> None:
    installed = PACKAGES / REQUIREMENTS.name
    if installed.exists() and filecmp.cmp(REQUIREMENTS, installed, shallow=False):
        return
    say("installing Octavia")
    shutil.rmtree(HOME, ignore_errors=True)
    log = HOME / "install.log"
    pip = VENV / "bin/pip", "install", "--no-deps", "--no-compile", "--use-pep517"
    # With the caller's environment, which says how to reach the package index.
    process.run([*pip, f"--target={PACKAGES}", f"--requirement={REQUIREMENTS}"], log, os.environ)
    process.run([CURRENT.python, "-m", "compileall", "-q", "-x", "/tests/", PACKAGES], log)
    shutil.copy(REQUIREMENTS, installed)
