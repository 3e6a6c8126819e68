"""The parts of Nova's API in which the top has a share, and which Tempest's list leaves out."""

from .. import resources
from ..api import Cloud
from ..progress import each
from .expect import eventually, expect, expect_equal, refused
from .servers import act, boot, used
from .stage import Stage
from .tenant import unique


def interfaces(stage: Stage) -> None:
    """Ports attach and detach under the top's ids, and a freed one boots in another pod."""
    demo, nova = stage.demo, stage.demo.cloud.nova
    first, second = demo.network(), demo.network(cidr="10.78.0.0/24")
    group, own = demo.group("added"), demo.port(first)
    server = boot(demo, "az2", networks=[{"port": own["id"]}])
    path = f"/servers/{server}/os-interface"

    made = nova("POST", path, {"interfaceAttachment": {"net_id": second["id"]}})
    made = made["interfaceAttachment"]
    port = resources.show(demo.cloud.neutron, "port", made["port_id"])
    expect_equal("its addresses", made["fixed_ips"], port["fixed_ips"])
    expect_equal("its device", port["device_id"], server)
    act(nova, server, addSecurityGroup={"name": group["name"]})
    shown = resources.show(nova, "server", server)
    expect_equal("its networks", set(shown["addresses"]), {first["name"], second["name"]})
    expect("the group to be shown", {"name": group["name"]} in shown["security_groups"])

    for port_id in own["id"], port["id"]:
        nova("DELETE", f"{path}/{port_id}")
    eventually("its interfaces", lambda: nova("GET", path)["interfaceAttachments"], [])
    eventually("its ports", lambda: demo.ports_of(server), [])
    expect("the top's port to have gone", not demo.cloud.neutron.find(f"/ports/{port['id']}"))
    boot(demo, "az1", networks=[{"port": own["id"]}])


def resize(stage: Stage) -> None:
    """A server is resized to a new private flavor, and the top's quotas hold across pods.

    The flavor reaches the pod, whose metadata quota is raised to the top's.
    """
    demo = stage.demo
    nova, quota = demo.cloud.nova, f"/os-quota-sets/{demo.project.id}"
    size = {"vcpus": 2, "ram": 64, "disk": 1, "os-flavor-access:is_public": False}
    flavor = resources.temporary(
        stage.cleanup, stage.admin.nova, "flavor", name=unique("flavor"), **size
    )
    path = f"/flavors/{flavor['id']}"
    stage.admin.nova("POST", f"{path}/os-extra_specs", {"extra_specs": {"story": "yes"}})
    stage.admin.nova("POST", f"{path}/action", {"addTenantAccess": {"tenant": demo.project.id}})
    for admin in stage.admin, Cloud("admin", "pod1"):
        stage.cleanup.callback(admin.nova.discard, quota)
    stage.admin.nova("PUT", quota, {"quota_set": {"cores": 2}})

    full = {str(number): "" for number in range(128)}
    server = boot(demo, "az1", metadata=full, networks=[{"uuid": demo.network()["id"]}])
    act(nova, server, resize={"flavorRef": flavor["id"]})
    resized = resources.await_status(nova, "server", server, "VERIFY_RESIZE")
    expect_equal("its extra specs", resized["flavor"]["extra_specs"], {"story": "yes"})
    expect_equal("its metadata", resized["metadata"], full)
    with refused(403, naming="cores"):
        boot(demo, "az2")

    act(nova, server, revertResize=None)
    resources.await_status(nova, "server", server, "ACTIVE")
    eventually("the cores in use", lambda: used(nova, "Cores"), 1)
    expect_equal("its ports", len(demo.ports_of(server)), 1)


def key_pair_and_group(stage: Stage) -> None:
    """A pod has a key pair and an affinity group from their first use until their deletion."""
    demo, nova, name = stage.demo, stage.demo.cloud.nova, unique("key")
    in_pod2 = demo.project.member("pod2").nova
    key = nova("POST", "/os-keypairs", {"keypair": {"name": name}})["keypair"]
    stage.cleanup.callback(nova.discard, f"/os-keypairs/{name}")
    group = nova(
        "POST", "/os-server-groups", {"server_group": {"name": name, "policy": "affinity"}}
    )
    hints = {"group": group["server_group"]["id"]}
    stage.cleanup.callback(nova.discard, f"/os-server-groups/{hints['group']}")

    server = boot(demo, "az2", hints, key_name=name)
    copy = in_pod2("GET", f"/os-keypairs/{name}")["keypair"]
    expect_equal("the pod's key", copy["fingerprint"], key["fingerprint"])
    groups = resources.show(nova, "server", server)["server_groups"]
    expect_equal("its groups", groups, [hints["group"]])
    with refused(400, naming="affinity"):
        boot(demo, "az1", hints)

    nova("DELETE", f"/os-keypairs/{name}")
    nova("DELETE", f"/os-server-groups/{hints['group']}")
    eventually("the pod's key", lambda: in_pod2.find(f"/os-keypairs/{name}"), None)
    eventually("the pod's groups", lambda: in_pod2("GET", "/os-server-groups")["server_groups"], [])


def merged_lists(stage: Stage) -> None:
    """Pages of servers and usage span pods, with servers made or deleted in a pod itself.

    Server `c` is made in its pod, and `b` is deleted there.
    """
    demo = stage.demo
    nova = demo.cloud.nova
    zones = {"a": "az2", "b": "az1", "d": "az1"}
    ids = dict(
        zip(zones, each(lambda name: boot(demo, zones[name], name=name), zones), strict=True)
    )
    native = resources.tiny_server("c", networks="none")
    in_pod2 = demo.project.member("pod2").nova
    ids["c"] = resources.create(in_pod2, "server", **native)["id"]
    demo.adopt(ids["c"])
    # Nova lists a server first, whatever the order, until it has a host.
    resources.await_status(in_pod2, "server", ids["c"], "ACTIVE")

    def page(**paging: str) -> str:
        found = resources.listed(nova, "server", sort_key="display_name", sort_dir="asc", **paging)
        return "".join(server["name"] for server in found)

    expect_equal("the list", page(), "abcd")
    expect_equal("a page", page(marker=ids["a"], limit="2"), "bc")
    resources.delete(demo.project.member("pod1").nova, "server", ids["b"])
    expect_equal("the page after a deleted server", page(marker=ids["b"]), "cd")
    expect("the deleted server to be 404", not nova.find(f"/servers/{ids['b']}"))
    stage.resync()  # Nothing else tells the top of a server that nobody has asked for by its id.
    eventually("the servers that count", lambda: used(nova, "Instances"), 3)
    path = f"/os-simple-tenant-usage/{demo.project.id}?start=2020-01-01T00:00:00"
    usages = nova("GET", path)["tenant_usage"]["server_usages"]
    expect_equal("the servers billed", sorted(usage["name"] for usage in usages), list("abcd"))
