"""Projects that do not fit the top as they are. Each scenario has every pod as the old one."""

import itertools
import threading
from concurrent.futures import ThreadPoolExecutor

from .. import layout, resources
from ..api import ApiError, Resource
from ..progress import each, wait_for
from . import operator
from .expect import eventually, expect, expect_equal, refused
from .old_cloud import HISTORY, OldCloud, OldProject
from .stage import Stage

_NEXT_ZONE = {"pod1": "az2", "pod2": "az3", "pod3": "az1"}
_MAC = "02:00:00:00:00:01"


def old_full_subnet(stage: Stage) -> None:
    """A subnet without a free address is adopted, and is stretched once it has one.

    The addresses and MACs of the pod's DHCP and metadata ports stay reserved.
    """
    cloud = OldCloud(stage)

    def adopt(pod: str) -> None:
        old = cloud.project(pod)
        network = old.network("10.77.0.0/29")
        on_it = {"network_id": network["id"]}
        (near,) = old.tenant.plug(layout.zone(pod), old.boot(network), old.direct)
        listed = resources.listed(old.direct.neutron, "port", **on_it)
        pods_own = [it for it in listed if it["device_owner"].startswith("network:")]
        expect("the pod to have a port of its own", pods_own)
        last, *spare = _fill(old, network)
        old.adopt()
        old.expect_same_answers()

        with refused(409, "No more IP addresses"):
            old.tenant.port(network)
        for port in pods_own:
            with refused(409, "MacAddressInUse"):
                old.tenant.port(network, fixed_ips=[], mac_address=port["mac_address"])
        with refused(400, "none left for the DHCP service"):
            old.tenant.boot(_NEXT_ZONE[pod], last)
        for port in spare:
            resources.delete(old.top.neutron, "port", port["id"])
        old.tenant.guest(_NEXT_ZONE[pod], last).reaches(near)

    each(adopt, layout.PODS)


def old_project_in_all_regions(stage: Stage) -> None:
    """A project with a `default` group in each pod and at the top keeps all four, with their rules.

    Its networks have one prefix, and stay separate. Its quotas add up.
    """
    tenant = OldCloud(stage).project("pod1").tenant
    own = tenant.port(tenant.network())
    projects = [OldProject(tenant, pod) for pod in layout.PODS]
    networks = each(OldProject.network, projects)
    servers = each(lambda it: it[0].boot(it[1]), zip(projects, networks, strict=True))

    for old in projects:
        resources.update(old.pod_admin.neutron, "quota", old.id_in_pod, router=5)
        expect("a note on the default group", "keeps the name default" in old.adopt())
    groups = resources.listed(tenant.cloud.neutron, "security_group")
    expect_equal("the groups", [it["name"] for it in groups], ["default"] * 4)
    quota = resources.show(tenant.cloud.neutron, "quota", tenant.project.id)
    expect_equal("its quota of routers", quota["router"], 15)

    def join(old: OldProject, network: Resource, server: str) -> None:
        (near,) = tenant.plug(layout.zone(old.pod), server)
        its = resources.show(tenant.cloud.neutron, "port", near.port_id)["security_groups"]
        member = tenant.guest(_NEXT_ZONE[old.pod], tenant.port(network, security_groups=its))
        member.reaches(near)
        near.reaches(member)
        port = tenant.port(network)
        expect_equal("a new port's groups", port["security_groups"], own["security_groups"])
        stranger = tenant.guest(_NEXT_ZONE[old.pod], port)
        expect("the old group to shut out another's", stranger.is_ignored_by(near.address()))

    each(lambda it: join(*it), zip(projects, networks, servers, strict=True))


