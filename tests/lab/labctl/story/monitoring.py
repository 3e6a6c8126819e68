"""What an operator watches: the console's session, a request's id, and the metrics."""

import uuid

from .. import clients, layout, lifecycle, resources
from ..api import Cloud, Endpoint
from ..federation.plan import HOME
from .expect import eventually, expect, expect_equal, refused
from .stage import Stage


def console_session(stage: Stage) -> None:
    """Only an admin can sign in to the console, and signing out revokes the Keystone token."""
    with refused(403, naming="admin role"):
        _sign_in("demo")
    with refused(401, naming="Keystone refused"):
        _sign_in("admin", password="guess")

    token = _sign_in("admin")
    holder = Endpoint(layout.url("trefoil"), {"X-Auth-Token": token})
    expect_equal("the user", holder("GET", "/ui/session")["session"]["user_name"], "admin")
    expect("the session to list pods", holder("GET", "/admin/v1.0/pods")["pods"])

    holder("DELETE", "/ui/session")
    keystone = stage.admin.keystone
    validator = Endpoint(keystone.base, {**keystone.headers, "X-Subject-Token": token})
    expect_equal("the token in Keystone", validator.find("/auth/tokens"), None)


def request_id(stage: Stage) -> None:
    """A client's request id leads to a pod's Nova log, and through a job to Neutron's."""
    demo, network = stage.demo, stage.demo.network()
    server = demo.boot("az1", network)
    resources.await_status(demo.cloud.nova, "server", server, "ACTIVE")

    nova, relayed = _traced(demo.cloud.nova)
    resources.update(nova, "server", server, name="renamed")
    eventually("the id in Nova's log", lambda: relayed in _log_of("nova-api"), True)

    neutron, deferred = _traced(demo.cloud.neutron)
    resources.update(neutron, "network", network["id"], mtu=1300)

    def ids_in_pod() -> list[str]:
        lines = (HOME / "log").read_text().splitlines()
        puts = [line for line in lines if deferred in line and "called PUT" in line]
        return [line.partition("in_pod=")[2].split()[0].strip('"') for line in puts]

    eventually("a job's call under the id", lambda: bool(ids_in_pod()), True)
    eventually("that call in Neutron's log", lambda: ids_in_pod()[0] in _log_of("neutron"), True)


def metrics(stage: Stage) -> None:
    """The metrics count calls, convergence and capacity, and show a pod's stopped Nova.

    While that is stopped, its breaker is open and a filtered list fails.
    """
    demo, labels = stage.demo, ('pod="Pod3"', 'service="compute"')
    before = _sum("pod_calls_total", *labels, 'outcome="success"')
    server = demo.boot("az3", demo.network())
    resources.await_status(demo.cloud.nova, "server", server, "ACTIVE")
    expect("the calls to count", _sum("pod_calls_total", *labels, 'outcome="success"') > before)
    expect("a time to converge", _sum("convergence_seconds_count", 'kind="network"'))
    expect("a capacity", _sum("pod_capacity_size", 'pod="Pod3"'))

    def breaker() -> float:
        demo.cloud.nova("GET", "/servers")
        return _sum("pod_breaker_open", *labels)

    lifecycle.stop("pod3/nova-api")
    try:
        eventually("the breaker of a stopped Nova", breaker, 1)
        with refused(503, naming="zone az3"):
            demo.cloud.nova("GET", "/servers?status=ACTIVE")
    finally:
        lifecycle.start("pod3/nova-api")
    eventually("the breaker once Nova is back", breaker, 0)


def _sign_in(user: str, **changes: str) -> str:
    account = clients.credentials(user) | changes
    del account["auth_url"]
    answer = Endpoint(layout.url("trefoil"), {})("POST", "/ui/session", account)
    return str(answer["session"]["token"])


def _traced(endpoint: Endpoint) -> tuple[Endpoint, str]:
    own = f"req-{uuid.uuid4()}"
    return Endpoint(endpoint.base, {**endpoint.headers, "X-OpenStack-Request-ID": own}), own


def _log_of(service: str) -> str:
    return (layout.home("pod1", service) / "log").read_text(errors="replace")


def _sum(name: str, *labels: str) -> float:
    admin = Endpoint(layout.url("trefoil"), Cloud("admin").trefoil.headers)
    lines = admin("GET", "/metrics").splitlines()
    named = [line for line in lines if line.startswith(f"trefoil_{name}{{")]
    return sum(float(line.split()[-1]) for line in named if all(it in line for it in labels))
