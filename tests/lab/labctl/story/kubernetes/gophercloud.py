"""How the Go client that both programs use speaks to a service."""

from urllib.parse import urlencode

from ...api import Endpoint, Resource
from ..expect import expect


def unversioned(endpoint: Endpoint) -> Endpoint:
    """It names no microversion unless a call needs one."""
    return Endpoint(endpoint.base, {"X-Auth-Token": endpoint.headers["X-Auth-Token"]})


def page(endpoint: Endpoint, path: str, kind: str) -> tuple[list[Resource], str | None]:
    """The items, and the path of the next page if the answer links to one."""
    answer = endpoint("GET", path)
    links = [link["href"] for link in answer.get(f"{kind}_links", []) if link["rel"] == "next"]
    if not links:
        return answer[kind], None
    expect(f"{links[0]} to be below {endpoint.base}", links[0].startswith(f"{endpoint.base}/"))
    return answer[kind], links[0].removeprefix(endpoint.base)


def all_pages(endpoint: Endpoint, path: str, **query: str) -> list[Resource]:
    """`path` is one such as `/ports` or `/servers/detail`."""
    kind, found = path.split("/")[1], []
    following: str | None = with_query(path, **query)
    while following:
        items, following = page(endpoint, following, kind)
        found += items
    return found


def with_query(path: str, **query: str) -> str:
    """Empty options are left out, and the others sorted."""
    given = sorted((name, value) for name, value in query.items() if value)
    return f"{path}?{urlencode(given)}" if given else path
