"""The top without its Keystone."""

from .. import layout, lifecycle
from ..api import Endpoint, log_in, request
from .expect import eventually, expect, refused
from .stage import Stage


def keystone_down(stage: Stage) -> None:
    """A cached token works without Keystone, and a new one gets a 503 until it is back."""
    cloud, path = stage.demo.cloud, f"/networks/{stage.demo.network()['id']}"
    keystone = f"{layout.SHARED}/keystone"
    unseen = Endpoint(cloud.neutron.base, {"X-Auth-Token": log_in(cloud.user, cloud.project)[0]})
    lifecycle.stop(keystone)
    try:
        expect("a cached token to work", cloud.neutron.find(path))
        with refused(503, naming="Keystone"):
            unseen("GET", path)
    finally:
        lifecycle.start(keystone)

    def status() -> int:
        return request("GET", unseen.base + path, headers=unseen.headers).status

    eventually("the answer to the new token", status, 200)
