"""Fills a database with variations on the rows of one real port. The pods know nothing of them."""

import random
from collections.abc import Callable, Iterator
from ipaddress import ip_address

from .database import Database, Row

_PROJECTS_PER_POD = 10
_PORTS_PER_NETWORK = 10

_Variation = Callable[[int], Row]


def _id() -> str:
    digits = f"{random.getrandbits(128):032x}"
    return f"{digits[:8]}-{digits[8:12]}-{digits[12:16]}-{digits[16:20]}-{digits[20:]}"


class Population:
    def __init__(
        self, database: Database, port: str, pods: list[str], tenants: list[str], networks_each: int
    ) -> None:
        self._database, self._port, self._pods, self._each = database, port, pods, networks_each
        others = len(pods) * _PROJECTS_PER_POD - len(tenants)
        self._projects = tenants + [f"{random.getrandbits(128):032x}" for _ in range(others)]
        self._groups = [_id() for _ in self._projects]
        self._networks = [_id() for _ in range(len(self._projects) * networks_each)]
        self._subnets = [_id() for _ in self._networks]
        self._ports = [_id() for _ in range(len(self._networks) * _PORTS_PER_NETWORK)]

    def load(self) -> None:
        port = self._database.one("ports", "id", self._port)
        self._load_networks(str(port["network_id"]), str(port["project_id"]))
        self._load_ports()

    def _load_networks(self, model: str, owner: str) -> None:
        projects, networks, subnets = self._projects, self._networks, self._subnets
        last = str(ip_address("10.0.0.9") + _PORTS_PER_NETWORK)

        def group(n: int) -> Row:
            return {"id": self._groups[n], "project_id": projects[n], "default_for": projects[n]}

        def network(n: int) -> Row:
            own = {"id": networks[n], "name": f"network{n}", "segmentation_id": 10_000_000 + n}
            return own | {"project_id": projects[n // self._each]}

        def subnet(n: int) -> Row:
            own = {"id": subnets[n], "network_id": networks[n], "last_allocated": last}
            return own | {"project_id": projects[n // self._each]}

        def number(n: int) -> Row:
            return {"number": 10_000_000 + n, "network_id": networks[n]}

        self._clone("security_groups", ("default_for", owner), len(projects), group)
        self._clone("networks", ("id", model), len(networks), network)
        self._clone("subnets", ("network_id", model), len(networks), subnet)
        self._clone("segment_allocations", ("network_id", model), len(networks), number)

    def _load_ports(self) -> None:
        ports, per = self._ports, _PORTS_PER_NETWORK
        model = self._database.one("ip_allocations", "port_id", self._port)
        first, ordinal = ip_address("10.0.0.10"), str(model["ordinal"])
        addresses = [str(first + n) for n in range(per)]
        ordinals = [f"{ordinal[:-8]}{int(first + n):08x}" for n in range(per)]

        def mac(n: int) -> str:
            return "fa:16:3d:" + (n * 7_654_321 % 2**24).to_bytes(3).hex(":")

        def place(n: int) -> dict[str, object]:
            pod = self._pods[n // per % len(self._pods)]
            return {"pod_id": pod, "project_id": self._projects[n // per // self._each]}

        def held(n: int) -> dict[str, object]:
            return {"port_id": ports[n], "network_id": self._networks[n // per]}

        def port(n: int) -> Row:
            own = {"id": ports[n], "mac_address": mac(n), "network_id": self._networks[n // per]}
            return place(n) | own

        def address(n: int) -> Row:
            own = {"address": addresses[n % per], "ordinal": ordinals[n % per]}
            return held(n) | own | {"subnet_id": self._subnets[n // per]}

        def membership(n: int) -> Row:
            return {"port_id": ports[n], "security_group_id": self._groups[n // per // self._each]}

        def routing(n: int) -> Row:
            own = {"top_id": ports[n], "bottom_id": _id(), "network_id": self._networks[n // per]}
            return place(n) | own | {"id": 1_000_000 + n}

        def job(n: int) -> Row:
            return place(n) | {"id": _id(), "resource_id": ports[n], "due_at": None}

        variations: list[tuple[str, str, _Variation]] = [
            ("ports", "id", port),
            ("ip_allocations", "port_id", address),
            ("mac_allocations", "port_id", lambda n: held(n) | {"address": mac(n)}),
            ("memberships", "port_id", membership),
            ("copies", "top_id", routing),
            ("jobs", "resource_id", job),
        ]
        for table, column, vary in variations:
            self._clone(table, (column, self._port), len(ports), vary)

    def _clone(self, table: str, key: tuple[str, str], count: int, vary: _Variation) -> None:
        model = self._database.one(table, *key)
        rows: Iterator[Row] = ({**model, **vary(n)} for n in range(count))
        self._database.load(table, rows)
