"""Stock OpenTofu with its OpenStack provider."""

import shutil
import tempfile
from pathlib import Path

from .. import clients, layout, process, tools
from .stage import Stage


class Stack:
    """A copy of a configuration, for `demo` to apply to one region."""

    def __init__(self, stage: Stage, source: Path, scope: str, **variables: str) -> None:
        self._home = Path(stage.cleanup.enter_context(tempfile.TemporaryDirectory()))
        for file in source.glob("*.tf"):
            shutil.copy(file, self._home)
        # An override needs no `tofu init`, and so no network.
        provider = next(tools.OPENTOFU.bin().parent.glob("plugins/**/terraform-provider-*")).parent
        override = f'"terraform-provider-openstack/openstack" = "{provider}"'
        settings = self._home / "tofurc"
        settings.write_text(f"provider_installation {{\n dev_overrides {{\n {override}\n }}\n}}\n")
        self._env = (
            process.ENVIRONMENT
            | clients.variables("demo", layout.region(scope))
            | {"OS_PROJECT_NAME": stage.demo.project.name_in(scope)}
            | {f"TF_VAR_{name}": value for name, value in variables.items()}
            | {"TF_CLI_CONFIG_FILE": str(settings), "TF_CLI_ARGS": "-no-color -input=false"}
        )

    def apply(self) -> None:
        self._tofu("apply", "-auto-approve")

    def expect_empty_plan(self) -> None:
        # Its status is 2 if there is anything to change.
        self._tofu("plan", "-detailed-exitcode")

    def destroy(self) -> None:
        self._tofu("destroy", "-auto-approve")

    def _tofu(self, *args: str) -> None:
        tofu = tools.OPENTOFU.bin() / "tofu"
        process.run([tofu, f"-chdir={self._home}", *args], self._home / "log", env=self._env)
