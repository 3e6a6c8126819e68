"""The last scenario of every run: all that the others deleted is gone everywhere."""

from .. import layout, resources
from ..api import ApiError, Cloud, Resource
from .expect import eventually
from .gateway import Gateway
from .project import Project
from .stage import Stage


def nothing_left(stage: Stage) -> None:
    for project in stage.run.projects.values():
        _await_empty(project)
    ours = {network["id"] for network in stage.run.networks}
    gateways = [Gateway(pod) for pod in layout.PODS]
    eventually(
        "the gateways that still hold a network",
        lambda: [gateway.pod for gateway in gateways if gateway.networks() & ours],
        [],
    )
    # Only these types show the tag that they took from the top's pools.
    tagged = [
        network
        for network in stage.run.networks
        if network["provider:network_type"] in ("vlan", "shared_vxlan")
    ]
    eventually(
        "the networks whose tag is not back in its pool",
        lambda: [network["name"] for network in tagged if not _is_tag_free(stage, network)],
        [],
    )


def _await_empty(project: Project) -> None:
    """Copies of the default group stay until their grace period ends."""
    admin_api = project.admin().trefoil
    eventually(
        f"the routings of {project.name}", lambda: resources.listed(admin_api, "routing"), []
    )
    eventually(f"what {project.name} has in the pods", lambda: _in_pods(project), [])


def _in_pods(project: Project) -> list[str]:
    """A gateway's port is not the project's, but cannot outlast its network."""
    found = []
    for pod in layout.PODS:
        servers = resources.listed(project.member(pod).nova, "server")
        found += [f"server {server['id']} in {pod}" for server in servers]
        for kind in "network", "subnet", "port", "security_group":
            owned = resources.listed(Cloud("admin", pod).neutron, kind, project_id=project.id)
            # A pod makes a default group of its own for every project.
            found += [
                f"{kind} {item['id']} in {pod}" for item in owned if item["name"] != "default"
            ]
    return found


def _is_tag_free(stage: Stage, network: Resource) -> bool:
    provider = {
        key: value for key, value in network.items() if key.startswith("provider:") and value
    }
    try:
        again = resources.create(stage.admin.neutron, "network", **provider)
    except ApiError as error:
        if error.status != 409:
            raise
        return False
    resources.delete(stage.admin.neutron, "network", again["id"])
    return True
