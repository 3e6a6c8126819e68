"""The image `guest`: a bootable disk with Debian's kernel, BusyBox and Dropbear."""

import hashlib
import re
import shutil
import tempfile
from pathlib import Path

from .. import layout, process
from ..api import Cloud, Resource
from ..progress import say
from .packages import HOME, SYSTEM

NAME = "guest"
# Only the real hypervisors have it, and they take only servers that ask for it.
TRAIT = "CUSTOM_LAB_REAL_HYPERVISOR"

FILE = HOME / "guest.qcow2"
_SOURCES = layout.SOURCE / "runtime/guest"
_DISK_BYTES = 48 << 20
_PARTITION_START = 1 << 20
_SECTOR = 512
_MODULES = """
    virtio_pci virtio_blk virtio_net ata_piix sr_mod isofs vfat nls_cp437 nls_ascii nls_utf8
    button evdev
"""


def find() -> Resource | None:
    images = Cloud("admin").glance("GET", f"/images?name={NAME}&visibility=public")["images"]
    return images[0] if images else None


def publish() -> None:
    """Builds and uploads it, unless Glance has what the sources would give."""
    changed = max(source.stat().st_mtime for source in [Path(__file__), *_SOURCES.iterdir()])
    if not FILE.exists() or FILE.stat().st_mtime < changed:
        _build()
    glance, content = Cloud("admin").glance, FILE.read_bytes()
    if present := find():
        if present["os_hash_value"] == hashlib.sha512(content).hexdigest():
            return
        glance("DELETE", f"/images/{present['id']}")
    fields = {
        "name": NAME,
        "visibility": "public",
        "disk_format": "qcow2",
        "container_format": "bare",
        f"trait:{TRAIT}": "required",
    }
    glance("PUT", f"/images/{glance('POST', '/images', fields)['id']}/file", content)


def _build() -> None:
    say(f"building the image {NAME}")
    (kernel,) = SYSTEM.glob("boot/vmlinuz-*")
    with tempfile.TemporaryDirectory(dir=HOME) as directory:
        scratch = Path(directory)
        initrd = ramdisk(scratch, kernel.name.removeprefix("vmlinuz-"), _SOURCES / "init")
        files = {"kernel": kernel, "ramdisk": initrd, "syslinux.cfg": _SOURCES / "syslinux.cfg"}
        bootable_disk(scratch / "raw", files)
        process.output("qemu-img", "convert", "-fraw", "-Oqcow2", scratch / "raw", scratch / "done")
        (scratch / "done").rename(FILE)


def ramdisk(scratch: Path, version: str, init: Path) -> Path:
    root, busybox = scratch / "root", SYSTEM / "bin/busybox"
    modules = root / "lib/modules" / version
    for directory in modules, root / "bin":
        directory.mkdir(parents=True)
    shutil.copy(init, root)
    for program in busybox, _SOURCES / "lease", _SOURCES / "report":
        shutil.copy(program, root / "bin")
    # Tempest looks at disks with the last two.
    for name in "/usr/sbin/dropbear", "/usr/sbin/blkid", "/usr/bin/lsblk":
        _add_with_libraries(Path(name), root)
    for module in _with_dependencies(_MODULES.split()):
        shutil.copy(module, modules)
    process.output(busybox, "depmod", "-b", root, version)
    archive = 'cd "$1" && find . | "$2" cpio -o -H newc >../ramdisk'
    process.output("sh", "-c", archive, "archive", root, busybox)
    return scratch / "ramdisk"


def _add_with_libraries(program: Path, root: Path) -> None:
    shutil.copy(program, root / "bin")
    for library in re.findall(r"\s/(\S+) \(0x", process.output("ldd", program)):
        (root / library).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(f"/{library}", root / library)


def _with_dependencies(names: list[str]) -> set[Path]:
    available = {module.stem: module for module in SYSTEM.rglob("*.ko")}
    found: set[Path] = set()
    while names:
        module = available[names.pop()]
        found.add(module)
        for listed in re.findall(rb"\0depends=([\w,-]+)\0", module.read_bytes()):
            names += listed.decode().split(",")
    return found


def bootable_disk(disk: Path, files: dict[str, Path]) -> None:
    """One FAT partition, from which SYSLINUX starts. Nothing has to be mounted for this."""
    with disk.open("wb") as out:
        out.write(Path("/usr/lib/syslinux/mbr/mbr.bin").read_bytes())
        out.truncate(_DISK_BYTES)
    start = _PARTITION_START // _SECTOR
    table = disk.with_name("table")
    table.write_text(f"label: dos\nstart={start}, type=e, bootable\n")
    with table.open() as script:
        process.run(["sfdisk", disk], disk.with_name("sfdisk.log"), stdin=script)
    process.output("mkfs.fat", "-F16", f"--offset={start}", f"-h{start}", disk)
    process.output("syslinux", "--install", f"--offset={_PARTITION_START}", disk)
    for name, source in files.items():
        process.output("mcopy", "-i", f"{disk}@@{_PARTITION_START}", source, f"::{name}")
