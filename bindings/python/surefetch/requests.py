"""A `requests` session that fetches through Surefetch: `session.mount("https://", Adapter(client))`."""

from __future__ import annotations

import io
import json
from typing import TYPE_CHECKING, Any

import requests
from requests.adapters import BaseAdapter
from requests.structures import CaseInsensitiveDict
from requests.utils import default_headers, get_encoding_from_headers

from ._client import Client
from ._inbox import Letter
from ._options import PageOptions

if TYPE_CHECKING:
    from typing_extensions import Unpack

# Relayed to the site, these would give away that it is no browser.
_OWN_HEADERS = default_headers()


class Adapter(BaseAdapter):
    """Gives the site's own answer, with any status. A bad page or any other failure raises a `surefetch.Error`."""

    def __init__(self, client: Client, **options: Unpack[PageOptions]) -> None:
        super().__init__()
        self._session = client._session
        self._options = options

    def send(
        self, request: requests.PreparedRequest, stream: bool = False, timeout: Any = None, *_: Any, **__: Any
    ) -> requests.Response:
        headers = [(name, as_text(value)) for name, value in request.headers.items() if _OWN_HEADERS.get(name) != value]
        order = {"site": {"url": request.url, "method": request.method, "headers": headers, "options": self._options}}
        try:
            letter = self._session.ask(order, body_of(request), seconds_of(timeout))
        except TimeoutError:
            raise gave_up(request) from None
        return response_of(letter.unless_failed(), request)

    def close(self) -> None:
        """The client is its owner's to close."""


def as_text(value: object) -> str:
    return value.decode("latin-1") if isinstance(value, bytes) else str(value)


def body_of(request: requests.PreparedRequest) -> bytes | str:
    body: Any = request.body or b""
    if isinstance(body, bytes | str):
        return body
    return body.read() if hasattr(body, "read") else b"".join(body)


def seconds_of(timeout: Any) -> float | None:
    seconds: float | None = timeout[1] if isinstance(timeout, tuple) else timeout
    return seconds


def gave_up(request: requests.PreparedRequest | None) -> requests.ReadTimeout:
    return requests.ReadTimeout(
        "timed out; if a GET is in flight, the same call again gets it for free", request=request
    )


def response_of(letter: Letter, request: requests.PreparedRequest) -> requests.Response:
    head = json.loads(letter.head)
    response = requests.Response()
    response.status_code = head["status"]
    response.reason = head["reason"]
    response.url = head["final_url"] or request.url or ""
    response.request = request
    response.headers = CaseInsensitiveDict()
    for name, value in head["headers"]:
        response.headers[name] = f"{response.headers[name]}, {value}" if name in response.headers else value
    response.encoding = get_encoding_from_headers(response.headers)
    response.raw = io.BytesIO(letter.body)
    response._content = letter.body
    response._content_consumed = True  # type: ignore[attr-defined]
    return response
