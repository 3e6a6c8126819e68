"""Runs the Tempest tests listed under tempest/ against one region."""

import configparser
import csv
import random
import re
import subprocess
import tempfile
import tomllib
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

from . import layout, lifecycle, process, resources, tools
from .api import Cloud
from .error import LabError
from .guests import image as guest_image
from .guests.storage import BACK_END
from .outside import outside
from .progress import say, verdict
from .shape import Shape
from .story import north_south, real_guest
from .story.tenant import unique

# A suite, and the type in the catalog of the service that it tests.
SUITES = {"network": "network", "compute": "compute", "volume": "volumev3", "ssh": "compute"}

_LISTS = layout.SOURCE / "tempest"
# Those that trefoil serves. Tempest's default, `all`, includes managing a pod's hosts.
_VOLUME_EXTENSIONS = """
    OS-SCH-HNT os-admin-actions os-availability-zone os-extended-snapshot-attributes os-quota-sets
    os-snapshot-actions os-snapshot-unmanage os-types-extra-specs os-types-manage os-used-limits
    os-vol-host-attr os-vol-image-meta os-vol-mig-status-attr os-vol-tenant-attr os-volume-actions
    os-volume-encryption-metadata os-volume-transfer os-volume-type-access os-volume-unmanage
    backups encryption os-quota-class-sets qos-specs
"""


def tempest(
    suite: str, region: str, pod: str | None, match: re.Pattern[str], concurrency: int
) -> int:
    """Returns the exit status: 0 if every chosen test ran and passed."""
    admin = _administrator(region, SUITES[suite])
    advertised = {found["alias"] for found in resources.listed(admin.neutron, "extension")}
    tests = _choose(suite, match, advertised)
    home = layout.home(layout.SHARED, "tempest")
    home.mkdir(parents=True, exist_ok=True)
    workspace = Path(tempfile.mkdtemp(prefix=f"{suite}-{region}-", dir=home))
    say(f"running {len(tests)} tests against {region}; logs are in {workspace}")
    with ExitStack() as cleanup:
        settings = _settings(region, advertised)
        if pod:
            _drain_all_but(cleanup, admin, pod)
            # Otherwise it migrates to any pod's host.
            settings["compute"]["compute_volume_common_az"] = layout.zone(pod)
        content = guest_image.FILE.read_bytes() if suite == "ssh" else None
        settings["compute"]["image_ref_alt"] = resources.public_image(
            cleanup, admin.glance, content
        )
        if suite == "ssh":
            launcher = _reach_real_guests(cleanup, admin, settings)
        else:
            settings["network"]["public_network_id"] = _public_network(cleanup, admin)
            settings["volume"]["volume_type_multiattach"] = _multiattach_type(cleanup, admin)
            launcher = []
        outcomes = _run(launcher, workspace, settings, tests, concurrency)
    return _judge(tests, outcomes)


def _administrator(region: str, service_type: str) -> Cloud:
    """Given a region that lacks a service, Tempest would silently test another region's."""
    scopes = {layout.region(scope): scope for scope in (layout.SHARED, *Shape.required().pods)}
    keystone = Cloud("admin").keystone
    offered = {
        found["service_id"] for found in resources.listed(keystone, "endpoint", region_id=region)
    }
    fitting = {found["id"] for found in resources.listed(keystone, "service", type=service_type)}
    if region not in scopes or not offered & fitting:
        raise LabError(f"the catalog has no {service_type} service in region {region}")
    return Cloud("admin", scopes[region])


def _drain_all_but(cleanup: ExitStack, admin: Cloud, pod: str) -> None:
    """Each of Tempest's new projects is then bound to that pod."""
    for other in resources.listed(admin.trefoil, "pod"):
        if other["region_name"] != layout.region(pod) and not other["maintenance"]:
            change = partial(resources.update, admin.trefoil, "pod", other["pod_id"])
            cleanup.callback(change, maintenance=False)
            change(maintenance=True)


def _choose(suite: str, match: re.Pattern[str], advertised: set[str]) -> list[str]:
    tests = list(filter(match.search, (_LISTS / f"{suite}.txt").read_text().split()))
    for exception in tomllib.loads((_LISTS / "exceptions.toml").read_text())["exception"]:
        if exception["until_extension"] in advertised:
            continue
        prefixes = tuple(f"{name}." for name in exception["tests"])
        excepted = {test for test in tests if f"{test}.".startswith(prefixes)}
        if excepted:
            say(f"leaving out {len(excepted)} tests: {exception['reason']}")
            tests = [test for test in tests if test not in excepted]
    if not tests:
        raise LabError(f"no test of {suite}.txt is left to run")
    return tests


def _settings(region: str, advertised: set[str]) -> dict[str, dict[str, Any]]:
    return {
        "DEFAULT": {"log_file": "tempest.log", "debug": True},
        "oslo_concurrency": {"lock_path": "locks"},
        "auth": {
            "use_dynamic_credentials": True,
            "admin_username": "admin",
            "admin_password": layout.PASSWORD,
            "admin_project_name": "admin",
            "admin_domain_name": "Default",
        },
        "identity": {"uri_v3": layout.KEYSTONE_URL, "region": region},
        "service_available": {
            "neutron": True,
            "glance": True,
            "nova": True,
            "cinder": True,
            "swift": False,
            "horizon": False,
        },
        "validation": {"run_validation": False},
        "compute": {
            "image_ref": layout.IMAGE_ID,
            "flavor_ref": "1",
            "flavor_ref_alt": "2",
            "max_microversion": "2.93",
            "min_compute_nodes": 2,
        },
        "compute-feature-enabled": {
            "resize": True,
            "personality": True,
            "block_migration_for_live_migration": True,
            "volume_multiattach": True,
            "metadata_service": False,
        },
        "volume": {
            "catalog_type": SUITES["volume"],
            "max_microversion": "3.70",
            # As runtime/lab_storage.py reports them.
            "vendor_name": "lab",
            "storage_protocol": "none",
        },
        "volume-feature-enabled": {
            "api_extensions": ",".join(_VOLUME_EXTENSIONS.split()),
            "extend_attached_volume": True,
        },
        "network": {},
        "network-feature-enabled": {
            "api_extensions": ",".join(sorted(advertised)),
            "port_security": True,
            "ipv6_subnet_attributes": True,
        },
    }


