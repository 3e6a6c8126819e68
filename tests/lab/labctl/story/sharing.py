"""A network that one project shares with another."""

from .. import resources
from .expect import eventually, refused
from .stage import Stage


def rbac(stage: Stage) -> None:
    """Another project boots on a shared network, and cannot once that is revoked."""
    demo, alt = stage.demo, stage.tenant("alt")
    network = demo.network()
    # The first server keeps a copy in pod2, where the sharing then has to come and go.
    near, far = demo.pingable_guests(network, "az2", "az1")
    with refused(400, naming=network["id"]):
        alt.boot("az2", network)

    shared = {"object_type": "network", "object_id": network["id"], "action": "access_as_shared"}
    policy = demo.create("rbac_policy", target_tenant=alt.project.id, **shared)
    visitor = alt.guest("az2", network)
    visitor.reaches(near)
    visitor.reaches(far)

    alt.delete_server(visitor.server_id)
    resources.delete(demo.cloud.neutron, "rbac_policy", policy["id"])
    with refused(400, naming=network["id"]):
        alt.boot("az2", network)
    in_pod2 = alt.project.member("pod2").neutron
    eventually(
        "what alt sees of it in pod2",
        lambda: resources.listed(in_pod2, "network", name=network["name"]),
        [],
    )
