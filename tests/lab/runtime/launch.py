"""Run an OpenStack program by its entry module: launch.py MODULE[:FUNCTION] [ARG...].

Debian's library packages carry the code but not the console scripts.
"""

import importlib
import sys
from pathlib import Path

sys.argv.pop(0)
module, _, function = sys.argv[0].partition(":")
program = importlib.import_module(module)

if module == "nova.cmd.compute":
    # Nova looks for hypervisor drivers only inside the nova.virt package.
    import nova.virt

    nova.virt.__path__.append(str(Path(__file__).resolve().parent))

sys.exit(getattr(program, function or "main")())