def _multiattach_type(cleanup: ExitStack, admin: Cloud) -> str:
    name = unique("tempest")
    fields = {"name": name, "extra_specs": {"multiattach": "<is> True"}}
    made = admin.cinder("POST", "/types", {"volume_type": fields})["volume_type"]
    cleanup.callback(admin.cinder.discard, f"/types/{made['id']}")
    return name


def _real_flavor(cleanup: ExitStack, admin: Cloud) -> str:
    """An image that Tempest uploads cannot ask for the real hypervisor, so its flavor does."""
    size = {"vcpus": 1, "ram": 256, "disk": 1}
    flavor_id: str = resources.temporary(
        cleanup, admin.nova, "flavor", name=unique("tempest"), **size
    )["id"]
    specs = {f"trait:{guest_image.TRAIT}": "required"}
    admin.nova("POST", f"/flavors/{flavor_id}/os-extra_specs", {"extra_specs": specs})
    return flavor_id


def _default_to_real_storage(cleanup: ExitStack, admin: Cloud) -> None:
    """Scenarios and restores name no volume type, and need volumes that hold data."""
    specs = f"/types/{admin.cinder('GET', '/types/default')['volume_type']['id']}/extra_specs"
    admin.cinder("POST", specs, {"extra_specs": {"volume_backend_name": BACK_END}})
    cleanup.callback(admin.cinder, "DELETE", f"{specs}/volume_backend_name")


def _public_network(cleanup: ExitStack, admin: Cloud) -> str:
    # Neither the pods nor trefoil allocate these tags.
    taken = {
        found.get("provider:segmentation_id")
        for found in resources.listed(admin.neutron, "network")
    }
    attributes = {
        "router:external": True,
        "provider:network_type": "vlan",
        "provider:physical_network": "physnet1",
        "provider:segmentation_id": random.choice(
            [tag for tag in range(900, 1000) if tag not in taken]
        ),
    }
    network = resources.temporary(
        cleanup, admin.neutron, "network", name="tempest-public", **attributes
    )
    resources.create(
        admin.neutron,
        "subnet",
        network_id=network["id"],
        ip_version=4,
        cidr="172.24.0.0/22",
        enable_dhcp=False,
    )
    return str(network["id"])


def _reach_real_guests(
    cleanup: ExitStack, admin: Cloud, settings: dict[str, dict[str, Any]]
) -> list[str]:
    """Has Tempest log in to real guests by floating IPs. Returns what must start it for that."""
    settings["compute"]["image_ref"] = real_guest.image_id()
    settings["validation"] = {"run_validation": True, "image_ssh_user": "root"}
    settings["scenario"] = {"img_file": guest_image.FILE}
    settings["compute"]["flavor_ref"] = _real_flavor(cleanup, admin)
    # The lab has one network that leads outside, and scenarios use it too.
    cleanup.enter_context(lifecycle.locked("story"))
    _default_to_real_storage(cleanup, admin)
    public = north_south.flat_network(cleanup, admin.neutron)
    settings["network"]["public_network_id"] = public["id"]
    services = "keystone", "glance", "trefoil", "neutron", "nova", "cinder"
    ports = {layout.ports(pod)[service] for pod in layout.PODS for service in services}
    return cleanup.enter_context(outside(ports))


def _run(
    launcher: list[str],
    workspace: Path,
    settings: dict[str, dict[str, Any]],
    tests: list[str],
    concurrency: int,
) -> dict[str, str]:
    """The outcome of each test, and of each class whose set-up or clean-up went wrong."""
    config = configparser.ConfigParser()
    config.read_dict(settings)
    with (workspace / "tempest.conf").open("w") as file:
        config.write(file)
    # A test's id is its name followed by its attributes in brackets.
    (workspace / "include.txt").write_text(
        "".join(f"^{re.escape(test)}(\\[|$)\n" for test in tests)
    )
    env = process.ENVIRONMENT | {"PATH": f"{tools.TEMPEST.bin()}:{process.ENVIRONMENT['PATH']}"}
    options = "--config-file=tempest.conf", "--include-list=include.txt"
    subprocess.run(
        [*launcher, "tempest", "run", *options, f"--concurrency={concurrency}"],
        cwd=workspace,
        env=env,
    )
    table = subprocess.run(
        "stestr last --subunit | subunit2csv --no-passthrough",
        shell=True,
        cwd=workspace,
        env=env,
        stdout=subprocess.PIPE,
        text=True,
    ).stdout
    rows = csv.DictReader(table.splitlines())
    return {row["test"].partition("[")[0]: row["status"] for row in rows}


def _judge(tests: list[str], outcomes: dict[str, str]) -> int:
    """Anything but a success fails: a skip, a test that never ran, a class's failed clean-up."""
    outcomes = dict.fromkeys(tests, "skipped or not run") | outcomes
    failed = {test: outcome for test, outcome in outcomes.items() if outcome != "success"}
    for test, outcome in sorted(failed.items()):
        print(f"FAILED {test}: {outcome}")
    return verdict(len(outcomes) - len(failed), len(failed))
