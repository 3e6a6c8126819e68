"""The Debian packages that only real guests need. They are installed on first use."""

import re

from .. import install, process
from ..layout import CACHE
from ..progress import say

HOME = CACHE / "guests"
# QEMU is unpacked, since it cannot be installed beside another release's qemu-utils. So is
# libvirt's Python module, which both releases of Nova load.
HYPERVISOR = HOME / "hypervisor"
# What the image is made of.
SYSTEM = HOME / "system"

_INSTALLED = (
    "libvirt-daemon qemu-utils genisoimage dosfstools fdisk mtools syslinux syslinux-common"
    " dropbear-bin"
)
_QEMU = ["qemu-system-x86", "qemu-system-common"]
_QEMU_DATA = ["qemu-system-data", "seabios", "ipxe-qemu"]


def ensure() -> None:
    install.add(_INSTALLED)
    install.add(" ".join(name for name in _dependencies(*_QEMU) if name.startswith("lib")))
    HOME.mkdir(exist_ok=True)
    if not HYPERVISOR.exists():
        say("unpacking QEMU")
        install.unpack([*_QEMU, *_QEMU_DATA, "python3-libvirt"], HYPERVISOR)
    # A script that works only when installed. libvirt would try it again and again.
    (HYPERVISOR / "usr/bin/qemu-system-i386").unlink(missing_ok=True)
    if not SYSTEM.exists():
        say("unpacking the guests' kernel")
        install.unpack(["busybox-static", *_dependencies("linux-image-cloud-amd64")], SYSTEM)


def _dependencies(*packages: str) -> list[str]:
    listing = process.output("apt-cache", "depends", *packages)
    return sorted(set(re.findall(r"^ +Depends: (\S+)$", listing, re.MULTILINE)))
