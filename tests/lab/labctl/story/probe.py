"""`trefoil doctor --probe` sends frames through the real pods, and finds what nothing else does."""

import contextlib
import json
import re
import subprocess
from collections.abc import Iterator
from functools import partial
from itertools import permutations

from .. import layout, resources
from ..api import Cloud
from ..federation.plan import BINARIES, HOME
from ..federation.services import agents
from ..namespace import Namespace
from .expect import eventually, expect, expect_equal
from .stage import Stage

_NAME = "trefoil-probe"
_PAIRS = [f"{a.title()} to {b.title()}" for a, b in permutations(layout.PODS, 2)]


def probe(_: Stage) -> None:
    """`trefoil doctor --probe` names the pairs of pods that lose VXLAN or full frames.

    It passes between all sound pods, and leaves nothing.
    """
    passed = "ok: broadcast and unicast pass, up to 1390 bytes"
    _expect(dict.fromkeys(_PAIRS, passed))

    lost = "failed: broadcast is lost on the WAN, between {}-host. and pod3-host."
    too_big = "failed: small frames pass, but those of 1390 bytes are lost on the WAN"
    with _vxlan_dropped_at("pod3"), _narrow_uplink("pod2"):
        _expect(
            {
                "Pod1 to Pod2": too_big,
                "Pod1 to Pod3": lost.format("pod1"),
                "Pod2 to Pod1": too_big,
                "Pod2 to Pod3": lost.format("pod2"),
                "Pod3 to Pod1": passed,
                "Pod3 to Pod2": too_big,
            }
        )


def _expect(patterns: dict[str, str]) -> None:
    options = "--probe", "--json", "--timeout=25", f"--config={HOME / 'trefoil.toml'}"
    done = subprocess.run(
        [BINARIES / "trefoil", "doctor", *options], capture_output=True, text=True
    )
    expect(f"doctor to run: {done.stderr}", done.stdout)
    found = {
        it["subject"]: f"{it['status']}: {it['finding']}"
        for it in json.loads(done.stdout)
        if it["check"] == "probe"
    }
    expect_equal(f"the subjects of {found}", sorted(found), sorted(patterns))
    for pair, pattern in patterns.items():
        expect(f"{pair} to be {pattern!r} in {found}", re.match(pattern, found[pair]))

    at_top = resources.listed(Cloud("admin").neutron, "network", name=_NAME)
    expect_equal("the probe's networks at the top", at_top, [])
    eventually("what the probe has left", _leftovers, [])


def _leftovers() -> list[str]:
    copies = [
        f"a network in {pod}"
        for pod in layout.PODS
        if resources.listed(Cloud("admin", pod).neutron, "network", name=_NAME)
    ]
    hosts = (agent.host for agent in agents(*layout.PODS))
    return copies + [f"a device on {it.name}" for it in hosts if "tfop" in it.run("ip", "link")]


@contextlib.contextmanager
def _vxlan_dropped_at(pod: str) -> Iterator[None]:
    """As by a firewall that lets heartbeats and pings in."""
    table = "table ip story_probe"
    chain = "chain input { type filter hook input priority -20; udp dport 4790 drop; }"
    with contextlib.ExitStack() as undo:
        for agent in agents(pod):
            agent.host.run("nft", f"{table} {{ {chain}; }}")
            undo.callback(agent.host.run, "nft", f"delete {table}")
        yield


@contextlib.contextmanager
def _narrow_uplink(pod: str) -> Iterator[None]:
    set_mtu = partial(Namespace("fabric").run, "ip", "link", "set", f"{pod}-uplink", "mtu")
    set_mtu("1400")
    try:
        yield
    finally:
        set_mtu("1500")
