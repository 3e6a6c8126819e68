"""A server that really runs. User data tells it what to do, and it reports on its console."""

import base64
import re

from .. import resources
from ..error import LabError
from ..guests import image
from ..progress import wait_for
from .tenant import Tenant, unique

# An emulated CPU gets little of a busy machine.
_PATIENCE = 300


class RealGuest:
    def __init__(self, tenant: Tenant, zone: str, script: str, **fields: object) -> None:
        """Returns once it is active. `script` can call `report TOPIC TEXT`."""
        self.zone = zone
        self._nova = tenant.cloud.nova
        server = resources.tiny_server(
            unique("guest"),
            imageRef=image_id(),
            availability_zone=zone,
            networks="none",
            user_data=base64.b64encode(script.encode()).decode(),
        )
        self.id: str = resources.create(self._nova, "server", **server | fields)["id"]
        tenant.adopt(self.id)
        resources.await_status(self._nova, "server", self.id, "ACTIVE")

    def report(self, topic: str) -> str:
        """Waits until it has said something about `topic`."""
        line = re.compile(rf"guest: {re.escape(topic)}: (.*?)\r?\n")
        try:
            what = f"the guest in {self.zone} to report on {topic}"
            return wait_for(what, lambda: line.search(self.console()), _PATIENCE, interval=2)[1]
        except LabError as error:
            raise LabError(f"{error}; its console:\n{self.console()}") from None

    def console(self) -> str:
        action = f"/servers/{self.id}/action"
        return str(self._nova("POST", action, {"os-getConsoleOutput": {}})["output"])


def image_id() -> str:
    if not (found := image.find()):
        raise LabError(f"there is no image {image.NAME}; run `lab up --guests`")
    return str(found["id"])
