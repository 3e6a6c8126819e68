"""A real pod with two zones, which the top offers under their own names."""

from .. import resources
from ..api import Cloud, Endpoint
from .expect import eventually, expect, expect_equal, refused
from .pod_choice import change_pod
from .servers import act, boot, host_of, pod_of
from .stage import Stage
from .tenant import unique

_ZONE = "OS-EXT-AZ:availability_zone"
_HOSTS = {"nova": "pod3-host1", "right": "pod3-host2"}


def own_zones(stage: Stage) -> None:
    """A pod offers two availability zones under their own names.

    That holds for lists, boots, hints, ports, volumes, capacity and unshelving. A guest's name for
    a renamed zone is tried too.
    """
    demo, nova = stage.demo, stage.demo.cloud.nova
    with refused(400, naming="az1, az2, az3"):
        boot(demo, "nova")
    make_zone(stage, "pod3", "right", _HOSTS["right"])
    change_pod(stage, "pod3", own_zones=True, az_name="", pod_az_name="")

    in_pod = demo.project.member("pod3")
    expect("pod3 to have both zones", _zones(in_pod.nova) >= set(_HOSTS))
    expect_equal("Nova's zones", _zones(nova), {"az1", "az2"} | _zones(in_pod.nova))
    expect_equal("Cinder's zones", _zones(demo.cloud.cinder), {"az1", "az2", "nova"})
    eventually("the zones' share of the CPUs", lambda: _cpus_add_up(stage), True)

    network, ping = demo.network("az1", "right"), demo.ping_group()
    with refused(400, naming="hints"):
        demo.boot("nova", network)
    near, far = (demo.boot(zone, network, groups=[ping]) for zone in ("az1", "right"))
    # `plug` knows a pod by its usual zone.
    (source,), (target,) = demo.plug("az1", near), demo.plug("az3", far)
    source.reaches_at_mtu(target, network["mtu"])
    shown = resources.show(demo.cloud.neutron, "network", network["id"])
    expect_equal("the network's zones", shown["availability_zones"], ["az1", "right"])

    narrow = demo.network("nova", cidr="10.77.1.0/24")
    hinted = boot(demo, None, networks=[{"uuid": narrow["id"]}])
    for server_id, zone in (far, "right"), (hinted, "nova"):
        _expect_in(stage, server_id, zone)
        listed = resources.listed(nova.at("compute 2.83"), "server", availability_zone=zone)
        expect_equal(f"the servers in {zone}", [it["id"] for it in listed], [server_id])

    _volume_beside(stage, far, "right")
    _unshelve_elsewhere(stage, boot(demo, "nova", networks=[{"uuid": demo.network()["id"]}]))

    demo.delete_servers()
    for held in network, narrow:
        resources.delete(demo.cloud.neutron, "network", held["id"])
    change_pod(stage, "pod3", az_name="west", pod_az_name="right")
    renamed = boot(demo, "right")
    expect_equal("the renamed zone", resources.show(nova, "server", renamed)[_ZONE], "west")
    expect_equal("its host", host_of(renamed), _HOSTS["right"])


def make_zone(stage: Stage, pod: str, zone: str, host: str) -> None:
    """In the pod's own Nova, until the scenario ends."""
    nova = Cloud("admin", pod).nova
    new = {"aggregate": {"name": unique(zone), "availability_zone": zone}}
    path = f"/os-aggregates/{nova('POST', '/os-aggregates', new)['aggregate']['id']}"
    stage.cleanup.callback(nova.discard, path)
    nova("POST", f"{path}/action", {"add_host": {"host": host}})
    stage.cleanup.callback(nova, "POST", f"{path}/action", {"remove_host": {"host": host}})


def _zones(service: Endpoint) -> set[str]:
    return {
        it["zoneName"] for it in service("GET", "/os-availability-zone")["availabilityZoneInfo"]
    }


def _cpus_add_up(stage: Stage) -> bool:
    capacity = resources.show(stage.admin.trefoil, "pod", stage.pod_ids()["pod3"])["capacity"]
    by_zone = capacity["server"]["zone_usage"] or {}
    cpus = {zone: usage.get("VCPU", {}).get("total", 0) for zone, usage in by_zone.items()}
    whole = capacity["server"]["usage"]["VCPU"]["total"]
    return all(cpus.get(zone) for zone in _HOSTS) and sum(cpus.values()) == whole


def _expect_in(stage: Stage, server_id: str, zone: str) -> None:
    demo = stage.demo
    for cloud in demo.cloud, demo.project.member("pod3"):
        expect_equal("the zone", resources.show(cloud.nova, "server", server_id)[_ZONE], zone)
    expect_equal("the host", host_of(server_id), _HOSTS[zone])
    eventually(
        "the ports' owners",
        lambda: [port["device_owner"] for port in demo.ports_of(server_id)],
        [f"compute:{zone}"],
    )


def _volume_beside(stage: Stage, server_id: str, zone: str) -> None:
    """As a guest would ask for one. The pod's Cinder has no such zone."""
    cloud = stage.demo.cloud
    fields = {"size": 1, "availability_zone": zone}
    volume_id = resources.temporary(stage.cleanup, cloud.cinder, "volume", **fields)["id"]
    volume = resources.await_status(cloud.cinder, "volume", volume_id, "available")
    expect_equal("the volume's zone", volume["availability_zone"], zone)
    attachments = f"/servers/{server_id}/os-volume_attachments"
    cloud.nova("POST", attachments, {"volumeAttachment": {"volumeId": volume_id}})
    resources.await_status(cloud.cinder, "volume", volume_id, "in-use")
    resources.detach_volume(cloud.nova, cloud.cinder, server_id, volume_id)


def _unshelve_elsewhere(stage: Stage, server_id: str) -> None:
    nova = stage.demo.cloud.nova.at("compute 2.77")
    act(nova, server_id, shelve=None)
    resources.await_status(nova, "server", server_id, "SHELVED_OFFLOADED")
    act(nova, server_id, unshelve={"availability_zone": "right"})
    resources.await_status(nova, "server", server_id, "ACTIVE")
    expect_equal("the pod", pod_of(server_id), "pod3")
    _expect_in(stage, server_id, "right")
