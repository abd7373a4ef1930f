"""An `httpx` client that fetches through Surefetch: `httpx.Client(transport=Transport(client))`.

Both transports give the site's own answer, with any status. A bad page or any other failure raises a `surefetch.Error`.
httpx's timeout is not used, since its five seconds would abandon pages that are being paid for.
"""

from __future__ import annotations

import json
from typing import TYPE_CHECKING

import httpx

from ._client import AsyncClient, Client
from ._inbox import Letter
from ._options import PageOptions

if TYPE_CHECKING:
    from typing_extensions import Unpack

# Relayed to the site, these would give away that it is no browser.
_OWN_HEADERS = {("accept", "*/*"), ("user-agent", f"python-httpx/{httpx.__version__}")}


def _order(request: httpx.Request, options: PageOptions) -> dict[str, object]:
    headers = [header for header in request.headers.multi_items() if header not in _OWN_HEADERS]
    return {"site": {"url": str(request.url), "method": request.method, "headers": headers, "options": options}}


def _response(letter: Letter, takes_cookies: bool) -> httpx.Response:
    head = json.loads(letter.unless_failed().head)
    headers = [(name.encode(), value.encode("latin-1")) for name, value in head["headers"]]
    if not takes_cookies:
        # httpx would send them back, and each later request would be another page, which no job could serve again.
        headers = [(name, value) for name, value in headers if name != b"set-cookie"]
    return httpx.Response(head["status"], headers=headers, content=letter.body, extensions={"url": head["final_url"]})


class Transport(httpx.BaseTransport):
    def __init__(self, client: Client, *, cookies: bool = False, **options: Unpack[PageOptions]) -> None:
        self._session = client._session
        self._options = options
        self._takes_cookies = cookies

    def handle_request(self, request: httpx.Request) -> httpx.Response:
        return _response(self._session.ask(_order(request, self._options), request.read()), self._takes_cookies)


class AsyncTransport(httpx.AsyncBaseTransport):
    def __init__(self, client: AsyncClient, *, cookies: bool = False, **options: Unpack[PageOptions]) -> None:
        self._session = client._session
        self._options = options
        self._takes_cookies = cookies

    async def handle_async_request(self, request: httpx.Request) -> httpx.Response:
        letter = await self._session.ask_async(_order(request, self._options), await request.aread())
        return _response(letter, self._takes_cookies)
