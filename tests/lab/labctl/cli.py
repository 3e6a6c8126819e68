"""The command line."""

import argparse
import re
import signal
import sys
from collections.abc import Callable
from pathlib import Path

from . import clients, install, layout, lifecycle, outage, plug, shape, smoke, status, tempest
from .error import LabError
from .federation import removal, setup
from .story import runner


def main() -> int:
    arguments = vars(_Parser().parse_args())
    # Being told to end runs the clean-up that Ctrl-C would.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        return arguments.pop("action")(**arguments) or 0
    except (LabError, OSError) as error:
        print(f"lab: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130


class _Parser(argparse.ArgumentParser):
    """A command's arguments become the keyword arguments of its function."""

    def __init__(self) -> None:
        super().__init__(prog="lab", description="Real OpenStack pods on one machine.")
        self._commands = self.add_subparsers(
            required=True, metavar="COMMAND", parser_class=argparse.ArgumentParser
        )
        self._add_lifecycle()
        self._add_federation()
        self._add_tools()
        self._add_tests()

    def _command(
        self, name: str, action: Callable[..., int | None], summary: str
    ) -> argparse.ArgumentParser:
        command = self._commands.add_parser(name, help=summary, description=summary)
        command.set_defaults(action=action)
        return command

    def _add_lifecycle(self) -> None:
        self._command("install", install.install, "install the Debian packages and the test tools")
        up = self._command("up", lifecycle.up, "start whatever is not running, and wait for it")
        up.add_argument("--pods", dest="size", type=int, choices=(1, 2, 3), default=2)
        up.add_argument("--with-cinder", dest="cinder", action="store_true")
        _add_shape(up)
        self._command("down", lifecycle.down, "stop everything, keep the data")
        self._command("reset", lifecycle.reset, "stop everything, delete the data")
        self._command("status", status.status, "show what is running")
        for name, action in ("stop", lifecycle.stop), ("start", lifecycle.start):
            command = self._command(name, action, f"{name} a pod or one of its services")
            command.add_argument("target", metavar="POD[/SERVICE]")

    def _add_federation(self) -> None:
        federate = self._command("federate", setup.federate, "start trefoil in front of the pods")
        federate.add_argument("--database", metavar="URL", help="default: as before, else SQLite")
        _add_binaries(federate)
        federate.add_argument(
            "--fresh", action="store_true", help="unfederate first, and start with no data"
        )
        federate.add_argument(
            "--front",
            action=argparse.BooleanOptionalAction,
            help="hold clients' connections during restarts; default: as before, else not",
        )
        federate.add_argument(
            "--asymmetric-routing",
            action=argparse.BooleanOptionalAction,
            help="let every pod route locally; default: as before, else not",
        )
        federate.add_argument(
            "--set",
            dest="settings",
            metavar="SECTION.KEY=VALUE",
            action="append",
            default=[],
            help="a setting of trefoil's, kept until it is set to nothing; may be repeated",
        )
        self._command("unfederate", removal.unfederate, "remove trefoil and all that it made")
        for name, action in ("cut", outage.cut), ("heal", outage.heal):
            command = self._command(name, action, f"{name} a path of a pod or of one host")
            command.add_argument("pod", metavar="POD", choices=layout.PODS)
            command.add_argument("path", choices=outage.PATHS)
            command.add_argument("--host", type=int, choices=(1, 2))
        for name, host_action in ("crash", outage.crash), ("boot", outage.boot):
            command = self._command(name, host_action, f"{name} one host of a federated pod")
            command.add_argument("pod", metavar="POD", choices=layout.PODS)
            command.add_argument("host", type=int, choices=(1, 2))

    def _add_tools(self) -> None:
        env = self._command("env", clients.print_exports, "print OS_* exports")
        env.add_argument("user", nargs="?", choices=clients.PROJECT_OF, default="admin")
        env.add_argument("region", nargs="?", default=layout.region(layout.PODS[0]))
        attach = self._command("plug", plug.plug_and_report, "make a namespace act as a server")
        attach.add_argument("pod", metavar="POD", choices=layout.PODS)
        attach.add_argument("server_id", metavar="SERVER_ID")
        attach.add_argument("name", metavar="NAME")
        detach = self._command("unplug", plug.unplug, "remove such a namespace")
        detach.add_argument("name", metavar="NAME")

    def _add_tests(self) -> None:
        self._command("smoke", smoke.smoke, "boot servers in every pod and check them")
        story = self._command(
            "story", runner.story, "set everything up and test it with real pings"
        )
        story.add_argument(
            "names",
            metavar="SCENARIO",
            nargs="*",
            help="`networking`, or any that --list shows; default: all",
        )
        story.add_argument(
            "--list",
            dest="action",
            action="store_const",
            const=lambda **_: runner.print_list(),
            default=runner.story,
            help="say what each scenario shows, and run nothing",
        )
        _add_binaries(story)
        story.add_argument("--concurrency", metavar="N", type=_positive, default=3)
        suite = self._command("tempest", tempest.tempest, "run the listed Tempest tests")
        suite.add_argument("suite", choices=tempest.SUITES)
        suite.add_argument("--region", default=layout.region(layout.SHARED))
        suite.add_argument("--pod", choices=layout.PODS, help="drain the others meanwhile")
        suite.add_argument("--match", metavar="REGEX", type=_pattern, default="")
        suite.add_argument("--concurrency", metavar="N", type=_positive, default=2)


def _add_shape(command: argparse.ArgumentParser) -> None:
    """An option that is left out stays as it is while the lab runs."""
    for name, summary in (
        ("--all-current", "run the current release in pod2 too, instead of Zed"),
        ("--unified-limits", "let pod1's Nova take its quotas from Keystone"),
    ):
        command.add_argument(name, action=argparse.BooleanOptionalAction, help=summary)
    summary = "give each pod a real hypervisor and volumes that hold data, until `lab reset`"
    command.add_argument("--guests", action="store_const", const=True, help=summary)
    summary = "give this pod a Keystone and a Glance of its own, until `lab reset`"
    command.add_argument("--foreign", choices=layout.PODS[-1:], help=summary)
    command.add_argument("--routers", choices=shape.ROUTERS, help="the kind that pod3 makes")
    command.add_argument("--dhcp-agents", type=int, choices=(1, 2), help="for a network in pod3")
    command.add_argument("--firewall", choices=shape.FIREWALLS, help="pod3's driver")


def _add_binaries(command: argparse.ArgumentParser) -> None:
    command.add_argument(
        "--binaries",
        metavar="DIR",
        type=Path,
        help="take trefoil and trefoil-l2gw from DIR instead of building a release",
    )


def _positive(text: str) -> int:
    if not text.isdecimal() or int(text) == 0:
        raise argparse.ArgumentTypeError(f"{text} is not a positive number")
    return int(text)


def _pattern(text: str) -> re.Pattern[str]:
    try:
        return re.compile(text)
    except re.error as error:
        raise argparse.ArgumentTypeError(str(error)) from error
