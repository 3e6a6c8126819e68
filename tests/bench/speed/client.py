"""One user's calls to one service, over a connection that stays open."""

import http.client
import json
import time
from typing import Any
from urllib.parse import urlsplit

NOVA_VERSION = "compute 2.74"
# Servers close a connection that has been idle for a few seconds.
_IDLE_SECONDS = 1


class Client:
    def __init__(self, url: str, token: str = "") -> None:
        self.url, self.token = url, token
        self._connection = http.client.HTTPConnection(urlsplit(url).netloc, timeout=900)
        self._used = 0.0

    def exchange(self, method: str, path: str, body: object) -> tuple[Any, str]:
        """The answer's body, and the token if it is Keystone's."""
        if time.monotonic() - self._used > _IDLE_SECONDS:
            self._connection.close()
        content = None if body is None else json.dumps(body).encode()
        self._connection.request(method, urlsplit(self.url).path + path, content, self.headers())
        response = self._connection.getresponse()
        text, self._used = response.read(), time.monotonic()
        if response.status >= 400:
            raise SystemExit(f"{method} {self.url}{path}: {response.status} {text.decode()}")
        return json.loads(text or "null"), response.headers.get("X-Subject-Token", "")

    def headers(self) -> dict[str, str]:
        token = {"X-Auth-Token": self.token} if self.token else {}
        return {"Content-Type": "application/json", "OpenStack-API-Version": NOVA_VERSION, **token}

    def __call__(self, method: str, path: str, body: object = None) -> Any:
        return self.exchange(method, path, body)[0]

    def create(self, kind: str, **attributes: object) -> Any:
        return self("POST", f"/{kind}s", {kind: attributes})[kind]

    def network(self, cidr: str = "10.0.0.0/16") -> str:
        """A new network with one subnet."""
        network: str = self.create("network")["id"]
        self.create("subnet", network_id=network, ip_version=4, cidr=cidr)
        return network

    def boot(self, nic: dict[str, str] | None, **fields: object) -> str:
        image = "11111111-1111-4111-8111-111111111111"
        body = {"name": "bench", "flavorRef": "1", "imageRef": image, **fields}
        body["networks"] = [nic] if nic else "none"
        return str(self.create("server", **body)["id"])

    def is_active(self, server: str) -> bool:
        status = self("GET", f"/servers/{server}")["server"]["status"]
        if status == "ERROR":
            raise SystemExit(f"server {server} has failed")
        return bool(status == "ACTIVE")
