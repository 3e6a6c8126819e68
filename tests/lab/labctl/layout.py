"""Names, paths and ports."""

import os
from pathlib import Path

SOURCE = Path(__file__).resolve().parent.parent
LAB_DIR = Path(os.environ.get("LAB_DIR", "/var/tmp/trefoil-lab")).resolve()
REPOSITORY = SOURCE.parent.parent
# What depends only on the installed packages; `lab reset` keeps it.
CACHE = (LAB_DIR / "cache").resolve()
DIST = CACHE / "dist"

SHARED = "shared"
PODS = ("pod1", "pod2", "pod3")
SCOPES = (SHARED, *PODS)
OVS_POD = "pod3"  # The others use OVN.
GUEST_HOST = 3  # The number of the host that `lab up --guests` adds to each pod.
TENANT_NETWORK_TYPE = {"pod1": "geneve", "pod2": "vlan", "pod3": "vxlan"}

PASSWORD = "trefoil-lab"
IMAGE_ID = "11111111-1111-4111-8111-111111111111"

_SHARED_PORTS = {
    "trefoil_behind_front": 19998,
    "trefoil": 19999,
    "heat": 20004,
    "horizon": 20080,
    "memcached": 20211,
    "glance": 20292,
    "mariadb": 20306,
    "epmd": 20369,
    "keystone": 20500,
    "switch1": 20641,
    "switch2": 20642,
    "rabbitmq": 20672,
    "erlang": 20673,
    "octavia": 20876,
    "l2gw_neutron": 24696,
}
_POD_PORTS = {
    "neutron": 696,
    "nova": 774,
    "cinder": 776,
    "placement": 778,
    "l2gw": 790,
    "l2gw2": 791,
    "l2gw3": 792,
}
# What a pod runs for itself if it is foreign, in place of the shared ones.
_OWN_PORTS = {"memcached": 211, "glance": 292, "keystone": 500}


def number(pod: str) -> int:
    return PODS.index(pod) + 1


def region(scope: str) -> str:
    return "Central" if scope == SHARED else scope.capitalize()


def foreign_mark(pod: str) -> Path:
    """A file that stays for as long as the pod's data does."""
    return LAB_DIR / pod / "foreign"


def is_foreign(scope: str) -> bool:
    """Whether it has a Keystone and a Glance of its own."""
    return foreign_mark(scope).exists()


def own_region(scope: str) -> str:
    """Its name in the catalog that lists it."""
    return "RegionOne" if is_foreign(scope) else region(scope)


def zone(pod: str) -> str:
    """The availability zone under which the federation offers a pod."""
    return f"az{number(pod)}"


def vlan_ranges(pod: str) -> list[str]:
    """The tags that a pod's own Neutron allocates."""
    return [f"physnet1:{number(pod)}000:{number(pod)}999", "rack1:4000:4009", "rack2:4010:4019"]


def namespace(name: str) -> str:
    """The kernel's name for one of the lab's network namespaces."""
    return os.environ.get("LAB_PREFIX", "") + name


def host(pod: str, index: int) -> str:
    return f"{pod}-host{index}"


def hosts(pod: str) -> list[str]:
    """Those with a fake hypervisor and a gateway."""
    return [host(pod, 1), host(pod, 2)]


def ports(scope: str = SHARED) -> dict[str, int]:
    """Every port that is visible from a pod, or only the shared ones."""
    if scope == SHARED:
        return dict(_SHARED_PORTS)
    base = 20000 + 1000 * number(scope)
    own = _POD_PORTS | _OWN_PORTS if is_foreign(scope) else _POD_PORTS
    return _SHARED_PORTS | {name: base + port for name, port in own.items()}


def url(name: str, scope: str = SHARED) -> str:
    return f"http://127.0.0.1:{ports(scope)[name]}"


def home(scope: str, name: str) -> Path:
    """The directory with a service's configuration, log and data."""
    return LAB_DIR / scope / name


def keystone_url(scope: str = SHARED) -> str:
    return url("keystone", scope) + "/v3"


KEYSTONE_URL = keystone_url()
