"""Tokens of every kind and policy files, at the top and at a stock pod."""

import datetime
import json
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace

from .. import layout, lifecycle, resources
from ..api import Cloud, Endpoint, Resource, request
from ..federation.plan import HOME, Plan
from ..federation.services import Trefoil
from . import operator
from .expect import expect, expect_equal
from .stage import Stage
from .tenant import unique

_ORACLE = "pod1"
_SYSTEM: Resource = {"system": {"all": True}}
_DOMAIN: Resource = {"domain": {"id": "default"}}
_PREFIXES = {"neutron": "network", "nova": "compute", "cinder": "volume", "placement": "placement"}
_READS = (
    "neutron GET /v2.0/networks",
    "neutron GET /v2.0/agents",
    "neutron GET /v2.0/quotas",
    "nova GET /v2.1/servers",
    "nova GET /v2.1/flavors",
    "nova GET /v2.1/os-services",
    "nova GET /v2.1/os-keypairs",
    "nova GET /v2.1/limits",
    "cinder GET /v3/volumes",
    "cinder GET /v3/types",
    "cinder GET /v3/os-services",
    "cinder GET /v3/limits",
    "placement GET /resource_providers",
)
_CHANGES = (
    'neutron POST /v2.0/routers {"router": {}}',
    "neutron DELETE /v2.0/quotas/0123456789abcdef0123456789abcdef",
    "nova DELETE /v2.1/os-quota-sets/0123456789abcdef0123456789abcdef",
    "cinder DELETE /v3/os-quota-sets/0123456789abcdef0123456789abcdef",
)


def _log_in(auth: Resource) -> str:
    answer = request("POST", layout.KEYSTONE_URL + "/auth/tokens?nocatalog", {"auth": auth})
    expect_equal(f"the login's status ({answer.body})", answer.status, 201)
    return answer.headers["X-Subject-Token"]


def _user(stage: Stage, role: str) -> str:
    """The name of a new one, with that role on the system, the domain and `demo`'s project."""
    keystone, name = stage.admin.keystone, unique(role)
    user = resources.temporary(stage.cleanup, keystone, "user", name=name, password=layout.PASSWORD)
    known = resources.listed(keystone, "role", name=role)
    found = known[0] if known else resources.temporary(stage.cleanup, keystone, "role", name=role)
    for scope in "system", "domains/default", f"projects/{stage.demo.project.id}":
        keystone("PUT", f"/{scope}/users/{user['id']}/roles/{found['id']}")
    return name


def _token(user: str, scope: Resource) -> str:
    account = {"name": user, "password": layout.PASSWORD, **_DOMAIN}
    identity = {"methods": ["password"], "password": {"user": account}}
    return _log_in({"identity": identity, "scope": scope})


def application_credential(stage: Stage, owner: Cloud, **fields: object) -> Resource:
    keystone = Cloud("admin", owner.scope).keystone
    (user,) = resources.listed(keystone, "user", name=owner.user)
    path, kind = f"/users/{user['id']}/application_credentials", "application_credential"
    made: Resource = owner.keystone("POST", path, {kind: {"name": unique("key"), **fields}})[kind]
    stage.cleanup.callback(keystone.discard, f"{path}/{made['id']}")
    return made


def _credentials_token(credential: Resource) -> str:
    kind = "application_credential"
    own = {"id": credential["id"], "secret": credential["secret"]}
    return _log_in({"identity": {"methods": [kind], kind: own}})


def _ask(call: str, headers: Mapping[str, str], pod: str | None = None) -> tuple[int, Resource]:
    """`call` is a service, a method, a path and perhaps a body."""
    service, method, path, *body = call.split(" ", 3)
    base = layout.url(service, pod) if pod else f"{layout.url('trefoil')}/{_PREFIXES[service]}"
    answer = request(method, base + path, json.loads(body[0]) if body else None, headers)
    return answer.status, answer.body


def _alike(call: str, token: str, service_token: str | None = None) -> int:
    """The status, which must be the same at the top and in the pod."""
    headers = {"X-Auth-Token": token} | (
        {"X-Service-Token": service_token} if service_token else {}
    )
    (top, said), (pod, _) = _ask(call, headers), _ask(call, headers, _ORACLE)
    expect_equal(f"the status of {call} ({said})", top, pod)
    return top


@contextmanager
def _settings(changes: Mapping[str, object]) -> Iterator[None]:
    """Trefoil runs with these for a while. `None` takes a key out."""
    plan = Plan.current() or Plan()
    Trefoil(plan).stop()
    changed = Trefoil(replace(plan, overrides=plan.overrides | dict(changes)))
    try:
        changed.start()
        yield
    finally:
        changed.stop()
        Trefoil(plan).start()


