"""Getting on with slow things: reporting, waiting, and doing several at once."""

import time
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from .error import LabError

_STARTED = time.monotonic()
_LONGEST_PAUSE = 3

Item = TypeVar("Item")
Result = TypeVar("Result")


def say(message: str) -> None:
    # One write, so that threads do not mix their lines.
    print(f"[{time.monotonic() - _STARTED:5.1f}s] {message}\n", end="", flush=True)


def wait_for(
    what: str, probe: Callable[[], Result | None], timeout: float = 300, interval: float = 0.5
) -> Result:
    """Poll until `probe` returns something true, and return that."""
    started = time.monotonic()
    while not (result := probe()):
        if (waited := time.monotonic() - started) > timeout:
            raise LabError(f"gave up after {timeout}s waiting for {what}")
        # Eager polling would slow a busy pod down further.
        time.sleep(max(interval, min(waited / 5, _LONGEST_PAUSE)))
    return result


def each(
    function: Callable[[Item], Result], items: Iterable[Item], limit: int | None = None
) -> list[Result]:
    """Call `function` on the items at once; when all have ended, raise the first failure."""
    items = list(items)
    with ThreadPoolExecutor(limit or max(len(items), 1)) as pool:
        return list(pool.map(function, items))


def verdict(passed: int, failed: int) -> int:
    """Print the closing line of a test run, and return its exit status."""
    print(f"{passed} passed, {failed} failed")
    return int(failed > 0)
