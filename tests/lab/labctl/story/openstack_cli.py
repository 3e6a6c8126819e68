"""The stock `openstack` command, against region Central."""

import json
import shlex
from pathlib import Path
from typing import Any

from .. import clients, layout, process
from ..api import Cloud
from ..progress import say


def cli_json(cloud: Cloud, command: str) -> Any:
    return json.loads(cli(cloud, command, "--format=json"))


def cli(cloud: Cloud, command: str, *options: str, program: str | Path = "openstack") -> str:
    """`program` is Debian's client, unless another is named."""
    say(f"  {cloud.user}$ openstack {command}")
    login = clients.variables(cloud.user, layout.region(layout.SHARED))
    env = process.ENVIRONMENT | login | {"OS_PROJECT_NAME": cloud.project}
    return process.output(program, *shlex.split(command), *options, env=env)
