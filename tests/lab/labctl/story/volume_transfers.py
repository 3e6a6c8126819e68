"""Volumes that go from one project to another."""

from functools import partial

from .. import layout, resources
from ..api import Endpoint, Resource
from ..progress import each
from .expect import expect_equal, refused
from .stage import Stage


def volume_transfers(stage: Stage) -> None:
    """In each pod, a volume goes to another project with its snapshot and its quota.

    The receiver needs the key, and room at the top.
    """
    alt = stage.tenant("alt")
    giver, receiver = (it.cloud.cinder.at("volume 3.57") for it in (stage.demo, alt))
    quotas = f"/os-quota-sets/{alt.project.id}"
    stage.cleanup.callback(stage.admin.cinder, "DELETE", quotas)

    def accept(offer: Resource, key: str = "") -> None:
        body = {"accept": {"auth_key": key or offer["auth_key"]}}
        accepted = receiver("POST", f"/volume-transfers/{offer['id']}/accept", body)["transfer"]
        expect_equal("the accepted volume", accepted["volume_id"], offer["volume_id"])

    offers = each(partial(_offer, stage, giver), layout.PODS)
    listed = receiver("GET", "/volume-transfers/detail?all_tenants=1")["transfers"]
    expect_equal("the transfers that the receiver sees", listed, [])
    with refused(400, naming="auth key"):
        accept(offers[0], "wrong")
    stage.admin.cinder("PUT", quotas, {"quota_set": {"gigabytes": 5}})
    accept(offers[0])
    accept(offers[1])
    with refused(413, naming="no room"):
        accept(offers[2])
    expect_equal("what the two use", (_usage(giver), _usage(receiver)), ([1, 1, 2], [2, 2, 4]))

    stage.admin.cinder("DELETE", quotas)
    accept(offers[2])
    zones = {it["id"]: it["availability_zone"] for it in resources.everybodys(receiver, "volume")}
    wanted = {
        it["volume_id"]: layout.zone(pod) for it, pod in zip(offers, layout.PODS, strict=True)
    }
    expect_equal("the receiver's volumes", zones, wanted)
    expect_equal("what the two use", (_usage(giver), _usage(receiver)), ([0, 0, 0], [3, 3, 6]))


def _offer(stage: Stage, cinder: Endpoint, pod: str) -> Resource:
    """Of a new volume with a snapshot. An admin cleans up, whoever has them by then."""

    def make(kind: str, **fields: object) -> str:
        made: str = resources.create(cinder, kind, **fields)["id"]
        stage.cleanup.callback(resources.delete, stage.admin.cinder, kind, made)
        resources.await_status(cinder, kind, made, "available")
        return made

    volume = make("volume", size=1, availability_zone=layout.zone(pod))
    make("snapshot", volume_id=volume)
    offer: Resource = cinder("POST", "/volume-transfers", {"transfer": {"volume_id": volume}})
    stage.cleanup.callback(cinder.discard, f"/volume-transfers/{offer['transfer']['id']}")
    return dict(offer["transfer"])


def _usage(cinder: Endpoint) -> list[int]:
    used = cinder("GET", "/limits")["limits"]["absolute"]
    return [used[f"total{name}Used"] for name in ("Volumes", "Snapshots", "Gigabytes")]
