"""The top shows what the pods have and say, also where it did not make it."""

from functools import partial

from .. import layout, resources
from ..api import Cloud, Endpoint, Resource
from ..progress import each
from .expect import eventually, expect, expect_equal
from .stage import Stage
from .tenant import unique


def pods_own_server(stage: Stage) -> None:
    """A pod's own server gets a top network, and later its old interface back.

    It shows its old security group, and can leave it.
    """
    for pod in layout.PODS:
        _mix_networks(stage, pod)


def _mix_networks(stage: Stage, pod: str) -> None:
    demo, nova, own = stage.demo, stage.demo.cloud.nova, stage.demo.project.member(pod)
    make = partial(resources.temporary, stage.cleanup, own.neutron)
    old, group = make("network", name=unique("old")), make("security_group", name="open")
    make("subnet", network_id=old["id"], cidr="10.90.0.0/24", ip_version=4)
    fields = {"networks": [{"uuid": old["id"]}], "security_groups": [{"name": group["name"]}]}
    request = resources.tiny_server("own", imageRef=demo.image_in(pod), **fields)
    server_id = resources.create(own.nova, "server", **request)["id"]
    demo.adopt(server_id)
    resources.await_status(own.nova, "server", server_id, "ACTIVE")
    (port,) = resources.listed(own.neutron, "port", device_id=server_id)
    path = f"/servers/{server_id}"

    def attach(**fields: object) -> Resource:
        body = {"interfaceAttachment": fields}
        return dict(nova("POST", f"{path}/os-interface", body)["interfaceAttachment"])

    def expect_groups(*wanted: str) -> None:
        for view in nova("GET", path)["server"], nova("GET", f"{path}/os-security-groups"):
            names = tuple(found["name"] for found in view["security_groups"])
            expect_equal(f"the groups in {pod}", names, wanted)

    new = attach(net_id=demo.network()["id"])
    expect_groups("default", "open")
    nova("POST", f"{path}/action", {"removeSecurityGroup": {"name": "open"}})
    expect_groups("default")
    nova("POST", f"{path}/action", {"addSecurityGroup": {"name": "open"}})
    expect_groups("default", "open")

    namesake = demo.create("security_group", name="open")
    resources.update(demo.cloud.neutron, "port", new["port_id"], security_groups=[namesake["id"]])
    expect_groups("open", "open")
    resources.update(demo.cloud.neutron, "port", new["port_id"], security_groups=[])
    resources.delete(demo.cloud.neutron, "security_group", namesake["id"])

    nova("DELETE", f"{path}/os-interface/{port['id']}")
    eventually("the old port", lambda: own.neutron.find(f"/ports/{port['id']}"), None)
    address = port["fixed_ips"][0]["ip_address"]
    again = attach(net_id=old["id"], fixed_ips=[{"ip_address": address}])
    expect_equal("the old addresses", again["fixed_ips"], port["fixed_ips"])
    demo.delete_server(server_id)


def pods_own_lists(stage: Stage) -> None:
    """The pods' transfers, groups, agents and resource providers are listed at the top."""
    cinder, volumes, groups = stage.demo.cloud.cinder, set(), set()
    for pod in "pod1", "pod2":
        own, place = stage.demo.project.member(pod).cinder, {"availability_zone": layout.zone(pod)}
        volume = resources.temporary(stage.cleanup, cinder, "volume", size=1, **place)
        volume = resources.await_status(own, "volume", volume["id"], "available")
        offer = own("POST", "/os-volume-transfer", {"transfer": {"volume_id": volume["id"]}})
        stage.cleanup.callback(cinder, "DELETE", f"/os-volume-transfer/{offer['transfer']['id']}")
        volumes.add(volume["id"])
        groups.add((_group(stage, pod, volume["volume_type"]), layout.zone(pod)))

    for api, path in (cinder, "os-volume-transfer"), (cinder.at("volume 3.59"), "volume-transfers"):
        listed = api("GET", f"/{path}/detail?limit=5")["transfers"]
        expect_equal(f"the volumes of {path}", {found["volume_id"] for found in listed}, volumes)
    listed = cinder("GET", "/groups/detail")["groups"]
    expect_equal("the groups", {(it["id"], it["availability_zone"]) for it in listed}, groups)
    for collection in "backups", "group_snapshots":
        expect_equal(f"the {collection}", cinder("GET", f"/{collection}/detail")[collection], [])

    placement = Endpoint(layout.url("trefoil"), stage.admin.trefoil.headers).at("placement 1.39")
    providers = placement("GET", "/placement/resource_providers?resources=VCPU:1")
    hosts = {found["name"]: found for found in providers["resource_providers"]}
    for pod in layout.PODS:
        agent, *_ = resources.listed(stage.admin.neutron, "agent", host=f"{pod}-host1")
        shown = resources.show(stage.admin.neutron, "agent", agent["id"])
        expect_equal("an agent's host", shown["host"], f"{pod}-host1")
        links = {link["rel"]: link["href"] for link in hosts[f"{pod}-host1"]["links"]}
        expect(f"CPUs in {pod}", placement("GET", links["inventories"])["inventories"]["VCPU"])


def _group(stage: Stage, pod: str, volume_type: str) -> str:
    admin, own = Cloud("admin", pod).cinder, stage.demo.project.member(pod).cinder
    kind = admin("POST", "/group_types", {"group_type": {"name": unique("kind")}})["group_type"]
    stage.cleanup.callback(admin.discard, f"/group_types/{kind['id']}")
    made = resources.create(own, "group", group_type=kind["id"], volume_types=[volume_type])
    path = f"/groups/{made['id']}"
    stage.cleanup.callback(eventually, "the group", partial(own.find, path), None)
    stage.cleanup.callback(own, "POST", f"{path}/action", {"delete": {}})
    return str(resources.await_status(own, "group", made["id"], "available")["id"])


def interface_status(stage: Stage) -> None:
    """A router's interface becomes `ACTIVE` with its copy in each pod."""
    demo, neutron = stage.demo, stage.demo.cloud.neutron

    def follow(pod: str) -> None:
        network, router = demo.network(layout.zone(pod)), demo.create("router")
        link = {"subnet_id": resources.show(neutron, "network", network["id"])["subnets"][0]}
        path = f"/routers/{router['id']}"
        port_id = neutron("PUT", f"{path}/add_router_interface", link)["port_id"]
        stage.cleanup.callback(neutron, "PUT", f"{path}/remove_router_interface", link)
        resources.await_status(
            demo.cloud.nova, "server", demo.boot(layout.zone(pod), network), "ACTIVE"
        )

        def statuses() -> list[str]:
            port = resources.show(neutron, "port", port_id)
            copies = resources.listed(
                Cloud("admin", pod).neutron, "port", mac_address=port["mac_address"]
            )
            return [found["status"] for found in (port, *copies)]

        eventually(f"the interface and its copy in {pod}", statuses, ["ACTIVE", "ACTIVE"])

    each(follow, layout.PODS)
