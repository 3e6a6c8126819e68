"""The example stack, with stock OpenTofu and its OpenStack provider."""

from .. import layout
from ..api import Cloud
from .expect import eventually, expect_equal
from .leftovers import owned_in
from .stack import Stack
from .stage import Stage
from .tenant import unique

_EXAMPLE = layout.SOURCE.parents[1] / "examples/opentofu"
_ZONES = {"az1": "pod1", "az2": "pod2"}


def opentofu(stage: Stage) -> None:
    """The example OpenTofu stack applies, plans no change, and is destroyed cleanly.

    The stack is `examples/opentofu`. Installing OpenTofu from conda-forge needs `micromamba`,
    `mamba` or `conda`.
    """
    demo, name = stage.demo, unique("tofu")
    stack = Stack(stage, _EXAMPLE, layout.SHARED, name=name)
    try:
        stack.apply()
        stack.expect_empty_plan()
        stage.note_networks(demo)
        _check(stage, name)
    finally:
        stack.destroy()

    for pod in layout.PODS:
        _await_clean(demo.project.member(pod), pod, name)


def _check(stage: Stage, name: str) -> None:
    demo, guests = stage.demo, []
    for zone, pod in _ZONES.items():
        (server,) = demo.project.member(pod).nova("GET", "/servers/detail")["servers"]
        expect_equal(f"the server in {pod}", server["name"], f"{name}-{zone}")
        guests += demo.plug(zone, server["id"])
    near, far = guests
    near.reaches(far)

    (volume,) = demo.project.member("pod1").cinder("GET", "/volumes/detail")["volumes"]
    attached_to = [attachment["server_id"] for attachment in volume["attachments"]]
    expect_equal("the volume's servers", attached_to, [near.server_id])


def _await_clean(member: Cloud, pod: str, name: str) -> None:
    def left() -> list[str]:
        pairs = [
            found["keypair"]["name"] for found in member.nova("GET", "/os-keypairs")["keypairs"]
        ]
        return owned_in(pod, {member.project_id}) + [pair for pair in pairs if name in pair]

    eventually(f"what is left in {pod}", left, [])
