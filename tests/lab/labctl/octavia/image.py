"""The amphora image: Debian 12 with systemd, HAProxy, keepalived and Octavia's own agent."""

import os
import shutil
import tempfile
from contextlib import ExitStack
from pathlib import Path

from .. import install, layout, process
from ..add_on import OCTAVIA
from ..api import Cloud
from ..guests import image as guest_image
from ..guests.packages import SYSTEM
from ..progress import say
from ..release import VENV

TAG = "amphora"

_FILE = OCTAVIA.cache / "amphora.qcow2"
_BASE = OCTAVIA.cache / "debian"
_LOG = OCTAVIA.cache / "image.log"
_SOURCES = layout.SOURCE / "runtime/amphora"
_DEBIAN = "systemd,haproxy,keepalived,ipvsadm,python3,iproute2,kmod,procps,mount,mawk,netbase"
_PROGRAMS = "amphora-agent", "amphora-interface", "haproxy-vrrp-check"
# The larger parts of the current release's environment that the agent does without.
_UNUSED = """
    cinder eventlet keystone lxml neutron nova numpy numpy.libs os_ken oslo_vmware pip placement
    pygments redis saml2
"""
_ROOT_MIB = 900


def publish(cleanup: ExitStack, owner: Cloud) -> None:
    """Glance has it until `cleanup` closes."""
    OCTAVIA.install()
    changed = max(source.stat().st_mtime for source in [Path(__file__), *_SOURCES.iterdir()])
    if not _FILE.exists() or _FILE.stat().st_mtime < changed:
        _build()
    fields = {
        "name": TAG,
        "tags": [TAG],
        "disk_format": "qcow2",
        "container_format": "bare",
        f"trait:{guest_image.TRAIT}": "required",
    }
    path = f"/images/{owner.glance('POST', '/images', fields)['id']}"
    cleanup.callback(owner.glance.discard, path)
    owner.glance("PUT", f"{path}/file", _FILE.read_bytes())


def _build() -> None:
    say("building the amphora image")
    if not _BASE.exists():
        _bootstrap()
    (kernel,) = SYSTEM.glob("boot/vmlinuz-*")
    version = kernel.name.removeprefix("vmlinuz-")
    with tempfile.TemporaryDirectory(dir=OCTAVIA.cache) as directory:
        scratch = Path(directory)
        system, disk = scratch / "system", scratch / "raw"
        process.output("cp", "--archive", _BASE, system)
        shutil.copytree(SYSTEM / "lib/modules", system / "lib/modules", dirs_exist_ok=True)
        process.output("chroot", system, "depmod", version)
        _add_agent(system)
        ramdisk = guest_image.ramdisk(scratch, version, _SOURCES / "init")
        files = {"kernel": kernel, "ramdisk": ramdisk, "syslinux.cfg": _SOURCES / "syslinux.cfg"}
        guest_image.bootable_disk(disk, files)
        _add_partition(disk, system)
        process.output("qemu-img", "convert", "-fraw", "-Oqcow2", disk, scratch / "done")
        (scratch / "done").rename(_FILE)


def _bootstrap() -> None:
    install.add("mmdebstrap e2fsprogs")
    partial = _BASE.with_suffix(".partial")
    shutil.rmtree(partial, ignore_errors=True)
    options = (
        "--variant=essential",
        f"--include={_DEBIAN}",
        "--dpkgopt=path-exclude=/usr/share/doc/*",
    )
    # Its mounts end with it. The caller's environment says how to reach Debian's archive.
    argv = "unshare", "--mount", "mmdebstrap", *options, "bookworm", partial
    process.run(argv, _LOG, os.environ)
    partial.rename(_BASE)


def _add_agent(system: Path) -> None:
    (environment,) = VENV.glob("lib/python*/site-packages")
    target = system / "usr/local/lib" / environment.parent.name / "dist-packages"
    for source in environment, OCTAVIA.packages:
        _copy_packages(source, target)
    programs = system / "usr/local/bin"
    for name in _PROGRAMS:
        script = (OCTAVIA.packages / "bin" / name).read_text().partition("\n")[2]
        (programs / name).write_text(f"#!/usr/bin/python3\n{script}")
        (programs / name).chmod(0o755)
    for name in "lease", "read-config-drive":
        shutil.copy(_SOURCES / name, programs)
    # The agent calls this for every interface. Only UDP and SCTP listeners need what it does.
    (programs / "lvs-masquerade.sh").symlink_to("/bin/true")
    shutil.copy(SYSTEM / "bin/busybox", system / "bin")
    for unit in _SOURCES.glob("amphora-*"):
        shutil.copy(unit, system / "etc/systemd/system")
    (system / "var/lib/octavia").mkdir()
    (system / "var/lib/octavia/haproxy-default-user-group.conf").write_text(
        "global\n    group nogroup\n"
    )
    (system / "etc/hostname").write_text("amphora\n")
    (system / "etc/hosts").write_text("127.0.0.1 localhost amphora\n")
    # The standby's HAProxy listens on the virtual address before it has it.
    (system / "etc/sysctl.d/amphora.conf").write_text(
        "net.ipv4.ip_nonlocal_bind = 1\nfs.nr_open = 2600000\n"
    )
    (system / "etc/resolv.conf").write_text("")


def _copy_packages(source: Path, target: Path) -> None:
    def unused(directory: str, _: list[str]) -> list[str]:
        return _UNUSED.split() if Path(directory) == source else ["tests"]

    shutil.copytree(source, target, ignore=unused, dirs_exist_ok=True)


def _add_partition(disk: Path, system: Path) -> None:
    start = disk.stat().st_size
    os.truncate(disk, start + (_ROOT_MIB << 20))
    table = disk.with_name("table")
    table.write_text(f"start={start >> 20}MiB, type=83\n")
    with table.open() as script:
        process.run(["sfdisk", "--append", disk], _LOG, stdin=script)
    process.output("mkfs.ext4", "-F", f"-Eoffset={start}", "-d", system, disk, f"{_ROOT_MIB}M")
