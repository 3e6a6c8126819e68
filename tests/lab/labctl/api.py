"""Just enough of an OpenStack client."""

import functools
import http.client
import json
import re
from collections.abc import Mapping
from email.message import Message
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from . import layout
from .clients import PROJECT_OF
from .error import LabError

Resource = dict[str, Any]

_MICROVERSION = {"nova": "compute 2.74", "cinder": "volume 3.44"}


class Response(NamedTuple):
    status: int
    headers: Message
    body: Any


class ApiError(LabError):
    def __init__(self, method: str, url: str, response: Response) -> None:
        super().__init__(f"{method} {url}: {response.status} {response.body}")
        self.status = response.status
        self.body = response.body


def request(
    method: str,
    url: str,
    body: object = None,
    headers: Mapping[str, str] | None = None,
    timeout: float = 180,
) -> Response:
    """Raises OSError if the server cannot be reached. A body is JSON unless it is bytes."""
    netloc = urlsplit(url).netloc
    if isinstance(body, bytes):
        kind, content = "application/octet-stream", body
    else:
        kind, content = "application/json", b"" if body is None else json.dumps(body).encode()
    headers = {"Content-Type": kind, "Accept": "application/json", **(headers or {})}
    connection = http.client.HTTPConnection(netloc, timeout=timeout)
    try:
        connection.request(method, url.partition(netloc)[2] or "/", content or None, headers)
        response = connection.getresponse()
        text = response.read().decode(errors="replace")
    except http.client.HTTPException as error:
        raise OSError(error) from error
    finally:
        connection.close()
    try:
        return Response(response.status, response.headers, json.loads(text))
    except ValueError:
        return Response(response.status, response.headers, text)


class Endpoint:
    """Call it as `endpoint("GET", "/path")`; an error status raises ApiError."""

    def __init__(self, base: str, headers: Mapping[str, str]) -> None:
        self.base = base
        self.headers = headers

    def __call__(self, method: str, path: str, body: object = None) -> Any:
        response = request(method, self.base + path, body, self.headers)
        if response.status >= 400:
            raise ApiError(method, self.base + path, response)
        return response.body

    def at(self, microversion: str) -> "Endpoint":
        """Takes one such as `compute 2.77`."""
        return Endpoint(self.base, {**self.headers, "OpenStack-API-Version": microversion})

    def find(self, path: str) -> Any:
        """GET, with None in place of 404."""
        return self._unless_missing("GET", path)

    def discard(self, path: str) -> None:
        """DELETE what may not be there."""
        self._unless_missing("DELETE", path)

    def _unless_missing(self, method: str, path: str) -> Any:
        try:
            return self(method, path)
        except ApiError as error:
            if error.status != 404:
                raise
            return None


def password_auth(user: str, project: str) -> Resource:
    """`project` is a name in the default domain, or an id."""
    domain = {"domain": {"id": "default"}}
    is_id = re.fullmatch("[0-9a-f]{32}", project)
    login = {"user": {"name": user, "password": layout.PASSWORD, **domain}}
    return {
        "identity": {"methods": ["password"], "password": login},
        "scope": {"project": {"id": project} if is_id else {"name": project, **domain}},
    }


def log_in(user: str, project: str, keystone: str = layout.KEYSTONE_URL) -> tuple[str, str]:
    """A token, which outlasts any of the lab's commands, and the project's id."""
    url = keystone + "/auth/tokens?nocatalog"
    response = request("POST", url, {"auth": password_auth(user, project)})
    if response.status != 201:
        raise ApiError("POST", url, response)
    return response.headers["X-Subject-Token"], response.body["token"]["project"]["id"]


_log_in_once = functools.cache(log_in)


class Cloud:
    """The services of one pod, or else of region Central, as seen by one user."""

    def __init__(self, user: str, scope: str = layout.SHARED, project: str | None = None) -> None:
        self.user, self.scope = user, scope
        self.project = project or PROJECT_OF[user]
        self._scope = scope
        self._token, self.project_id = _log_in_once(user, self.project, layout.keystone_url(scope))
        self.keystone = self._endpoint("keystone", layout.keystone_url(scope))
        self.glance = self._endpoint("glance", layout.url("glance", scope) + "/v2")
        self.trefoil = self._endpoint("trefoil", layout.url("trefoil") + "/admin/v1.0")
        self.neutron = self._regional("neutron", "/network", "/v2.0")
        self.nova = self._regional("nova", "/compute", "/v2.1")
        self.cinder = self._regional("cinder", "/volume", f"/v3/{self.project_id}")

    def _regional(self, name: str, central_prefix: str, path: str) -> Endpoint:
        if self._scope == layout.SHARED:
            return self._endpoint(name, layout.url("trefoil") + central_prefix + path)
        return self._endpoint(name, layout.url(name, self._scope) + path)

    def _endpoint(self, name: str, url: str) -> Endpoint:
        headers = {"X-Auth-Token": self._token}
        if name in _MICROVERSION:
            headers["OpenStack-API-Version"] = _MICROVERSION[name]
        return Endpoint(url, headers)
