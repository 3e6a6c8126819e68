"""Real guests in three pods: their config drives, their leases, and whom they reach."""

from functools import partial

from .. import layout, resources
from ..api import Resource
from ..progress import each, wait_for
from . import tcp
from .expect import expect_equal
from .north_south import FAR_AWAY, INTERNET, floating_ip, public_network
from .real_guest import RealGuest
from .router import Router, network, open_group
from .stage import Stage
from .tenant import unique

# Several full-sized packets, so that an MTU that does not pass shows.
_PAGE_BYTES = 20000
_SCRIPT = """
mkdir /www
printf '%-{size}s' {name} >/www/index.html
httpd -p {port} -h /www
for address in {peers}; do
    until timeout 10 wget -qO /tmp/page http://$address:{port}/; do sleep 1; done 2>/dev/null
    report $address "$(tr -d ' ' </tmp/page) $(wc -c </tmp/page)"
done
until seen=$(timeout 10 nc {outside} {port} </dev/null) && [ "$seen" ]; do sleep 1; done 2>/dev/null
report outside $seen
"""


def real_guests(stage: Stage) -> None:
    """A QEMU guest in each pod boots, and reaches the others and the outside over TCP.

    It gets its lease, and reads its key, user data and zone from its config drive. The outside, and
    the guest without a floating IP, reach the others' floating IPs.
    """
    demo, pods = stage.demo, layout.PODS
    public = public_network(stage, stage.admin.neutron, availability_zone_hints=["Pod1"])
    inside, group = network(stage, 1), open_group(stage)
    ports = {pod: demo.port(inside, security_groups=[group["id"]]) for pod in pods}
    gateway = Router(stage, inside).set_gateway(public)
    floating = {pod: floating_ip(stage, public, ports[pod]["id"]) for pod in ("pod2", "pod3")}
    fixed = {pod: port["fixed_ips"][0]["ip_address"] for pod, port in ports.items()}
    names = {pod: unique(pod) for pod in pods}
    key = _key_pair(stage)

    def live(pod: str) -> None:
        # From one floating IP to another is too long a way for the userspace datapath.
        targets = [*fixed.items(), *([] if pod in floating else floating.items())]
        peers = {address: names[owner] for owner, address in targets if owner != pod}
        script = _SCRIPT.format(
            name=names[pod],
            size=_PAGE_BYTES,
            port=tcp.PORT,
            peers=" ".join(peers),
            outside=FAR_AWAY,
        )
        attachments = [{"port": ports[pod]["id"]}]
        guest = RealGuest(
            demo, layout.zone(pod), script, networks=attachments, key_name=key["name"]
        )
        in_pod = resources.show(demo.project.member(pod).nova, "server", guest.id)
        wanted = {
            "id": guest.id,
            "key": key["public_key"].strip(),
            "zone": in_pod["OS-EXT-AZ:availability_zone"],
            "lease": f"{fixed[pod]}/24 mtu {inside['mtu']}",
            **{address: f"{name} {_PAGE_BYTES}" for address, name in peers.items()},
            "outside": floating.get(pod, gateway),
            "user-data": "exited with 0",
        }
        for topic, value in wanted.items():
            expect_equal(f"what the guest in {pod} says of {topic}", guest.report(topic), value)

    with tcp.serving(INTERNET):
        each(live, pods)
    for pod, address in floating.items():
        page = wait_for(f"the outside to reach {address}", partial(_page_at, address), timeout=90)
        expect_equal(f"the page at {address}", (page.strip(), len(page)), (names[pod], _PAGE_BYTES))


def _key_pair(stage: Stage) -> Resource:
    nova = stage.demo.cloud.nova
    key: Resource = nova("POST", "/os-keypairs", {"keypair": {"name": unique("key")}})["keypair"]
    stage.cleanup.callback(nova.discard, f"/os-keypairs/{key['name']}")
    return key


def _page_at(address: str) -> str | None:
    fetched = INTERNET.attempt(
        "curl", "--fail", "--max-time", "10", f"http://{address}:{tcp.PORT}/"
    )
    return fetched.stdout if fetched.returncode == 0 else None
