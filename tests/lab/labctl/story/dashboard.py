"""A tenant's day in stock Horizon."""

import re
from functools import partial

from .. import layout, resources
from ..api import Resource
from ..horizon import Horizon
from .browser import Browser
from .expect import eventually, expect, expect_equal
from .router import detach_all
from .stage import Stage
from .tenant import unique

_NETWORKS, _ROUTERS = "/project/networks/", "/project/routers/"
_GROUPS, _FLOATING_IPS = "/project/security_groups/", "/project/floating_ips/"
_INSTANCES, _VOLUMES = "/project/instances/", "/project/volumes/"
_CALL = re.compile(layout.url("trefoil") + r' "(\w+ \S+) HTTP/1.1" (\d+)')


def horizon(stage: Stage) -> None:
    """Stock Horizon, which is installed on first use, works without a failed call."""
    service = Horizon()
    stage.cleanup.callback(service.stop)
    service.stop()
    service.start()
    public = stage.external_network("Pod2", "198.51.100.0/24")
    user = _User(stage)

    network, subnet = user.make_network()
    group = user.make_group()
    user.make_port(network, subnet)
    router = user.make_router(public, subnet)
    server = user.launch(network, group)
    user.make_floating_ip(public, server)
    volume = user.make_volume()
    user.look_around()
    _look_as_admin(stage, network, router)
    user.delete_all(server, volume)

    calls = _CALL.findall(service.daemon.log.read_text())
    expect("Horizon to have logged its calls to trefoil", calls)
    failed = {(request, status) for request, status in calls if int(status) >= 400}
    expect_equal("Horizon's calls that failed", sorted(failed), [])


def _look_as_admin(stage: Stage, network: Resource, router: Resource) -> None:
    browser = Browser("admin", stage.admin.project_id)
    browser.open("/admin/networks/", network["name"])
    for tab in "overview", "subnets_tab", "ports_tab":
        browser.open(f"/admin/networks/{network['id']}/detail?tab=network_tabs__{tab}")
    browser.open("/admin/routers/", router["name"])
    browser.open(f"/admin/routers/{router['id']}/", router["name"])
    browser.open("/admin/floating_ips/")
    browser.open("/admin/rbac_policies/")


