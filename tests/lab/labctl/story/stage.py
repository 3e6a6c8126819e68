"""What a scenario is given: tenants, and an operator's view of the top and the pods."""

from contextlib import ExitStack
from dataclasses import dataclass, field

from .. import layout, resources
from ..api import Cloud, Resource
from ..progress import each
from .project import Project
from .tenant import Tenant, unique


@dataclass
class Run:
    """What outlasts a scenario, for the closing search for leftovers."""

    cleanup: ExitStack
    project_ids: set[str] = field(default_factory=set)
    networks: list[Resource] = field(default_factory=list)  # As an admin saw them.


class Stage:
    def __init__(self, run: Run, cleanup: ExitStack) -> None:
        self.run = run
        self.cleanup = cleanup
        self.admin = Cloud("admin")
        self._tenants: list[Tenant] = []
        self.demo = self.tenant("demo")

    def tenant(self, user: str) -> Tenant:
        """In a new project."""
        tenant = Tenant(self.cleanup, Project(self.run.cleanup, user))
        self.run.project_ids.add(tenant.project.id)
        self._tenants.append(tenant)
        return tenant

    def typed_network(self, network_type: str, tag: int | None = None) -> Resource:
        """An admin makes it for `demo`, who adds a subnet."""
        attributes: Resource = {"provider:network_type": network_type}
        if tag:
            attributes["provider:segmentation_id"] = tag
        attributes["project_id"] = self.demo.project.id
        network = resources.temporary(
            self.cleanup, self.admin.neutron, "network", name=unique(network_type), **attributes
        )
        self.demo.subnet(network)
        return network

    def external_network(self, region: str, cidr: str) -> Resource:
        """One that leads nowhere, and so leaves the pod's flat network to other scenarios."""
        neutron, name = self.admin.neutron, unique("external")
        fields: Resource = {"router:external": True, "availability_zone_hints": [region]}
        network = resources.temporary(self.cleanup, neutron, "network", name=name, **fields)
        place = {"network_id": network["id"], "cidr": cidr, "ip_version": 4}
        resources.create(neutron, "subnet", enable_dhcp=False, **place)
        return network

    def limit_servers(self, count: int) -> None:
        """Sets `demo`'s quota at the top until the scenario ends."""
        quota = f"/os-quota-sets/{self.demo.project.id}"
        self.cleanup.callback(self.admin.nova.discard, quota)
        self.admin.nova("PUT", quota, {"quota_set": {"instances": count}})

    def jobs(self, resource_id: str, kind: str) -> list[Resource]:
        """Those about one of `demo`'s resources."""
        own = {"all_projects": "true", "project_id": self.demo.project.id}
        jobs = resources.listed(self.admin.trefoil, "job", **own)
        return [job for job in jobs if (job["resource_id"], job["kind"]) == (resource_id, kind)]

    def copies(self, network: Resource, pod: str) -> list[Resource]:
        return resources.listed(Cloud("admin", pod).neutron, "network", name=network["name"])

    def pods_holding(self, network: Resource) -> list[str]:
        """A pod is listed once for each copy."""
        return [pod for pod in layout.PODS for _ in self.copies(network, pod)]

    def segments(self, network: Resource) -> list[str]:
        """The pod that each of the network's segments stands for."""
        pod_with = {pod_id: pod for pod, pod_id in self.pod_ids().items()}
        segments = resources.listed(self.admin.neutron, "segment", network_id=network["id"])
        return sorted(pod_with[found["physical_network"].partition("#")[2]] for found in segments)

    def pod_ids(self) -> dict[str, str]:
        pods = resources.listed(self.admin.trefoil, "pod")
        return {pod["region_name"].lower(): pod["pod_id"] for pod in pods}

    def resync(self) -> None:
        """Have the next periodic look at the pods happen now."""
        project = {"project_id": self.demo.project.id}
        resources.create(
            self.admin.trefoil, "job", type="resource_recycle", resource=project, **project
        )

    def clear(self) -> None:
        """Servers hold on to everything else, so they go before `cleanup` closes."""
        each(Tenant.delete_servers, self._tenants)
        for tenant in self._tenants:
            self.note_networks(tenant)

    def note_networks(self, tenant: Tenant) -> None:
        self.run.networks += resources.listed(
            self.admin.neutron, "network", project_id=tenant.project.id
        )
