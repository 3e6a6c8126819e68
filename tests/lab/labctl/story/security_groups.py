"""Rules that name a group hold across pods."""

from .. import resources
from ..api import Resource
from ..progress import each
from .expect import expect
from .guest import Guest
from .stage import Stage
from .tenant import Tenant

_STOCK_RULES = 100


def remote_group(stage: Stage) -> None:
    """In every kind of pod, a `remote_group_id` rule admits a member elsewhere, and nobody else.

    A non-member is refused, and a former member shut out.
    """
    guarded, members = stage.demo.group("guarded"), stage.demo.group("members")
    stage.demo.allow(guarded, protocol="icmp", remote_group_id=members["id"])
    _admits_exactly_members(stage.demo, ["az1", "az2", "az3"], [guarded], members)


def default_group(stage: Stage) -> None:
    """The `default` security group admits a member in another pod, and nobody else.

    A non-member is refused, and a former member shut out.
    """
    (default,) = resources.listed(stage.demo.cloud.neutron, "security_group", name="default")
    _admits_exactly_members(stage.demo, ["az1", "az3"], [], default)


def address_group(stage: Stage) -> None:
    """In every kind of pod, a rule that names an address group admits exactly its addresses."""
    demo = stage.demo
    network, guarded, ping = demo.network(), demo.group("guarded"), demo.ping_group()
    boots = [(zone, [guarded]) for zone in ("az1", "az2", "az3")] + [("az2", [ping])] * 2
    *targets, first, second = _guests(demo, network, boots)
    offices = demo.create("address_group", addresses=[f"{first.address()}/32"])
    demo.create(
        "security_group_rule",
        security_group_id=guarded["id"],
        direction="ingress",
        remote_address_group_id=offices["id"],
    )
    each(first.reaches, targets)
    each(second.is_shut_out_by, targets)

    for action, guest in ("add", second), ("remove", first):
        path = f"/address-groups/{offices['id']}/{action}_addresses"
        demo.cloud.neutron("PUT", path, {"addresses": [f"{guest.address()}/32"]})
    each(second.reaches, targets)
    each(first.is_shut_out_by, targets)


def many_rules(stage: Stage) -> None:
    """Security groups that expand to more than a pod's stock 100 rules work, on Zed."""
    demo = stage.demo
    network, members = demo.network(), demo.group("members")
    # No two addresses are adjacent, so each needs a rule of its own in each guarded group.
    for host in range(100, 180, 2):
        demo.port(
            network, fixed_ips=[{"ip_address": f"10.77.0.{host}"}], security_groups=[members["id"]]
        )
    guarded = []
    for protocol in "tcp", "udp", "icmp":
        guarded.append(demo.group(protocol))
        demo.allow(guarded[-1], protocol=protocol, remote_group_id=members["id"])

    target, member = _guests(demo, network, [("az2", guarded), ("az1", [members])])
    member.reaches(target)
    rules = resources.listed(demo.project.member("pod2").neutron, "security_group_rule")
    expect(
        f"more rules in pod2 than the stock quota, found {len(rules)}",
        len(rules) > _STOCK_RULES,
    )


def _admits_exactly_members(
    demo: Tenant, zones: list[str], guarded: list[Resource], members: Resource
) -> None:
    """Each of `zones` has a guarded server, and those that try to reach them are in pod2."""
    network, ping = demo.network(), demo.ping_group()
    boots = [*((zone, guarded) for zone in zones), ("az2", [ping, members]), ("az2", [ping])]
    *targets, member, stranger = _guests(demo, network, boots)
    each(member.reaches, targets)
    each(stranger.is_shut_out_by, targets)

    _regroup(demo, member, ping)
    # An address group with nobody in it must admit nobody.
    each(member.is_shut_out_by, targets)
    _regroup(demo, stranger, ping, members)
    each(stranger.reaches, targets)
    each(member.is_shut_out_by, targets)


def _guests(
    demo: Tenant, network: Resource, boots: list[tuple[str, list[Resource]]]
) -> list[Guest]:
    """One for each zone and list of groups; without any, a server gets the default group."""
    return each(lambda boot: demo.guest(boot[0], network, *boot[1]), boots)


def _regroup(demo: Tenant, guest: Guest, *groups: Resource) -> None:
    ids = [group["id"] for group in groups]
    resources.update(demo.cloud.neutron, "port", guest.port_id, security_groups=ids)