class _User:
    """Each step checks through the API that the form has had its effect."""

    def __init__(self, stage: Stage) -> None:
        self._stage, self._cloud = stage, stage.demo.cloud
        self._browser = Browser("demo", stage.demo.project.id)
        self._rows: list[tuple[str, str, str, str]] = []

    def make_network(self) -> tuple[Resource, Resource]:
        submit, name = self._browser.submit, unique("horizon")
        subnet_fields = {"subnet_name": "first", "cidr": "10.77.0.0/24"}
        submit(f"{_NETWORKS}create", net_name="draft", az_hints="az1", **subnet_fields)
        page = _NETWORKS + self._made("network", _NETWORKS, "networks", name="draft")["id"]
        submit(f"{page}/update", name=name)
        network = self._one("network", name=name)
        expect_equal("its hints", network["availability_zone_hints"], ["az1"])

        slaac = {"ip_version": "6", "ipv6_modes": "slaac/slaac"}
        submit(f"{page}/subnets/create", subnet_name="second", cidr="fd00:77::/64", **slaac)
        self._made(
            "subnet", f"{page}/detail?tab=network_tabs__subnets_tab", "subnets", name="second"
        )
        first = self._one("subnet", name="first")["id"]
        settings = {
            "allocation_pools": "10.77.0.10,10.77.0.99",
            "dns_nameservers": "10.1.0.53",
            "host_routes": "10.1.0.0/16,10.77.0.2",
        }
        submit(f"{page}/subnets/{first}/update", **settings)
        self._browser.open(f"{_NETWORKS}subnets/{first}/detail", "10.77.0.99", "10.1.0.53")
        return network, self._one("subnet", name="first")

    def make_group(self) -> Resource:
        submit = self._browser.submit
        submit(f"{_GROUPS}create/", name="draft")
        group = self._made("security_group", _GROUPS, "security_groups", name="draft")
        page = f"{_GROUPS}{group['id']}/"
        submit(f"{page}update/", name="web", description="edited")
        submit(f"{page}add_rule/", rule_menu="all_icmp", remote="sg", security_group=group["id"])
        submit(f"{page}add_rule/", rule_menu="tcp", port="8077", cidr="10.0.0.0/8")
        for protocol in "icmp", "tcp":
            filters = {"security_group_id": group["id"], "protocol": protocol}
            self._made("security_group_rule", page, "rules", **filters)
        return self._one("security_group", name="web")

    def make_port(self, network: Resource, subnet: Resource) -> None:
        submit, page = self._browser.submit, _NETWORKS + network["id"]
        submit(f"{page}/ports/create", name="draft", specify_ip="subnet_id", subnet_id=subnet["id"])
        listing = f"{page}/detail?tab=network_tabs__ports_tab"
        port = self._made("port", listing, "ports", name="draft")["id"]
        submit(f"{page}/ports/{port}/update", name="spare")
        submit(f"{_NETWORKS}ports/{port}/addallowedaddresspairs", ip="10.77.0.200")
        tab = "tab=port_details__allowed_address_pairs"
        self._browser.open(f"{_NETWORKS}ports/{port}/detail?{tab}", "spare", "10.77.0.200")

    def make_router(self, public: Resource, subnet: Resource) -> Resource:
        submit, name = self._browser.submit, unique("horizon")
        submit(f"{_ROUTERS}create/", name="draft", external_network=public["id"])
        router = self._made("router", _ROUTERS, "routers", name="draft")["id"]
        page = f"{_ROUTERS}{router}/"
        submit(f"{page}update", name=name)
        self._browser.press(_ROUTERS, "routers", "clear", router)
        submit(f"{page}setgateway", network_id=public["id"])
        submit(f"{page}addinterface", subnet_id=subnet["id"])
        self._made("port", f"{page}?tab=router_details__interfaces", "interfaces", device_id=router)

        submit(f"{page}addrouterroute", destination="10.1.0.0/16", nexthop="10.77.0.2")
        routes = f"{page}?tab=router_details__extra_routes"
        self._browser.press(routes, "extra_routes", "delete", "10.77.0.2:10.1.0.0/16")
        return self._one("router", name=name)

    def launch(self, network: Resource, group: Resource) -> Resource:
        """The wizard is a script. These are its calls."""
        for choices in (
            "nova/availzones",
            "nova/flavors",
            "nova/keypairs",
            "nova/limits",
            "nova/servergroups",
            "neutron/networks",
            "network/securitygroups",
            "cinder/tenantabsolutelimits",
            "cinder/volumes",
            "cinder/volumesnapshots",
        ):
            self._browser.call(f"/api/{choices}/")
        self._browser.call(f"/api/neutron/ports/?network_id={network['id']}")
        request: Resource = {
            "name": unique("horizon"),
            "source_id": layout.IMAGE_ID,
            "flavor_id": "1",
            "availability_zone": "az1",
            "nics": [{"net-id": network["id"], "v4-fixed-ip": ""}],
            "security_groups": [group["id"]],
            "key_name": None,
            "user_data": "",
            "description": None,
            "disk_config": "AUTO",
            "config_drive": False,
            "instance_count": 1,
            "scheduler_hints": {},
        }
        server_id = self._browser.call("/api/nova/servers/", request)["id"]
        self._stage.demo.adopt(server_id)
        return resources.await_status(self._cloud.nova, "server", server_id, "ACTIVE")

    def make_floating_ip(self, public: Resource, server: Resource) -> None:
        self._browser.submit(f"{_FLOATING_IPS}allocate/", pool=public["id"])
        made = self._made("floatingip", _FLOATING_IPS, "floating_ips")["id"]
        (port,) = self._stage.demo.ports_of(server["id"])
        target = f"{port['id']}_{port['fixed_ips'][0]['ip_address']}"
        self._browser.submit(f"{_FLOATING_IPS}associate/", ip_id=made, port_id=target)
        eventually("its status", lambda: self._one("floatingip")["status"], "ACTIVE")

    def make_volume(self) -> Resource:
        cinder = self._cloud.cinder
        self._browser.submit(f"{_VOLUMES}create/", name="disk", size="1", availability_zone="az1")
        (volume,) = resources.listed(cinder, "volume")
        self._stage.cleanup.callback(resources.delete, cinder, "volume", volume["id"])
        return resources.await_status(cinder, "volume", volume["id"], "available")

    def look_around(self) -> None:
        browser, (volume,) = self._browser, resources.listed(self._cloud.cinder, "volume")
        (server,) = resources.listed(self._cloud.nova, "server")
        outside = self._one("floatingip")["floating_ip_address"]
        browser.open(_INSTANCES, outside)
        browser.open(f"{_INSTANCES}{server['id']}/", server["name"], "az1", "8077")
        for tab in "interfaces", "audit":
            browser.open(f"{_INSTANCES}{server['id']}/?tab=instance_details__{tab}")
        browser.open(_VOLUMES, "disk")
        browser.open(f"{_VOLUMES}{volume['id']}/", "disk")
        browser.open("/project/", server["name"])
        for panel in "snapshots", "network_topology", "api_access":
            browser.open(f"/project/{panel}/")

        drawn = browser.call("/project/network_topology/json")
        devices = {device["id"] for device in drawn["servers"] + drawn["routers"]}
        linked = {port["device_id"] for port in drawn["ports"]}
        expect_equal("the topology's devices", devices, {server["id"], self._one("router")["id"]})
        expect(f"{devices} to be linked to networks", devices <= linked)

    def delete_all(self, server: Resource, volume: Resource) -> None:
        press, floating_ip = self._browser.press, self._one("floatingip")["id"]
        press(_FLOATING_IPS, "floating_ips", "disassociate", floating_ip)
        expect_equal("the floating IP's port", self._one("floatingip")["port_id"], None)
        press(_VOLUMES, "volumes", "delete", volume["id"])
        press(_INSTANCES, "instances", "delete", server["id"])
        eventually("the volumes", partial(resources.listed, self._cloud.cinder, "volume"), [])
        eventually("the servers", partial(resources.listed, self._cloud.nova, "server"), [])
        eventually("the server's ports", partial(self._stage.demo.ports_of, server["id"]), [])
        self._stage.note_networks(self._stage.demo)
        for kind, id_, page, table in reversed(self._rows):
            press(page, table, "release" if kind == "floatingip" else "delete", id_)
            left = resources.listed(self._cloud.neutron, kind, id=id_)
            expect_equal(f"what is left of the {kind}", left, [])

    def _made(self, kind: str, page: str, table: str, **filters: str) -> Resource:
        """Finds what a form has made, and notes the table in which it is to be deleted."""
        made, neutron = self._one(kind, **filters), self._cloud.neutron
        self._rows.append((kind, made["id"], page, table))
        if table == "interfaces":
            self._stage.cleanup.callback(detach_all, neutron, made["device_id"])
        else:
            self._stage.cleanup.callback(resources.delete, neutron, kind, made["id"])
        return made

    def _one(self, kind: str, **filters: str) -> Resource:
        own = {"project_id": self._cloud.project_id}
        found = resources.listed(self._cloud.neutron, kind, **own, **filters)
        expect_equal(f"the number of {kind}s with {filters}", len(found), 1)
        return found[0]
