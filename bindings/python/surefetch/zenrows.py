"""Stands in for ZenRows' fetch client: `from surefetch.zenrows import ZenRowsClient`.

It retries only what is safe and free, learns the account's limit, and never shows the key. A failure that must not be
sent again has the status 424.
"""

from __future__ import annotations

import asyncio
import json
import os
from collections.abc import Mapping, Sequence
from datetime import timedelta
from time import monotonic
from typing import TYPE_CHECKING, Any

import requests
from requests.structures import CaseInsensitiveDict

from ._errors import Error, NetworkError, RequestError
from ._inbox import Letter
from ._session import Session, is_interrupt
from .requests import as_text, body_of, gave_up, response_of, seconds_of

if TYPE_CHECKING:
    from typing_extensions import Self

__all__ = ["PreparedDomainError", "ZenRowsClient", "is_no_data_extracted"]

Params = Mapping[str, Any] | None
BODY_ARGUMENTS = ("data", "json", "files", "cookies")
# The provider follows redirects, and the whole page is always read.
IDLE_ARGUMENTS = ("stream", "allow_redirects", "fallback_to_autoparse")


def is_no_data_extracted(response: requests.Response) -> bool:
    """Whether Extract knows this kind of page, but found nothing on it. That is free."""
    return (
        response.status_code == 422
        and str((_problem(response.content) or {}).get("code")).lower() == "no_data_extracted"
    )


def _problem(body: bytes) -> dict[str, Any] | None:
    try:
        problem = json.loads(body)
    except ValueError:
        return None
    return problem if isinstance(problem, dict) else None


class PreparedDomainError(Exception):
    """The API's refusal to prepare a domain, or to say how far that has come."""

    def __init__(self, error: Error) -> None:
        super().__init__(error)
        self.status_code = error.status
        self.problem = _problem(error._body)
        self.code, self.detail, self.reason = ((self.problem or {}).get(name) for name in ("code", "detail", "reason"))
        self.retry_after: int | None = error._members["failure"]["retry_after"]


class _Call:
    """The SDK's arguments as an order, and the result as its response."""

    def __init__(self, method: str, url: str, params: Params, headers: Params, kwargs: dict[str, Any]) -> None:
        self.began = monotonic()
        self.timeout = seconds_of(kwargs.pop("timeout", None))
        prefers_auto = kwargs.pop("adaptive_stealth", False)
        contents = {name: value for name in BODY_ARGUMENTS if (value := kwargs.pop(name, None)) is not None}
        if unknown := sorted(set(kwargs) - set(IDLE_ARGUMENTS)):
            raise TypeError(f"surefetch.zenrows does not take {', '.join(unknown)}; leave that out")

        self.request = requests.PreparedRequest()
        self.request.method, self.request.url, self.request.headers = method, url, CaseInsensitiveDict(headers or {})
        if contents:
            self.request = requests.Request(method, url, headers, **contents).prepare()
        pairs = [("url", url)]
        for name, given in (dict(params or {}) | ({"custom_headers": True} if headers else {})).items():
            values = given if isinstance(given, list | tuple) else [given]
            pairs += [(name, as_text(value)) for value in values if value is not None and name != "url"]
        own = {name: as_text(value) for name, value in self.request.headers.items() if value is not None}
        own.pop("Content-Length", None)
        wire = {"method": method, "params": pairs, "headers": list(own.items()), "prefers_auto": prefers_auto}
        self.order = {"zenrows": wire}
        self.body = body_of(self.request)

    def response(self, letter: Letter) -> requests.Response:
        try:
            response = response_of(letter.unless_failed(), self.request)
        except NetworkError as error:
            raise requests.ConnectionError(str(error), request=self.request) from error
        response.elapsed = timedelta(seconds=monotonic() - self.began)
        return response


def _domain(letter: Letter) -> dict[str, Any]:
    try:
        return dict(json.loads(letter.unless_failed().head))
    except Error as error:
        if isinstance(error, NetworkError) or (isinstance(error, RequestError) and error.status is None):
            raise
        raise PreparedDomainError(error) from error


