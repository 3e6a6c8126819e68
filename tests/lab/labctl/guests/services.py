"""What the option adds to the lab."""

from .. import dataplane, layout, ovs_host
from ..service import Component
from ..shape import Shape
from .backups import CinderBackup
from .hypervisor import Libvirt, LibvirtCompute
from .storage import NfsVolume

OnHost = Libvirt | LibvirtCompute


def services(pod: str, shape: Shape) -> list[Component]:
    if not shape.guests:
        return []
    agents = ovs_host.on_host(pod, layout.GUEST_HOST)
    return [*agents, Libvirt(pod), LibvirtCompute(pod), NfsVolume(pod), CinderBackup(pod)]


def were_added() -> bool:
    """A pod's databases remember its third host until `lab reset`."""
    return any(dataplane.guest_host_home(pod).exists() for pod in layout.PODS)
