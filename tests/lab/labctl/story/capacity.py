"""The pods' hosts through the top, as operators and Prometheus' openstack-exporter read them."""

from .. import layout, resources
from ..api import Cloud, Endpoint, Resource
from .expect import expect, expect_equal
from .openstack_cli import cli
from .stage import Stage

# The newest that the exporter asks for.
_EXPORTER = "compute 2.87"


def _placement(cloud: Cloud) -> Endpoint:
    url = layout.url("trefoil") + "/placement"
    return Endpoint(url, cloud.neutron.headers).at("placement 1.39")


def _names(items: list[Resource], key: str) -> list[str]:
    return sorted(str(item[key]) for item in items)


def merged_hosts(stage: Stage) -> None:
    """Each list has what the pods have, and a service is switched in its own pod."""
    demo, top, pods = stage.demo, stage.admin, [Cloud("admin", pod) for pod in layout.PODS]
    servers = [demo.boot(zone, demo.network()) for zone in ("az1", "az2")]
    for server in servers:
        resources.await_status(demo.cloud.nova, "server", server, "ACTIVE")
        top.nova("POST", f"/servers/{server}/action", {"migrate": None})
        resources.await_status(demo.cloud.nova, "server", server, "VERIFY_RESIZE")

    for api, path, envelope, key in [
        ("nova", "/os-hypervisors/detail", "hypervisors", "id"),
        ("nova", "/os-services", "services", "id"),
        ("nova", "/os-migrations", "migrations", "uuid"),
        ("cinder", "/os-services", "services", "host"),
        ("cinder", "/scheduler-stats/get_pools?detail=true", "pools", "name"),
    ]:
        merged, *parts = (getattr(it, api)("GET", path)[envelope] for it in (top, *pods))
        expect(f"there to be {envelope}", merged)
        expect_equal(path, _names(merged, key), _names([it for part in parts for it in part], key))
    newest, older = top.nova("GET", "/os-migrations?limit=2")["migrations"]
    expect_equal("the migrations", [older["instance_uuid"], newest["instance_uuid"]], servers)
    following = top.nova("GET", f"/os-migrations?limit=1&marker={newest['uuid']}")
    expect_equal("the next page", following["migrations"], [older])

    first = top.nova.at("compute 2.1")
    for hypervisor in first("GET", "/os-hypervisors")["hypervisors"]:
        shown = first("GET", f"/os-hypervisors/{hypervisor['id']}")["hypervisor"]
        expect_equal("its name", shown["hypervisor_hostname"], hypervisor["hypervisor_hostname"])
    usages = _placement(top)("GET", f"/usages?project_id={demo.project.id}")["usages"]
    # A server and its unconfirmed migration each count as one.
    expect_equal("the project's consumers", [it["consumer_count"] for it in usages.values()], [4])
    expect("allocations", _placement(top)("GET", f"/allocations/{servers[1]}")["allocations"])

    for kind, host, binary, own in [
        ("compute", "pod3-host2", "nova-compute", pods[2].nova),
        ("volume", "pod2-controller@null", "cinder-volume", pods[1].cinder),
    ]:
        stage.cleanup.callback(cli, top, f"{kind} service set --enable {host} {binary}")
        cli(top, f"{kind} service set --disable --disable-reason upkeep {host} {binary}")
        (service,) = own("GET", f"/os-services?host={host}&binary={binary}")["services"]
        expect_equal(host, (service["status"], service["disabled_reason"]), ("disabled", "upkeep"))


def exporters_calls(stage: Stage) -> None:
    """Each call of openstack-exporter is answered, and no two items would make the same series."""
    top, project = stage.admin, stage.demo.project.id
    router = stage.demo.create("router")
    network = stage.demo.network()
    (subnet,) = resources.listed(top.neutron, "subnet", network_id=network["id"])
    interface = {"subnet_id": subnet["id"]}
    top.neutron("PUT", f"/routers/{router['id']}/add_router_interface", interface)
    leave = f"/routers/{router['id']}/remove_router_interface"
    stage.cleanup.callback(top.neutron, "PUT", leave, interface)
    stage.demo.boot("az3", network)

    nova, placement = top.nova.at(_EXPORTER), _placement(top)
    asked = {
        nova: "flavors/detail?is_public=None os-availability-zone os-aggregates "
        "servers/detail?all_tenants=true os-simple-tenant-usage?detailed=1 "
        f"limits?tenant_id={project} os-quota-sets/{project}/detail",
        top.nova.at("compute 2.1"): "os-security-groups os-hypervisors/detail os-services",
        top.cinder: "volumes/detail?all_tenants=true snapshots?all_tenants=true "
        f"os-quota-sets/{project}?usage=true",
        top.neutron: "floatingips networks security-groups subnets ports routers agents "
        f"network-ip-availabilities subnetpools quotas/{project}/details.json "
        f"routers/{router['id']}/l3-agents",
    }
    for api, paths in asked.items():
        for path in paths.split():
            api("GET", f"/{path}")
    providers = placement("GET", "/resource_providers")["resource_providers"]
    for provider in providers:
        for part in "inventories", "usages", "allocations", "traits":
            placement("GET", f"/resource_providers/{provider['uuid']}/{part}")
    hypervisors = nova("GET", "/os-hypervisors/detail")["hypervisors"]
    expect("the hypervisors to have their figures", all("vcpus_used" in it for it in hypervisors))
    for labels in (
        _names(providers, "name"),
        _names(hypervisors, "hypervisor_hostname"),
        _names(nova("GET", "/os-services")["services"], "id"),
        _names(top.cinder("GET", "/scheduler-stats/get_pools?detail=true")["pools"], "name"),
    ):
        expect_equal("the labels", labels, sorted(set(labels)))
