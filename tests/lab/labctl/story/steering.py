"""Requests that only some pods can serve, and that name no zone."""

from functools import partial

from .. import layout, resources
from ..api import Cloud
from ..progress import wait_for
from .expect import eventually, expect, expect_equal, refused
from .servers import boot, host_of, pod_of, server_group, used
from .stage import Stage
from .tenant import unique


def named_hosts(stage: Stage) -> None:
    """A host or node in a boot request leads it to that host's pod."""
    nova = stage.admin.nova
    ways = {
        "pod1-host2": {"hypervisor_hostname": "pod1-host2"},
        "pod2-host2": {"availability_zone": "::pod2-host2"},
        "pod2-host1": {"host": "pod2-host1", "hypervisor_hostname": "pod2-host1"},
        "pod3-host1": {"availability_zone": ":pod3-host1"},
    }
    for host, fields in ways.items():
        server = resources.tiny_server(unique("vm"), networks="none", **fields)
        server_id = resources.temporary(stage.cleanup, nova, "server", **server)["id"]
        resources.await_status(nova, "server", server_id, "ACTIVE")
        expect_equal(f"the host for {fields}", host_of(server_id), host)
    with refused(400, naming="could not be found"):
        server = resources.tiny_server(unique("vm"), networks="none", hypervisor_hostname="pod2")
        resources.create(nova, "server", **server)


def image_of_snapshots(stage: Stage) -> None:
    """The image of a server with volumes leads a boot or a volume to its snapshots' pod."""
    demo, nova, cinder = stage.demo, stage.demo.cloud.nova, stage.demo.cloud.cinder
    boot(demo, "az1")  # Binds the project to pod1.
    source = {"size": 1, "availability_zone": "az2", "imageRef": layout.IMAGE_ID}
    root = resources.temporary(stage.cleanup, cinder, "volume", **source)["id"]
    resources.await_status(cinder, "volume", root, "available")
    device = {"source_type": "volume", "destination_type": "volume", "uuid": root, "boot_index": 0}
    original = boot(demo, None, imageRef="", block_device_mapping_v2=[device])

    taken = nova("POST", f"/servers/{original}/action", {"createImage": {"name": unique("image")}})
    image = taken["image_id"]
    stage.cleanup.callback(demo.cloud.glance.discard, f"/images/{image}")
    (snapshot,) = (it["id"] for it in resources.listed(cinder, "snapshot"))
    stage.cleanup.callback(resources.delete, cinder, "snapshot", snapshot)
    resources.await_status(cinder, "snapshot", snapshot, "available")

    copy = boot(demo, None, imageRef=image)
    (disk,) = resources.show(nova, "server", copy)["os-extended-volumes:volumes_attached"]
    stage.cleanup.callback(resources.delete, cinder, "volume", disk["id"])
    expect_equal("the pod of the image's server", pod_of(copy), "pod2")
    restored = resources.temporary(
        stage.cleanup, cinder.at("volume 3.46"), "volume", imageRef=image, size=1
    )
    restored = resources.await_status(cinder, "volume", restored["id"], "available")
    expect_equal("the source of the image's volume", restored["snapshot_id"], snapshot)


def no_back_end(stage: Stage) -> None:
    """A volume goes to another pod when its project's has no back end for its type.

    Pod 1's copy of a type names a back end that it lacks.
    """
    cinder, name, in_pod1 = stage.demo.cloud.cinder, unique("type"), Cloud("admin", "pod1").cinder
    made = stage.admin.cinder("POST", "/types", {"volume_type": {"name": name}})["volume_type"]
    stage.cleanup.callback(stage.admin.cinder.discard, f"/types/{made['id']}")
    (copy,) = wait_for(
        "pod1 to have the type",
        lambda: [it for it in in_pod1("GET", "/types")["volume_types"] if it["name"] == name],
        60,
    )
    specs = {"extra_specs": {"volume_backend_name": "missing"}}
    in_pod1("POST", f"/types/{copy['id']}/extra_specs", specs)
    boot(stage.demo, "az1")  # Binds the project to pod1.

    volume = resources.temporary(stage.cleanup, cinder, "volume", size=1, volume_type=name)
    volume = resources.await_status(cinder, "volume", volume["id"], "available")
    expect("the volume to have left az1", volume["availability_zone"] != "az1")
    listed = [it["id"] for it in resources.listed(cinder, "volume")]
    expect_equal("the volumes", listed, [volume["id"]])


def no_host(stage: Stage) -> None:
    """A server goes to the only pod that has a host for its flavor.

    An anti-affinity group uses the hosts of several pods.
    """
    demo, nova = stage.demo, stage.demo.cloud.nova
    flavor = _flavor_for(stage, "pod3-host2")
    boot(demo, "az1")  # Binds the project to pod1.
    network = demo.network()
    nics = [{"port": demo.port(network)["id"]}, {"uuid": network["id"], "fixed_ip": "10.77.0.50"}]

    picky = boot(demo, None, flavorRef=flavor, networks=nics)
    expect_equal("its host", host_of(picky), "pod3-host2")
    expect_equal("its ports", len(demo.ports_of(picky)), 2)

    group = server_group(stage.cleanup, nova, "anti-affinity")
    members = [boot(demo, None, {"group": group}) for _ in range(3)]
    expect_equal("the group's hosts", len({host_of(member) for member in members}), 3)

    expect_equal("the servers that count", used(nova, "Instances"), 5)
    held = [resources.listed(demo.project.member(pod).nova, "server") for pod in layout.PODS]
    expect_equal("the servers in the pods", sum(map(len, held)), 5)


def no_host_on_local_network(stage: Stage) -> None:
    """An unused `local` network goes along with a server to the pod that has a host."""
    for first, host in ("az1", "pod2-host2"), ("az2", "pod3-host2"), ("az3", "pod1-host2"):
        demo = stage.demo = stage.tenant("demo")
        boot(demo, first)  # Binds the project.
        network = stage.typed_network("local")
        nics = [{"uuid": network["id"]}]
        server = boot(demo, None, flavorRef=_flavor_for(stage, host), networks=nics)
        expect_equal("its host", host_of(server), host)
        eventually("the pods with a copy", partial(stage.pods_holding, network), [pod_of(server)])


def _flavor_for(stage: Stage, host: str) -> str:
    nova, size = stage.admin.nova, {"vcpus": 1, "ram": 64, "disk": 1}
    flavor = resources.temporary(stage.cleanup, nova, "flavor", name=unique("picky"), **size)
    specs = {"extra_specs": {"capabilities:host": f"s== {host}"}}
    nova("POST", f"/flavors/{flavor['id']}/os-extra_specs", specs)
    return str(flavor["id"])
