"""The example stack, with stock OpenTofu and its OpenStack provider."""

import shutil
import tempfile
from pathlib import Path

from .. import clients, layout, process, tools
from ..api import Cloud
from .expect import eventually, expect_equal
from .leftovers import owned_in
from .stage import Stage
from .tenant import unique

_EXAMPLE = layout.SOURCE.parents[1] / "examples/opentofu"
_ZONES = {"az1": "pod1", "az2": "pod2"}


class _Stack:
    """A copy of the example, for `demo` to apply."""

    def __init__(self, stage: Stage, name: str) -> None:
        self._home = Path(stage.cleanup.enter_context(tempfile.TemporaryDirectory()))
        for source in _EXAMPLE.glob("*.tf"):
            shutil.copy(source, self._home)
        # An override needs no `tofu init`, and so no network.
        provider = next(tools.OPENTOFU.bin().parent.glob("plugins/**/terraform-provider-*")).parent
        override = f'"terraform-provider-openstack/openstack" = "{provider}"'
        settings = self._home / "tofurc"
        settings.write_text(f"provider_installation {{\n dev_overrides {{\n {override}\n }}\n}}\n")
        self._env = (
            process.ENVIRONMENT
            | clients.variables("demo", layout.region(layout.SHARED))
            | {"OS_PROJECT_NAME": stage.demo.project.name, "TF_VAR_name": name}
            | {"TF_CLI_CONFIG_FILE": str(settings), "TF_CLI_ARGS": "-no-color -input=false"}
        )

    def tofu(self, *args: str) -> None:
        tofu = tools.OPENTOFU.bin() / "tofu"
        process.run([tofu, f"-chdir={self._home}", *args], self._home / "log", env=self._env)


def opentofu(stage: Stage) -> None:
    """The example OpenTofu stack applies, plans no change, and is destroyed cleanly.

    The stack is `examples/opentofu`. Installing OpenTofu from conda-forge needs `micromamba`,
    `mamba` or `conda`.
    """
    demo, name = stage.demo, unique("tofu")
    stack = _Stack(stage, name)
    try:
        stack.tofu("apply", "-auto-approve")
        # Its status is 2 if there is anything to change.
        stack.tofu("plan", "-detailed-exitcode")
        stage.note_networks(demo)
        _check(stage, name)
    finally:
        stack.tofu("destroy", "-auto-approve")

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
