"""A real guest that acts as a node: it has a container, and finds its disks."""

import re

from ... import layout
from ...api import Resource
from .. import tcp
from ..real_guest import RealGuest
from ..tenant import Tenant

# Several full-sized packets, so that an MTU that does not pass shows.
_PAGE_BYTES = 20000
# Its container is an address behind the node's own. The second loop reports each disk under its
# serial number and size, with what it finds there, and signs an empty one.
_SCRIPT = """
ip address add {container}/32 dev lo
ip route add 10.244.0.0/16 via 10.77.0.1 src {container}
mkdir /www
head -c {size} /dev/zero >/www/index.html
httpd -p {port} -h /www
while sleep 2; do
    reached=
    for peer in {peers}; do
        size=$(timeout 5 wget -qO- http://$peer:{port}/ | wc -c)
        [ $size = {size} ] && reached="$reached $peer"
    done
    report containers "$reached"
done 2>/dev/null &
while sleep 2; do
    for disk in /sys/block/vd[b-z]; do
        device=/dev/${{disk##*/}}
        serial=$(cat $disk/serial) && sectors=$(cat $disk/size) || continue
        [ -b $device ] && [ $sectors != 0 ] || continue
        topic="$serial $((sectors >> 21))G"
        [ -e "/tmp/$topic" ] && continue
        found=$(head -c 512 $device | tr -d '\\0')
        [ "$found" ] || printf {name} | dd of=$device conv=fsync
        touch "/tmp/$topic"
        report "$topic" "$found"
    done
done 2>/dev/null
"""


def _container(pod: str) -> str:
    return f"10.244.{layout.number(pod)}.1"


class Node:
    """`id` and `zone` are what the guest has read from its config drive."""

    def __init__(self, tenant: Tenant, pod: str, zone: str, name: str, port: Resource) -> None:
        self.pod, self.name = pod, name
        self.address: str = port["fixed_ips"][0]["ip_address"]
        self.prefix, self.container = f"10.244.{layout.number(pod)}.0/24", _container(pod)
        script = _SCRIPT.format(
            name=name,
            container=self.container,
            peers=" ".join(_container(other) for other in layout.PODS if other != pod),
            port=tcp.PORT,
            size=_PAGE_BYTES,
        )
        self._guest = RealGuest(tenant, zone, script, name=name, networks=[{"port": port["id"]}])
        self.id, self.zone = self._guest.report("id"), self._guest.report("zone")

    def reached(self) -> list[str]:
        """The containers from which its own has just fetched a page."""
        self._guest.report("containers")
        reports: list[str] = re.findall(r"guest: containers: (.*?)\r?\n", self._guest.console())
        return reports[-1].split()

    def finds_on(self, volume_id: str, size: int) -> str:
        """The driver knows a disk by its serial number, which virtio cuts to 20 characters."""
        return self._guest.report(f"{volume_id[:20]} {size}G")
