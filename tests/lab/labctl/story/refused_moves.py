"""What cannot be carried whole, or may not go to a pod, is refused before anything changes."""

from collections.abc import Iterator
from contextlib import contextmanager

from .. import layout, resources
from ..api import Cloud, Endpoint, Resource
from ..progress import each
from .expect import eventually, expect, expect_equal, refused
from .routed import add_rack
from .servers import boot, server_group
from .stage import Stage
from .tenant import unique

_NEXT = {"pod1": "pod2", "pod2": "pod3", "pod3": "pod1"}


def unmovable_servers(stage: Stage) -> None:
    """In each pod, a vTPM, an ephemeral disk and three kinds of volume are refused by name.

    The volumes are encrypted, attached to two servers, or have a snapshot.
    """
    demo, nova, cinder = stage.demo, stage.demo.cloud.nova, stage.demo.cloud.cinder
    vtpm = _flavor(stage, {"hw:tpm_version": "2.0"})
    ephemeral = _flavor(stage, {}, **{"OS-FLV-EXT-DATA:ephemeral": 1})
    multiattach = _volume_type(stage, stage.admin.cinder, multiattach="<is> True")
    stage.limit_servers(20)

    def made(api: Endpoint, kind: str, **fields: object) -> str:
        new = resources.temporary(stage.cleanup, api, kind, **fields)
        return str(resources.await_status(api, kind, new["id"], "available")["id"])

    def attach(server: str, volume: str) -> None:
        body = {"volumeAttachment": {"volumeId": volume}}
        nova("POST", f"/servers/{server}/os-volume_attachments", body)

        def is_attached() -> bool:
            shown = resources.show(cinder, "volume", volume)
            return shown["status"] == "in-use" and server in str(shown["attachments"])

        eventually("the volume to be attached", is_attached, True)

    def refuse_in(pod: str) -> None:
        zone = layout.zone(pod)
        with _offering_a_tpm(pod):
            with_vtpm = boot(demo, zone, flavorRef=vtpm)
        _expect_refusal(stage, pod, "vTPM", server_id=with_vtpm)
        with_disk = boot(demo, zone, flavorRef=ephemeral)
        _expect_refusal(stage, pod, "ephemeral disk", server_id=with_disk)

        server = boot(demo, zone)
        shared = made(cinder, "volume", size=1, availability_zone=zone, volume_type=multiattach)
        for user in server, with_disk:
            attach(user, shared)
        _expect_refusal(stage, pod, "attached to several servers", server_id=server)

        parent = made(cinder, "volume", size=1, availability_zone=zone)
        snapshot = made(cinder, "snapshot", volume_id=parent)
        _expect_refusal(stage, pod, f"stranded ({snapshot})", volume_id=parent)

        pods_cinder = Cloud("admin", pod).cinder
        luks = _volume_type(stage, pods_cinder)
        encryption = {"provider": "luks", "cipher": "aes-xts-plain64", "key_size": 256}
        encryption |= {"control_location": "front-end"}
        pods_cinder("POST", f"/types/{luks}/encryption", {"encryption": encryption})
        encrypted = made(demo.project.member(pod).cinder, "volume", size=1, volume_type=luks)
        expect("the top to show it so", resources.show(cinder, "volume", encrypted)["encrypted"])
        _expect_refusal(stage, pod, "is encrypted", volume_id=encrypted)

    each(refuse_in, layout.PODS)


def ruled_out_targets(stage: Stage) -> None:
    """From each pod, hints, a `local` network, a routed segment and affinity rule out a move."""
    demo, nova = stage.demo, stage.demo.cloud.nova
    stage.limit_servers(20)

    def refuse_in(pod: str) -> None:
        zone, routed = layout.zone(pod), demo.create("network", name=unique("routed"))
        for at, it in enumerate((pod, _NEXT[pod])):
            add_rack(stage, routed, it, 1, f"10.81.{at}.0/24")
        networks = {
            "hints": demo.network(zone),
            "local": stage.typed_network("local"),
            "segment": routed,
        }
        for cause, network in networks.items():
            server = boot(demo, zone, networks=[{"uuid": network["id"]}])
            _expect_refusal(stage, pod, cause, server_id=server)

        group = server_group(stage.cleanup, nova, "affinity")
        first, _ = (boot(demo, zone, {"group": group}) for _ in range(2))
        _expect_refusal(stage, pod, "affinity group", server_id=first)

    each(refuse_in, layout.PODS)


def _expect_refusal(stage: Stage, pod: str, cause: str, **subject: str) -> None:
    admin_api, target = stage.admin.trefoil, stage.pod_ids()[_NEXT[pod]]
    for dry_run in True, False:
        with refused(400, cause):
            resources.create(admin_api, "move", target_pod_id=target, dry_run=dry_run, **subject)
    moved = [it["resource_id"] for it in resources.listed(admin_api, "move")]
    expect_equal("its moves", [it for it in moved if it in subject.values()], [])


def _flavor(stage: Stage, specs: Resource, **fields: object) -> str:
    nova, size = stage.admin.nova, {"vcpus": 1, "ram": 64, "disk": 1}
    made = resources.temporary(stage.cleanup, nova, "flavor", name=unique("odd"), **size, **fields)
    nova("POST", f"/flavors/{made['id']}/os-extra_specs", {"extra_specs": specs})
    return str(made["id"])


def _volume_type(stage: Stage, cinder: Endpoint, **specs: str) -> str:
    body = {"volume_type": {"name": unique("odd"), "extra_specs": specs}}
    type_id: str = cinder("POST", "/types", body)["volume_type"]["id"]
    stage.cleanup.callback(cinder.discard, f"/types/{type_id}")
    return type_id


@contextmanager
def _offering_a_tpm(pod: str) -> Iterator[None]:
    """The scheduler asks for traits, which the fake hypervisor does not report."""
    headers = Cloud("admin", pod).nova.headers
    placement = Endpoint(layout.url("placement", pod), headers).at("placement 1.6")
    found = placement("GET", f"/resource_providers?name={layout.host(pod, 1)}")
    path = f"/resource_providers/{found['resource_providers'][0]['uuid']}/traits"

    tpm = set(placement("GET", "/traits?name=startswith:COMPUTE_SECURITY_TPM")["traits"])

    def set_traits(*more: str) -> None:
        now = placement("GET", path)
        placement("PUT", path, now | {"traits": [*(set(now["traits"]) - tpm), *more]})

    set_traits(*tpm)
    try:
        yield
    finally:
        set_traits()
