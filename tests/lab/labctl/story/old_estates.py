"""All kinds of resources are adopted, with the projects that share them."""

from functools import partial

from .. import layout, resources
from ..api import Cloud, Resource
from . import operator
from .adopting import no_write
from .expect import eventually, expect, expect_equal, refused
from .old_cloud import HISTORY, OldCloud, OldProject, answers, compare, release_all
from .servers import boot, key_pair, server_group
from .stage import Stage
from .tenant import unique


def old_estate(stage: Stage) -> None:
    """`adopt --all-projects` takes in two projects of an OVN pod, and each reads back the same.

    They have shared, provider, routed and external networks, a pool, RBAC, routes, tags, an address
    group, a server group, a key pair and quotas. Both grow into another pod, and are released.
    """
    _adopt_all(stage, "pod1", "az2")


def old_estate_on_zed(stage: Stage) -> None:
    """As `old_estate`, with Zed as the old pod."""
    _adopt_all(stage, "pod2", "az3")


def old_estate_on_ovs(stage: Stage) -> None:
    """As `old_estate`, with ML2/OVS as the old pod."""
    _adopt_all(stage, "pod3", "az1")


def _adopt_all(stage: Stage, pod: str, new_zone: str) -> None:
    # Any project that a pod has seen has a default group there, and so is adopted too.
    stage.cleanup.callback(release_all, stage, lambda _: True)
    region, cloud = layout.region(pod), OldCloud(stage)
    # Keystone lists the one first that has to wait.
    visitor, owner = cloud.project(pod, "alt"), cloud.project(pod)
    lent, provider, routed = _lent(owner, visitor), _provider(owner), _routed(owner)
    key = key_pair(stage.cleanup, owner.direct.nova)
    group = server_group(stage.cleanup, owner.direct.nova, "soft-anti-affinity")
    server = owner.boot(lent, {"group": group}, key_name=key, security_groups=[_group(owner)])
    _router(owner, server)
    for network in lent, provider, routed:
        visitor.boot(network)
    (old,) = owner.tenant.plug(layout.zone(pod), server, owner.direct)
    quotas = _quotas(owner)
    before = [answers(project.direct.neutron) for project in (owner, visitor)]

    with no_write(pod):
        with refused(409, "not been adopted"):
            owner.top.nova("GET", f"/os-server-groups/{group}")
        told = operator.findings("adopt", *visitor.words, "--dry-run")
        expect(f"({told}) to name the remedy", f"--project {owner.id}" in told)
        operator.run("adopt", region, "--all-projects", "--dry-run")
        expect_equal("the adoptions", resources.listed(stage.admin.trefoil, "adoption"), [])
        for _ in range(2):
            operator.run("adopt", region, "--all-projects")
        stage.cleanup.callback(owner.top.nova.discard, f"/os-keypairs/{key}")
        operator.run("pods", "resync", region)
    for project in owner, visitor:
        project.expect_same_answers()
    expect_equal("the quotas", _limits(owner.top, owner.id), quotas)
    # A foreign pod's key pairs belong to its own users.
    keys = [] if layout.is_foreign(pod) else [f"/os-keypairs/{key}"]
    for path in *keys, f"/os-server-groups/{group}":
        both = (it.nova("GET", path).popitem()[1] for it in (owner.direct, owner.top))
        shown = [{name: it.get(name) for name in ("fingerprint", "members")} for it in both]
        expect_equal(f"{path} at the top", shown[1], shown[0])
    _expect_same_segments(stage, owner, provider, routed)

    home = boot(visitor.tenant, None, networks=[{"uuid": routed["id"]}])
    bound = boot(owner.tenant, None)
    expect("the binding to keep a server in the pod", owner.direct.nova.find(f"/servers/{bound}"))
    owner.tenant.delete_server(bound)
    visitor.tenant.delete_server(home)
    for network in lent, provider:
        new = visitor.tenant.guest(new_zone, network)
        if network is lent:
            new.reaches(old)
        visitor.tenant.delete_server(new.server_id)
    eventually("the copies in other pods", partial(_copies_elsewhere, stage, owner), [])

    told = operator.findings("release", *owner.words)
    expect(f"({told}) to name the other project's ports", "is another project's" in told)
    for project in visitor, owner:
        project.release()
    for project, former in zip((owner, visitor), before, strict=True):
        changes = compare(former, answers(project.direct.neutron), *HISTORY)
        expect_equal("what the release has left changed", changes, [])