class ZenRowsClient:
    """The SDK's client. `concurrency` is learnt unless it is given. Other keywords are `surefetch.Client`'s."""

    def __init__(
        self,
        apikey: str,
        retries: int = 2,
        concurrency: int | None = None,
        *,
        base_url: str | None = None,
        **options: Any,
    ) -> None:
        base_url = base_url or os.environ.get("ZENROWS_SCRAPER_BASE_URL") or None
        account = {"provider": "zenrows", "api_key": apikey or "", "base_url": base_url}
        self._session = Session(options | account | {"retries": retries, "concurrency": concurrency})

    def _send(self, call: _Call) -> requests.Response:
        try:
            return call.response(self._session.ask(call.order, call.body, call.timeout))
        except TimeoutError:
            raise gave_up(call.request) from None

    async def _send_async(self, call: _Call) -> requests.Response:
        try:
            return call.response(await asyncio.wait_for(self._session.ask_async(call.order, call.body), call.timeout))
        except asyncio.TimeoutError:
            raise gave_up(call.request) from None

    def fetch(self, url: str, params: Params = None, headers: Params = None, **kwargs: Any) -> requests.Response:
        return self._send(_Call("GET", url, params, headers, kwargs))

    get = fetch

    def extract(
        self, url: str, params: Params = None, headers: Params = None, mode: str = "auto", **kwargs: Any
    ) -> requests.Response:
        return self.fetch(url, {**(params or {}), "extract": mode}, headers, **{"adaptive_stealth": True} | kwargs)

    def post(
        self, url: str, params: Params = None, headers: Params = None, data: Any = None, **kwargs: Any
    ) -> requests.Response:
        return self._send(_Call("POST", url, params, headers, kwargs | {"data": data}))

    def put(
        self, url: str, params: Params = None, headers: Params = None, data: Any = None, **kwargs: Any
    ) -> requests.Response:
        return self._send(_Call("PUT", url, params, headers, kwargs | {"data": data}))

    def prepare_domain(self, domain: str, example_urls: Sequence[str]) -> dict[str, Any]:
        return _domain(self._session.ask({"prepare_domain": {"domain": domain, "example_urls": list(example_urls)}}))

    def prepared_domain_status(self, domain: str) -> dict[str, Any]:
        return _domain(self._session.ask({"domain_status": {"domain": domain}}))

    async def fetch_async(
        self, url: str, params: Params = None, headers: Params = None, **kwargs: Any
    ) -> requests.Response:
        return await self._send_async(_Call("GET", url, params, headers, kwargs))

    get_async = fetch_async

    async def extract_async(
        self, url: str, params: Params = None, headers: Params = None, mode: str = "auto", **kwargs: Any
    ) -> requests.Response:
        params = {**(params or {}), "extract": mode}
        return await self.fetch_async(url, params, headers, **{"adaptive_stealth": True} | kwargs)

    async def post_async(
        self, url: str, params: Params = None, headers: Params = None, data: Any = None, **kwargs: Any
    ) -> requests.Response:
        return await self._send_async(_Call("POST", url, params, headers, kwargs | {"data": data}))

    async def put_async(
        self, url: str, params: Params = None, headers: Params = None, data: Any = None, **kwargs: Any
    ) -> requests.Response:
        return await self._send_async(_Call("PUT", url, params, headers, kwargs | {"data": data}))

    async def prepare_domain_async(self, domain: str, example_urls: Sequence[str]) -> dict[str, Any]:
        return await asyncio.to_thread(self.prepare_domain, domain, example_urls)

    async def prepared_domain_status_async(self, domain: str) -> dict[str, Any]:
        return await asyncio.to_thread(self.prepared_domain_status, domain)

    def spend(self) -> list[dict[str, Any]]:
        """See `surefetch.Client.spend`."""
        return self._session.spend()

    def close(self) -> None:
        self._session.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, raised: type[BaseException] | None, *_: object) -> None:
        self._session.close(waits=not is_interrupt(raised))
