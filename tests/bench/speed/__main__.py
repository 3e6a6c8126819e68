"""Runs the chosen parts, each of which prints a Markdown table."""

import argparse
import os
import platform
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

from . import adopting, beside_stock, booting, database, idle, noisy, paging, relaying, scale
from .setting import Setting


def _gateways(setting: Setting) -> None:
    common = ["--binaries", str(setting.binaries), *(["--quick"] if setting.is_quick else [])]

    def run(title: str, script: str, *options: str) -> None:
        print(f"\n### {title}\n", flush=True)
        path = Path(__file__).parent.parent / script
        subprocess.run([sys.executable, path, *common, *options], check=True)

    for engine in database.both(setting.home):
        run(f"New ports, on {engine.name}", "l2gw_population.py", "--database", engine.url)
    run("Throughput", "l2gw_throughput.py")
    run("One agent", "l2gw_scale.py")
    run("A takeover", "l2gw_scale.py", "--takeover")


_PARTS: dict[str, Callable[[Setting], None]] = {
    "stock": beside_stock.run,
    "many": beside_stock.run_many,
    "relay": relaying.run,
    "paging": paging.run,
    "boots": booting.run,
    "fleet": booting.run_fleet,
    "scale": scale.run,
    "adoption": adopting.run,
    "idle": idle.run,
    "noisy": noisy.run,
    "gateways": _gateways,
}


def _machine() -> str:
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    models = [line.partition(":")[2].strip() for line in lines if line.startswith("model name")]
    model = models[0] if models else platform.machine()
    return f"{os.cpu_count()} cores of {model}, load {os.getloadavg()[0]:.1f} at the start"


def main() -> None:
    parser = argparse.ArgumentParser("tests/bench/bench", description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=", ".join(_PARTS))
    parser.add_argument("--binaries", type=Path, required=True)
    parser.add_argument("--quick", action="store_true", help="only check that it all runs")
    options = parser.parse_args()
    if unknown := set(options.parts) - set(_PARTS):
        parser.error(f"no such part: {', '.join(sorted(unknown))}")
    print(_machine(), flush=True)
    for part in options.parts or _PARTS:
        # /tmp may be in memory, where a commit costs nothing.
        with tempfile.TemporaryDirectory(prefix="trefoil-bench.", dir="/var/tmp") as home:
            _PARTS[part](Setting(options.binaries.resolve(), Path(home), options.quick))


main()
