"""The current release. Debian 12 does not have it, so it goes into the lab's cache."""

import filecmp
import os
import shutil

from . import process
from .layout import CACHE, SOURCE
from .progress import each, say
from .release import CURRENT, NEW_SWITCH, VENV

_REQUIREMENTS = SOURCE / "current/requirements.txt"
_INSTALLED = VENV / "requirements.txt"
_LAUNCHERS = NEW_SWITCH / "launchers"


def install() -> None:
    each(lambda step: step(), [_install_openstack, _unpack_switch])


def is_installed() -> bool:
    return _has_openstack() and _LAUNCHERS.exists()


def _has_openstack() -> bool:
    return _INSTALLED.exists() and filecmp.cmp(_REQUIREMENTS, _INSTALLED, shallow=False)


def _install_openstack() -> None:
    if _has_openstack():
        return
    say(f"installing OpenStack {CURRENT.name}")
    log = CACHE / "openstack-install.log"
    process.run(["/usr/bin/python3", "-m", "venv", "--clear", VENV], log)
    pip = VENV / "bin/pip", "install", "--no-deps", "--no-compile", "--use-pep517"
    # With the caller's environment, which says how to reach the package index.
    process.run([*pip, f"--requirement={_REQUIREMENTS}"], log, env=os.environ)
    # The services write no bytecode themselves. Their tests are half of the code.
    process.run([CURRENT.python, "-m", "compileall", "-q", "-x", "/tests/", VENV / "lib"], log)
    shutil.rmtree(CACHE / "schemas" / CURRENT.name, ignore_errors=True)
    shutil.copy(_REQUIREMENTS, _INSTALLED)


def _unpack_switch() -> None:
    if _LAUNCHERS.exists():
        return
    say("unpacking Debian 13's OVN and Open vSwitch")
    shutil.rmtree(NEW_SWITCH, ignore_errors=True)
    wanted = "--variant=extract", "--include=ovn-central,ovn-host,openvswitch-switch"
    log = CACHE / "trixie-install.log"
    process.run(["mmdebstrap", *wanted, "trixie", NEW_SWITCH], log, env=os.environ)
    _write_launchers()


def _write_launchers() -> None:
    """The programs need Debian 13's C library, and so its loader."""
    (loader,) = NEW_SWITCH.glob("usr/lib/*-linux-gnu/ld-linux-*.so.*")
    partial = _LAUNCHERS.with_suffix(".partial")
    partial.mkdir()
    for directory in "bin", "sbin", "lib/openvswitch-switch":
        for program in (NEW_SWITCH / "usr" / directory).glob("ov[ns]*"):
            if program.is_file() and program.read_bytes().startswith(b"\x7fELF"):
                launcher = partial / program.name
                run = f"{loader} --library-path {loader.parent} {program}"
                launcher.write_text(f'#!/bin/sh\nexec {run} "$@"\n')
                launcher.chmod(0o755)
    partial.rename(_LAUNCHERS)