def _policy_files(files: Mapping[str, Mapping[str, str]]) -> dict[str, object]:
    for service, rules in files.items():
        (HOME / f"{service}.json").write_text(json.dumps(rules))
    return {f"policy.{_PREFIXES[it]}_file": str(HOME / f"{it}.json") for it in files}


def scopes(stage: Stage) -> None:
    """Tokens for a domain or the system get a stock pod's answers, but auditors read all."""
    demo, users = stage.demo, [_user(stage, role) for role in ("reader", "admin")]
    network = demo.network()
    server = demo.boot("az2", network)
    resources.await_status(demo.cloud.nova, "server", server, "ACTIVE")
    volume = resources.temporary(stage.cleanup, demo.cloud.cinder, "volume", size=1)
    resources.await_status(demo.cloud.cinder, "volume", volume["id"], "available")

    auditor = {"X-Auth-Token": _token(users[0], _SYSTEM), "OpenStack-API-Version": "compute 2.74"}
    for call, wanted in [
        ("neutron GET /v2.0/networks", network["id"]),
        ("nova GET /v2.1/servers/detail", server),
        (f"nova GET /v2.1/servers/{server}/os-interface", network["id"]),
        ("nova GET /v2.1/os-simple-tenant-usage?detailed=1", server),
        ("cinder GET /v3/volumes/detail", volume["id"]),
        ("placement GET /resource_providers", "pod3"),
    ]:
        status, body = _ask(call, auditor)
        expect(f"{call} to show {wanted}, not {status} {body}", wanted in json.dumps(body))
        expect(f"{call} to hide user data", "user_data" not in json.dumps(body))
    for call in f"nova DELETE /v2.1/servers/{server}", f"cinder DELETE /v3/volumes/{volume['id']}":
        expect_equal(call, _ask(call, auditor)[0], 403)
    Endpoint(stage.admin.trefoil.base, auditor)("GET", f"/networks/{network['id']}")

    no_auditors = {"context_with_global_access": "!"}
    with _settings(_policy_files(dict.fromkeys(_PREFIXES, no_auditors))):
        for token in (_token(user, scope) for user in users for scope in (_SYSTEM, _DOMAIN)):
            for call in _READS + _CHANGES[1:]:
                _alike(call, token)
            # Neutron first finds that the new resource would have no project, and says 400.
            expect_equal("a creation", _ask(_CHANGES[0], {"X-Auth-Token": token})[0], 403)
            networks = _ask(_READS[0], {"X-Auth-Token": token})[1]["networks"]
            expect_equal("the networks of a token without a project", networks, [])


def access_rules(stage: Stage) -> None:
    """An application credential makes the calls that its rules name, in each pod, and no other."""
    demo, network = stage.demo, stage.demo.network()
    rules = [
        {"service": service, "method": method, "path": path}
        for service, method, path in [
            ("compute", "POST", "/v2.1/servers"),
            ("compute", "GET", "/v2.1/servers"),
            ("compute", "GET", "/v2.1/servers/*"),
            ("network", "GET", "/v2.0/networks"),
            ("volumev3", "GET", "/v3/**"),
            ("volumev3", "POST", "/v3/volumes/*/action"),
        ]
    ]
    token = _credentials_token(application_credential(stage, demo.cloud, access_rules=rules))
    allowed = [call for call in _READS + _CHANGES if _alike(call, token) != 401]
    expect_equal("what is allowed", allowed, [_READS[n] for n in (0, 3, 8, 9, 10, 11)])

    nova = Endpoint(demo.cloud.nova.base, {**demo.cloud.nova.headers, "X-Auth-Token": token})
    for pod in layout.PODS:
        place = {"availability_zone": layout.zone(pod), "networks": [{"uuid": network["id"]}]}
        server = resources.create(nova, "server", **resources.tiny_server(unique("vm"), **place))
        demo.adopt(server["id"])
        resources.await_status(nova, "server", server["id"], "ACTIVE")
        for path in f"/v2.1/servers/{server['id']}/ips", f"/v2.1/servers/{server['id']}%2Fips":
            expect_equal(path, _alike(f"nova GET {path}", token), 401)
    expect_equal("the servers listed", len(resources.listed(nova, "server")), len(layout.PODS))

    cinder = demo.cloud.cinder
    volume = resources.temporary(stage.cleanup, cinder, "volume", size=1, availability_zone="az1")
    resources.await_status(cinder, "volume", volume["id"], "available")
    action = json.dumps({"os-set_bootable": {"bootable": True}})
    status = _alike(f"cinder POST /v3/volumes/{volume['id']}/action {action}", token)
    expect_equal("a volume's action", status, 200)


