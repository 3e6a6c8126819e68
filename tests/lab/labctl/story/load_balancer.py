"""A tenant's load balancer in Octavia."""

from .. import layout
from ..api import Cloud, Endpoint, Resource
from ..error import LabError
from ..progress import wait_for
from .tenant import unique

# Emulated amphorae have to boot, on a busy machine.
PATIENCE = 900


class LoadBalancer:
    def __init__(self, cloud: Cloud, subnet_id: str, port: int, members: list[str]) -> None:
        """Asks for one that takes HTTP requests on `port` to the members' addresses in turn."""
        self._octavia = _octavia(cloud)
        pool = {
            "name": "web",
            "protocol": "HTTP",
            "lb_algorithm": "ROUND_ROBIN",
            "members": [{"address": address, "protocol_port": port} for address in members],
            "healthmonitor": {"type": "HTTP", "delay": 3, "timeout": 2, "max_retries": 1},
        }
        fields = {
            "name": unique("balancer"),
            "provider": "amphora",
            "vip_subnet_id": subnet_id,
            "listeners": [{"protocol": "HTTP", "protocol_port": port, "default_pool": pool}],
        }
        created = self._octavia("POST", "/lbaas/loadbalancers", {"loadbalancer": fields})
        self.id: str = created["loadbalancer"]["id"]
        self.port_id: str = created["loadbalancer"]["vip_port_id"]
        self._path = f"/lbaas/loadbalancers/{self.id}"

    def show(self) -> Resource:
        return dict(self._octavia("GET", self._path)["loadbalancer"])

    def amphorae(self) -> list[Resource]:
        """Those in use. Only an admin sees them."""
        query = f"/octavia/amphorae?loadbalancer_id={self.id}&status=ALLOCATED"
        return list(_octavia(Cloud("admin"))("GET", query)["amphorae"])

    def await_active(self) -> None:
        if (status := self._settled_status()) != "ACTIVE":
            logs = layout.home(layout.SHARED, "octavia-*")
            raise LabError(f"the load balancer is {status}; see {logs}/log")

    def delete(self) -> None:
        self._settled_status()
        self._octavia("DELETE", f"{self._path}?cascade=true")
        wait_for("the load balancer to go", lambda: not self._octavia.find(self._path), interval=2)

    def _settled_status(self) -> str:
        def settled() -> str | None:
            status: str = self.show()["provisioning_status"]
            return None if status.startswith("PENDING") else status

        return wait_for("Octavia to finish with the load balancer", settled, PATIENCE, interval=2)


def _octavia(cloud: Cloud) -> Endpoint:
    return Endpoint(f"{layout.url('octavia')}/v2", cloud.neutron.headers)