def _lent(owner: OldProject, visitor: OldProject) -> Resource:
    """Its subnet is from a pool, and an RBAC policy shares it."""
    pool = owner.create("subnetpool", name="pool", prefixes=["10.78.0.0/16"], default_prefixlen=24)
    network = owner.create("network", name=unique("lent"), mtu=1400, description="Für beide")
    owner.create("subnet", network_id=network["id"], subnetpool_id=pool["id"], ip_version=4)
    owner.direct.neutron("PUT", f"/networks/{network['id']}/tags", {"tags": ["old", "lent"]})
    shared = {"object_type": "network", "object_id": network["id"], "action": "access_as_shared"}
    owner.create("rbac_policy", target_tenant=visitor.id_in_pod, **shared)
    return network


def _provider(owner: OldProject) -> Resource:
    place = {"provider:network_type": "vlan", "provider:physical_network": "physnet1"}
    return owner.network("10.79.0.0/24", shared=True, **place)


def _routed(owner: OldProject) -> Resource:
    neutron = owner.pod_admin.neutron
    place = {"provider:network_type": "vlan", "provider:physical_network": "rack1"}
    fields = {"name": unique("routed"), "project_id": owner.id_in_pod, "shared": True, **place}
    network = resources.create(neutron, "network", **fields)
    on_it = {"network_id": network["id"]}
    resources.create(neutron, "segment", network_type="vlan", physical_network="rack2", **on_it)
    for number, segment in enumerate(resources.listed(neutron, "segment", **on_it)):
        subnet = {"cidr": f"10.80.{number}.0/24", "ip_version": 4, "segment_id": segment["id"]}
        resources.create(neutron, "subnet", project_id=owner.id_in_pod, **on_it, **subnet)
    return network


def _group(owner: OldProject) -> Resource:
    """It admits the shared network by an address group."""
    peers = owner.create("address_group", name="peers", addresses=["10.78.0.0/16"])
    group = owner.create("security_group", name="web")
    rule = {"direction": "ingress", "protocol": "icmp", "remote_address_group_id": peers["id"]}
    if owner.pod == "pod2":
        # Zed's OVN ignores that, which would stop the adoption.
        rule |= {"remote_address_group_id": None, "remote_ip_prefix": peers["addresses"][0]}
    owner.create("security_group_rule", security_group_id=group["id"], **rule)
    return {"name": group["name"]}


def _router(owner: OldProject, server: str) -> None:
    outside = owner.network("10.81.0.0/24", **{"router:external": True})
    router = owner.create("router", external_gateway_info={"network_id": outside["id"]})
    (port,) = resources.listed(owner.direct.neutron, "port", device_id=server)
    (fixed,) = port["fixed_ips"]
    interface = {"subnet_id": fixed["subnet_id"]}
    owner.direct.neutron("PUT", f"/routers/{router['id']}/add_router_interface", interface)
    routes = [{"destination": "10.99.0.0/24", "nexthop": fixed["ip_address"]}]
    resources.update(owner.direct.neutron, "router", router["id"], routes=routes)
    owner.create("floatingip", floating_network_id=outside["id"], port_id=port["id"])


def _quotas(owner: OldProject) -> list[int]:
    admin = owner.pod_admin
    resources.update(admin.neutron, "quota", owner.id_in_pod, router=7)
    admin.nova("PUT", f"/os-quota-sets/{owner.id_in_pod}", {"quota_set": {"cores": 33}})
    admin.cinder("PUT", f"/os-quota-sets/{owner.id_in_pod}", {"quota_set": {"gigabytes": 44}})
    return [7, 33, 44]


def _limits(cloud: Cloud, project_id: str) -> list[int]:
    return [
        resources.show(cloud.neutron, "quota", project_id)["router"],
        cloud.nova("GET", f"/os-quota-sets/{project_id}")["quota_set"]["cores"],
        cloud.cinder("GET", f"/os-quota-sets/{project_id}")["quota_set"]["gigabytes"],
    ]


def _expect_same_segments(stage: Stage, owner: OldProject, *networks: Resource) -> None:
    def tags(cloud: Cloud, network: Resource) -> list[int]:
        segments = resources.listed(cloud.neutron, "segment", network_id=network["id"])
        return sorted(it["segmentation_id"] for it in segments)

    for network in networks:
        expect_equal("its VLANs", tags(stage.admin, network), tags(owner.pod_admin, network))


def _copies_elsewhere(stage: Stage, owner: OldProject) -> list[Resource]:
    own = resources.listed(stage.admin.trefoil, "routing", project_id=owner.id, all_projects="true")
    home = stage.pod_ids()[owner.pod]
    return [it for it in own if it["resource_type"] == "network" and it["pod_id"] != home]
