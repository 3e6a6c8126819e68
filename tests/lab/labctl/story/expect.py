"""The story's assertions. Each names what it looks at, for the failure message."""

import contextlib
import json
from collections.abc import Callable, Iterator

from ..api import ApiError
from ..error import LabError
from ..progress import wait_for

# Several resyncs and grace periods, on a busy machine.
_PATIENCE = 90


def expect(what: str, holds: object) -> None:
    if not holds:
        raise LabError(f"expected {what}")


def expect_equal(what: str, found: object, wanted: object) -> None:
    expect(f"{what} to be {wanted!r}, found {found!r}", found == wanted)


def eventually(what: str, look: Callable[[], object], wanted: object) -> None:
    """For what background jobs bring about."""
    found = None

    def arrived() -> bool:
        nonlocal found
        found = look()
        return found == wanted

    try:
        wait_for(f"{what} to be {wanted!r}", arrived, _PATIENCE, interval=1)
    except LabError as error:
        raise LabError(f"{error}; last found {found!r}") from None


@contextlib.contextmanager
def refused(status: int, naming: str) -> Iterator[None]:
    """The request inside must fail with `status`, and an error that mentions `naming`."""
    try:
        yield
    except ApiError as error:
        expect_equal(f"the status of ({error})", error.status, status)
        expect(f"({error}) to mention {naming}", naming.lower() in json.dumps(error.body).lower())
    else:
        raise LabError(f"expected a {status} that mentions {naming}, but the request succeeded")