def service_tokens(stage: Stage) -> None:
    """A token that has expired is good beside a service's, at the top and in the pods."""
    demo = stage.demo
    server = demo.boot("az1", demo.network())
    service, other = (it.nova.headers["X-Auth-Token"] for it in (Cloud("trefoil"), demo.cloud))
    # A credential's tokens end with it, so this one is short-lived without a change to Keystone.
    end = datetime.datetime.now(datetime.UTC) + datetime.timedelta(seconds=6)
    credential = application_credential(
        stage, demo.cloud, expires_at=end.strftime("%Y-%m-%dT%H:%M:%S")
    )
    late = _credentials_token(credential)
    time.sleep(7)

    for call in f"nova GET /v2.1/servers/{server}", _READS[0], "cinder GET /v3/volumes":
        statuses = [_alike(call, late, it) for it in (None, other, "made-up", service)]
        expect_equal(f"the statuses of {call}", statuses, [401, 401, 401, 200])
        expect_equal("the status beside a bad one", _alike(call, other, "made-up"), 401)


def service_credential(stage: Stage) -> None:
    """Trefoil works as an application credential whose secret is in a file."""
    credential, secret = application_credential(stage, Cloud("trefoil")), HOME / "secret"
    secret.write_text(credential["secret"] + "\n")
    keys = {"password": None, "application_credential_id": credential["id"]}
    keys["application_credential_secret_file"] = str(secret)
    with _settings({f"keystone.{key}": value for key, value in keys.items()}):
        first, second = stage.demo.pingable_guests(stage.demo.network(), "az1", "az3")
        first.reaches(second)
        expect("the commands to log in too", "Pod3" in operator.run("pods", "list"))


def policy_files(stage: Stage) -> None:
    """With the same files, the top and a stock pod give a site's own role the same answers."""
    role = unique("builder")
    own = f"role:admin or role:service or role:{role} and project_id:%(project_id)s"
    granted = {
        "neutron": "create_network create_network:shared get_network update_network "
        "create_network:port_security_enabled get_network:provider:network_type",
        "nova": "project_reader_or_admin project_member_or_admin",
        "cinder": "volume_extension:type_get_all volume_extension:quotas:show",
    }
    files = {it: dict.fromkeys(names.split(), own) for it, names in granted.items()}
    files["neutron"]["create_router"] = "role:admin or not role:member and role:reader"
    files["nova"]["os_compute_api:os-services:list"] = f"role:admin or role:{role}"
    project = stage.demo.project.id
    token = _token(_user(stage, role), {"project": {"id": project}})
    member = stage.demo.cloud.nova.headers["X-Auth-Token"]
    calls = (
        *(call for call in _READS if "limits" not in call and "keypairs" not in call),
        *_CHANGES[::2],
        'neutron POST /v2.0/networks {"network": {"router:external": true}}',
        f"nova GET /v2.1/os-quota-sets/{project}",
        f"neutron GET /v2.0/quotas/{project}",
        "nova GET /v2.1/os-server-groups?all_projects=1",
        "nova GET /v2.1/servers?all_tenants=1",
        f"cinder GET /v3/os-quota-sets/{project}",
    )
    with _pods_policy(files), _settings(_policy_files(files)):
        for user in token, member:
            for call in calls:
                _alike(call, user)
        expect_equal("a network's life", _life(stage, token, None), _life(stage, token, _ORACLE))


def _life(stage: Stage, token: str, pod: str | None) -> list[object]:
    headers = {"X-Auth-Token": token}
    status, made = _ask('neutron POST /v2.0/networks {"network": {"shared": true}}', headers, pod)
    expect_equal(f"the status of the creation ({made})", status, 201)
    path = f"/networks/{made['network']['id']}"
    stage.cleanup.callback(Cloud("admin", pod or layout.SHARED).neutron.discard, path)
    changes = '{"network": {"name": "a"}}', '{"network": {"shared": false}}'
    calls = [
        f"GET /v2.0{path}",
        *(f"PUT /v2.0{path} {it}" for it in changes),
        f"DELETE /v2.0{path}",
    ]
    shown = sorted(key for key in made["network"] if key.startswith("provider:"))
    return [shown, *(_ask(f"neutron {call}", headers, pod)[0] for call in calls)]


@contextmanager
def _pods_policy(files: Mapping[str, Mapping[str, str]]) -> Iterator[None]:
    """Each pod has them beside its configuration, where oslo.policy looks."""
    apis = {"neutron": "neutron", "nova": "nova-api", "cinder": "cinder-api"}
    paths = {
        (pod, it): layout.home(pod, apis[it]) / "policy.yaml"
        for it in files
        for pod in (layout.PODS if it == "nova" else [_ORACLE])
        # Its Keystone lacks the site's role, and the top's files decide for it.
        if not layout.is_foreign(pod)
    }

    def restart() -> None:
        for pod, service in paths:
            lifecycle.stop(f"{pod}/{apis[service]}")
            lifecycle.start(f"{pod}/{apis[service]}")

    try:
        for (_, service), path in paths.items():
            path.write_text(json.dumps(files[service]))
        restart()
        yield
    finally:
        for path in paths.values():
            path.unlink(missing_ok=True)
        restart()
