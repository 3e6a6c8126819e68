"""A pod that has a Keystone and a Glance of its own."""

import contextlib
import json
import sqlite3
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from .. import layout, lifecycle, resources
from ..api import Cloud, Resource, password_auth
from ..federation.plan import SQLITE, Plan
from ..federation.services import Agent
from . import operator
from .expect import eventually, expect, expect_equal
from .identity import application_credential
from .stage import Stage

_POD = "pod3"
_ZONE = layout.zone(_POD)


def foreign_credential(stage: Stage) -> None:
    """A foreign pod's credential is rotated without a failed request, and no dump holds it."""
    own, tenant = Cloud("admin", _POD), stage.demo
    login = {"auth_url": layout.keystone_url(_POD), "auth": password_auth("admin", "admin")}
    path = f"/pods/{stage.pod_ids()[_POD]}"
    stage.cleanup.callback(stage.admin.trefoil, "PUT", path, {"pod": {"keystone": login}})
    old, new = application_credential(stage, own), application_credential(stage, own)
    _register(old)
    first, second = tenant.pingable_guests(tenant.network(), "az1", _ZONE)
    first.reaches(second)

    is_done = threading.Event()

    def watch() -> set[str]:
        seen = {_status(tenant.cloud, second.server_id)}
        while not is_done.wait(0.1):
            seen.add(_status(tenant.cloud, second.server_id))
        return seen

    with ThreadPoolExecutor(1) as pool:
        watching = pool.submit(watch)
        try:
            _register(new)
            own.keystone("DELETE", f"/users/{old['user_id']}/application_credentials/{old['id']}")
            # Only a project's first use needs the credential.
            newcomer = stage.tenant("alt")
            newcomer.guest(_ZONE, newcomer.network())
        finally:
            is_done.set()
    expect_equal("the server's states meanwhile", watching.result(), {"ACTIVE"})

    plan = Plan.current()
    expect("the lab's top to use SQLite", plan and not plan.database)
    with contextlib.closing(sqlite3.connect(SQLITE)) as database:
        dump = "".join(database.iterdump())
    expect("the dump to have the pod", layout.keystone_url(_POD) in dump)
    for secret in old["secret"], new["secret"], Agent(_POD).credential():
        expect("the dump to hold no credential", secret not in dump)


def foreign_keystone_down(stage: Stage) -> None:
    """Without a foreign pod's Keystone, packets flow and the other pods work."""
    tenant, network = stage.demo, stage.demo.network()
    near, far = tenant.pingable_guests(network, "az1", _ZONE)
    lifecycle.stop(f"{_POD}/keystone")
    try:
        near.reaches(far)
        newcomer = stage.tenant("alt")
        first, second = newcomer.pingable_guests(newcomer.network(), "az1", "az2")
        first.reaches(second)
        expect_equal("a server in another pod", _status(tenant.cloud, near.server_id), "ACTIVE")
    finally:
        lifecycle.start(f"{_POD}/keystone")
    eventually("the foreign server", lambda: _status(tenant.cloud, far.server_id), "ACTIVE")


def _register(credential: Resource) -> None:
    auth = {f"application_credential_{key}": credential[key] for key in ("id", "secret")}
    auth["auth_url"] = layout.keystone_url(_POD)
    cloud = {"auth_type": "v3applicationcredential", "auth": auth}
    with tempfile.TemporaryDirectory() as folder:
        clouds = Path(folder, "clouds.yaml")
        clouds.write_text(json.dumps({"clouds": {"away": cloud}}))
        operator.run("pods", "set", layout.region(_POD), "--os-cloud=away", clouds=clouds)


def _status(cloud: Cloud, server_id: str) -> str:
    return str(resources.show(cloud.nova, "server", server_id)["status"])
