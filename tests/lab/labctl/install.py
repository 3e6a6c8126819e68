"""The Debian packages the lab is made of."""

import contextlib
import os
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path

from . import install_current, tools
from .error import LabError
from .layout import CACHE, DIST
from .progress import say

_PACKAGES = """
    python3-glance python3-placement python3-neutron python3-nova
    python3-cinder python3-openstackclient python3-osc-placement
    python3-amqp python3-dnspython python3-fixtures python3-memcache python3-pymysql python3-venv
    mmdebstrap mariadb-server rabbitmq-server memcached uwsgi-core uwsgi-plugin-python3
    ovn-central ovn-host openvswitch-switch openvswitch-vtep
    conntrack dnsmasq-base dnsmasq-utils ipset iptables iputils-arping keepalived radvd
    busybox curl ethtool iperf3 iproute2 iputils-ping jq nftables openssl procps socat tcpdump
"""
# Unpacked, not installed: only their paste pipelines and schemas are wanted.
_UNPACKED = ["glance-common", "neutron-common", "nova-common", "cinder-common"]
# Unpacked too, so that the other pods' Neutron cannot see it.
L2GW_PLUGIN = CACHE / "networking-l2gw"


def _missing(packages: str = _PACKAGES) -> list[str]:
    listing = subprocess.run(
        [
            "dpkg-query",
            "--show",
            "--showformat=${Package} ${db:Status-Status}\n",
            *packages.split(),
        ],
        capture_output=True,
        text=True,
    ).stdout.splitlines()
    return [package for package in packages.split() if f"{package} installed" not in listing]


def _apt(*args: str, cwd: str | None = None) -> None:
    env = os.environ | {"DEBIAN_FRONTEND": "noninteractive"}
    command = ["apt-get", "-qq", "-o", "DPkg::Lock::Timeout=300", *args]
    if subprocess.run(command, env=env, cwd=cwd, stdin=subprocess.DEVNULL).returncode:
        raise LabError(f"apt-get {args[0]} failed")


@contextlib.contextmanager
def _no_service_starts() -> Iterator[None]:
    policy = Path("/usr/sbin/policy-rc.d")
    if policy.exists() and subprocess.run([policy, "mariadb", "start"]).returncode == 101:
        yield
        return
    saved = policy.with_name("policy-rc.d.before-lab")
    if policy.exists() and not saved.exists():
        policy.rename(saved)
    try:
        policy.write_text("#!/bin/sh\nexit 101\n")
        policy.chmod(0o755)
        yield
    finally:
        policy.unlink()
        if saved.exists():
            saved.rename(policy)


def _units() -> set[str]:
    listing = Path("/etc/systemd/system").glob("*.wants/*")
    return {link.name for link in listing}


def _install(packages: list[str]) -> None:
    before = _units()
    with _no_service_starts():
        _apt("install", "--yes", "--no-install-recommends", *packages)
    # Nor should they start at the next boot.
    if (enabled := sorted(_units() - before)) and shutil.which("systemctl"):
        subprocess.run(["systemctl", "disable", *enabled], check=False)


def unpack(packages: list[str], target: Path) -> None:
    CACHE.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=CACHE) as scratch:
        _apt("download", *packages, "-o", "APT::Sandbox::User=root", cwd=scratch)
        tree = Path(scratch, "tree")
        for archive in Path(scratch).glob("*.deb"):
            subprocess.run(["dpkg", "--extract", archive, tree], check=True)
        tree.rename(target)


def install() -> None:
    packages = _missing()
    if packages or not (DIST.exists() and L2GW_PLUGIN.exists()):
        _apt("update")
    if packages:
        _install(packages)
    if not DIST.exists():
        unpack(_UNPACKED, DIST)
    if not L2GW_PLUGIN.exists():
        unpack(["python3-networking-l2gw"], L2GW_PLUGIN)
    install_current.install()
    tools.install()
    say("everything is installed")


def add(packages: str) -> None:
    """Installs packages that only one scenario needs."""
    if missing := _missing(packages):
        say(f"installing {', '.join(missing)}")
        _apt("update")
        _install(missing)


def require() -> None:
    if _missing() or not DIST.exists() or not install_current.is_installed():
        raise LabError("run `lab install` first")