def old_collisions(stage: Stage) -> None:
    """A VLAN that the top has given away stops an adoption, and a MAC given twice is reported.

    Nothing is lost, and the adoption goes through once one of the two has gone.
    """
    cloud = OldCloud(stage)

    def adopt(pod: str) -> None:
        old, tag = cloud.project(pod), 890 + layout.number(pod)
        place = {"network_type": "vlan", "physical_network": "physnet1", "segmentation_id": tag}
        vlan: Resource = {f"provider:{name}": value for name, value in place.items()}
        tops = resources.temporary(stage.cleanup, stage.admin.neutron, "network", **vlan)
        network, other = old.network(**vlan), old.network()
        for it in network, other:
            old.create("port", network_id=it["id"], mac_address=_MAC)
        told = operator.findings("adopt", *old.words)
        expect(f"({told}) to name the VLAN", f"VLAN {tag}" in told and tops["id"] in told)
        resources.delete(stage.admin.neutron, "network", tops["id"])
        old.adopt()
        old.expect_same_answers()
        with refused(409, "VlanIdInUse"):
            resources.temporary(stage.cleanup, stage.admin.neutron, "network", **vlan)

        same = {"network_id": network["id"], "mac_address": "02:00:00:00:00:02", "fixed_ips": []}
        pods, rival = old.create("port", **same), old.tenant.create("port", **same)
        request = {"pod_id": stage.pod_ids()[pod], "project_id": old.id}
        adoption = resources.create(stage.admin.trefoil, "adoption", **request)

        def is_named() -> bool:
            error = resources.show(stage.admin.trefoil, "adoption", adoption["id"])["error"]
            return all(it["id"] in str(error) for it in (pods, rival))

        eventually("the adoption to name both ports", is_named, True)
        resources.delete(old.top.neutron, "port", rival["id"])
        old.adopt()
        old.expect_same_answers()

    each(adopt, layout.PODS)


def old_project_keeps_working(stage: Stage) -> None:
    """Tenants go on making, changing and deleting in the pods while trefoil adopts, and crashes.

    The adoptions end by themselves, and the top then shows what the pods have.
    """
    cloud, admin_api, done = OldCloud(stage), stage.admin.trefoil, threading.Event()
    projects = [cloud.project(pod) for pod in layout.PODS]

    def furnish(old: OldProject) -> Resource:
        network = old.network()
        old.direct.neutron("POST", "/ports", {"ports": [{"network_id": network["id"]}] * 20})
        return network

    def adoptions() -> list[Resource]:
        own = {old.id for old in projects}
        return [it for it in resources.listed(admin_api, "adoption") if it["project_id"] in own]

    networks, pod_ids = each(furnish, projects), stage.pod_ids()
    with ThreadPoolExecutor() as pool:
        pairs = zip(projects, networks, strict=True)
        tenants = [pool.submit(_keep_changing, *pair, done) for pair in pairs]
        try:
            for old in projects:
                resources.create(admin_api, "adoption", pod_id=pod_ids[old.pod], project_id=old.id)
            expect("the adoptions to be under way", any(it["is_busy"] for it in adoptions()))
            operator.crash()
            wait_for("the adoptions", lambda: all(it["state"] == "adopted" for it in adoptions()))
            for old in projects:
                operator.run("pods", "resync", layout.region(old.pod))
        finally:
            done.set()
    expect("each tenant to have been busy", all(it.result() for it in tenants))
    for old in projects:
        operator.run("pods", "resync", layout.region(old.pod))
        old.expect_same_answers(*HISTORY)


def _fill(old: OldProject, network: Resource) -> list[Resource]:
    ports = []
    while True:
        try:
            ports.append(old.create("port", network_id=network["id"]))
        except ApiError as error:
            expect_equal(f"the status of ({error})", error.status, 409)
            return ports


def _keep_changing(old: OldProject, network: Resource, done: threading.Event) -> int:
    """Each round undoes a part of the one before. Returns how many there were."""
    neutron, doomed = old.direct.neutron, list[tuple[str, Resource]]()
    for number in itertools.count():
        if done.is_set():
            break
        group, new = old.create("security_group"), old.network(f"10.78.{number}.0/24")
        rule = {"direction": "ingress", "remote_group_id": group["id"]}
        old.create("security_group_rule", security_group_id=group["id"], **rule)
        port = old.create("port", network_id=network["id"], security_groups=[group["id"]])
        resources.update(neutron, "network", network["id"], name=f"round {number}")
        for kind, item in doomed:
            resources.delete(neutron, kind, item["id"])
        doomed = [("port", port), ("security_group", group), ("network", new)]
    return number
