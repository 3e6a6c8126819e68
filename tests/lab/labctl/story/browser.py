"""A user's session with Horizon. It fills in the forms that it is served, and runs no scripts."""

import html
import json
import re
import urllib.error
import urllib.request
from dataclasses import dataclass, field
from html.parser import HTMLParser
from http.cookiejar import CookieJar
from typing import Any
from urllib.parse import urlencode, urljoin

from .. import layout
from ..error import LabError
from .expect import expect

# Horizon answers 200 when a call has failed, and says so in the page.
_COMPLAINT = re.compile(
    r'class="(?:alert alert-(?:danger"|(?:danger|warning) alert-dismissable)|form-group has-error)'
    r"[^>]*>(.*?)</div>",
    re.DOTALL,
)


@dataclass
class _Form:
    action: str
    values: dict[str, str | None] = field(default_factory=dict)  # None is not sent.
    choices: dict[str, list[str]] = field(default_factory=dict)


class _Forms(HTMLParser):
    """A page's forms, as they would be sent untouched."""

    def __init__(self, page: str) -> None:
        super().__init__()
        self.found: list[_Form] = []
        self._open = ""  # The name of the latest control.
        self._in_textarea = False
        self.feed(page)

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        given = {name: value or "" for name, value in attrs}
        if tag == "form":
            self.found.append(_Form(given.get("action", "")))
        if not self.found:
            return
        form = self.found[-1]
        if tag == "option":
            form.choices.setdefault(self._open, []).append(given.get("value", ""))
            if "selected" in given or form.values.get(self._open) is None:
                form.values[self._open] = given.get("value", "")
        elif tag in ("input", "select", "textarea") and "name" in given:
            self._open, self._in_textarea = given["name"], tag == "textarea"
            form.values.setdefault(self._open, None)
            if given.get("type") in ("checkbox", "radio"):
                if "checked" in given:
                    form.values[self._open] = given.get("value", "on")
            elif tag != "select":
                form.values[self._open] = given.get("value", "")

    def handle_data(self, data: str) -> None:
        if self._in_textarea:
            self.found[-1].values[self._open] = data.strip()

    def handle_endtag(self, tag: str) -> None:
        self._in_textarea = False


class Browser:
    def __init__(self, user: str, project_id: str) -> None:
        self._cookies = CookieJar()
        self._opener = urllib.request.build_opener(
            urllib.request.ProxyHandler({}), urllib.request.HTTPCookieProcessor(self._cookies)
        )
        # The page after the login would otherwise be about some other project of the user's.
        self.submit("/auth/login/?next=/settings/", username=user, password=layout.PASSWORD)
        self.open(f"/auth/switch/{project_id}/?next=/settings/")

    def open(self, path: str, *showing: str) -> str:
        page = self._fetch(path)
        for text in showing:
            expect(f"{path} to show {text}", text in page)
        return page

    def submit(self, path: str, /, **entries: str | None) -> str:
        """Sends the page's form that has these fields; returns the page that follows."""
        forms = [f for f in _Forms(self.open(path)).found if entries.keys() <= f.values.keys()]
        expect(f"{path} to have a form with {', '.join(entries)}", forms)
        form = forms[0]
        for name, offered in form.choices.items():
            chosen = entries.get(name)
            expect(
                f"{name} of {path} to offer {chosen}: {offered}", not chosen or chosen in offered
            )
        return self._post(urljoin(path, form.action), form.values | entries)

    def press(self, path: str, table: str, action: str, row_id: str) -> str:
        """Uses an action of a table's row."""
        button = f"{table}__{action}__{row_id}"
        self.open(path, button)
        return self._post(path, {"action": button, "csrfmiddlewaretoken": self._csrf_token()})

    def call(self, path: str, body: object = None) -> Any:
        """Does what a script in a page would."""
        headers = {"X-Requested-With": "XMLHttpRequest", "X-CSRFToken": self._csrf_token()}
        content = None if body is None else json.dumps(body).encode()
        return json.loads(
            self._fetch(path, content, {"Content-Type": "application/json"} | headers)
        )

    def _post(self, path: str, values: dict[str, str | None]) -> str:
        sent = {name: value for name, value in values.items() if value is not None}
        return self._fetch(path, urlencode(sent).encode())

    def _csrf_token(self) -> str:
        return next(cookie.value or "" for cookie in self._cookies if cookie.name == "csrftoken")

    def _fetch(
        self, path: str, body: bytes | None = None, headers: dict[str, str] | None = None
    ) -> str:
        request = urllib.request.Request(layout.url("horizon") + path, body, headers or {})
        what = f"{request.get_method()} {path}"
        try:
            with self._opener.open(request, timeout=180) as response:
                page: str = response.read().decode()
        except urllib.error.HTTPError as error:
            raise LabError(f"{what}: {error.code} {_text(error.read().decode())[:500]}") from None
        shown = re.sub(r"<script.*?</script>", "", page, flags=re.DOTALL)
        if complaints := [text for text in map(_text, _COMPLAINT.findall(shown)) if text]:
            raise LabError(f"{what}: {'; '.join(complaints)}")
        return page


def _text(markup: str) -> str:
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", markup)).split())
