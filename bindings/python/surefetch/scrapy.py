"""A spider that fetches through Surefetch: `ADDONS = {"surefetch.scrapy.Addon": 500}`.

Each `SUREFETCH_*` setting is a keyword of `surefetch.Client`, and `meta["surefetch"]` holds one request's page options.
"""

from __future__ import annotations

import hashlib
import json
import logging
import time
from collections.abc import Mapping
from decimal import Decimal
from typing import Any

from scrapy import Request
from scrapy.crawler import Crawler
from scrapy.http import Headers, Response
from scrapy.responsetypes import responsetypes
from scrapy.settings import BaseSettings, default_settings
from scrapy.utils.defer import deferred_from_coro
from scrapy.utils.misc import build_from_crawler, load_object
from scrapy.utils.python import to_unicode

from ._errors import AccountError, Error, LimitError
from ._json import to_json
from ._session import Session

__all__ = ["Addon"]

logger = logging.getLogger(__name__)

PREFIX = "SUREFETCH_"
SLOT = "surefetch"
# Those beyond the account's limit wait in the core, and are still bought if the spider is closed.
CONCURRENT_REQUESTS = 100
# The provider sends a browser's own.
OWN_HEADERS = ("user-agent", "referer")


class Addon:
    def update_settings(self, settings: BaseSettings) -> None:
        if "asyncio" not in str(settings["TWISTED_REACTOR"]).lower() and settings.getbool(
            "TWISTED_REACTOR_ENABLED", True
        ):
            raise RuntimeError("Surefetch needs Scrapy's default, the asyncio reactor; remove TWISTED_REACTOR")
        usual_handlers = settings.getwithbase("DOWNLOAD_HANDLERS")
        usual = {"fingerprinter": settings["REQUEST_FINGERPRINTER_CLASS"], "handler": usual_handlers["https"]}
        settings.set("_SUREFETCH_USUAL", usual, "addon")
        # These hold even over a project's own, or its requests would go around the provider or be taken for repeats.
        handlers = {**settings.getdict("DOWNLOAD_HANDLERS"), "http": Handler, "https": Handler}
        settings.set("DOWNLOAD_HANDLERS", handlers, "cmdline")
        settings.set("REQUEST_FINGERPRINTER_CLASS", Fingerprinter, "cmdline")
        settings["DOWNLOADER_MIDDLEWARES"][Middleware] = 1
        settings.set("CONCURRENT_REQUESTS", CONCURRENT_REQUESTS, "addon")
        slot = {"concurrency": settings.getint("CONCURRENT_REQUESTS") or CONCURRENT_REQUESTS, "delay": 0}
        settings.set("DOWNLOAD_SLOTS", {SLOT: slot, **settings.getdict("DOWNLOAD_SLOTS")}, "cmdline")
        logger.info(
            "Surefetch sets the pace. To slow it, use SUREFETCH_PER_HOST or SUREFETCH_RATE, not DOWNLOAD_DELAY."
        )


def _options(request: Request) -> Mapping[str, Any] | None:
    """`None` for a request that goes around the provider."""
    options = request.meta.get("surefetch", True)
    if isinstance(options, Mapping):
        return options
    return {} if options else None


class Middleware:
    """Keeps Scrapy's own retries and delays away from the requests that are paid for."""

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> Middleware:
        # Scrapy only logs a handler's error and goes on. Here a bad setting stops the spider.
        Handler.from_crawler(crawler)
        return cls()

    def process_request(self, request: Request) -> None:
        if _options(request) is not None:
            request.meta["dont_retry"] = True
            request.meta["autothrottle_dont_adjust_delay"] = True
            request.meta.setdefault("download_slot", SLOT)


class Fingerprinter:
    """The same URL with other options is another request."""

    def __init__(self, crawler: Crawler) -> None:
        self._usual = build_from_crawler(load_object(crawler.settings["_SUREFETCH_USUAL"]["fingerprinter"]), crawler)

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> Fingerprinter:
        return cls(crawler)

    def fingerprint(self, request: Request) -> bytes:
        usual: bytes = self._usual.fingerprint(request)
        options = _options(request)
        return hashlib.sha1(usual + to_json(sorted(options.items())).encode()).digest() if options else usual


class Handler:
    lazy = False

    def __init__(self, crawler: Crawler) -> None:
        self._crawler = crawler
        self._usual: Any = None
        self._is_closing = False
        settings = crawler.settings.copy_to_dict()
        names = [name for name in settings if isinstance(name, str) and name.startswith(PREFIX)]
        options = {name.removeprefix(PREFIX).lower(): crawler.settings[name] for name in names}
        options.pop("cookies", None)
        self._takes_cookies = crawler.settings.getbool(f"{PREFIX}COOKIES")
        self._session = Session(options)

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> Handler:
        """Scrapy asks once for each scheme. They get the same one, so that there is one cap and one set of books."""
        if crawler not in _handlers:
            _handlers[crawler] = cls(crawler)
        return _handlers[crawler]

    async def download_request(self, request: Request) -> Response:
        options = _options(request)
        if options is None:
            return await self._download_as_usual(request)
        order = {"url": request.url, "method": request.method, "headers": _headers_of(request), "options": options}
        began = time.monotonic()
        letter = await self._session.ask_async({"site": order}, request.body)
        request.meta["download_latency"] = time.monotonic() - began
        try:
            head = json.loads(letter.unless_failed().head)
        except Error as error:
            self._count_failure(error)
            raise

        headers = Headers()
        for name, value in head["headers"]:
            # A site's cookies would make each later request another page, which no job could serve again.
            if name != "set-cookie" or self._takes_cookies:
                headers.appendlist(name, value.encode("latin-1"))
        own = dict(head["headers"])
        charge = {"usd": own.get("x-request-cost"), "credits": own.get("x-request-credits")}
        self._count("responses", int(own["x-surefetch-attempts"]), "x-surefetch-shared" in own, charge)
        url = head["final_url"] or request.url
        kind = responsetypes.from_args(headers=headers, url=url, body=letter.body)
        return kind(url, status=head["status"], headers=headers, body=letter.body, flags=["surefetch"])

    async def _download_as_usual(self, request: Request) -> Response:
        if self._usual is None:
            handler = load_object(self._crawler.settings["_SUREFETCH_USUAL"]["handler"])
            self._usual = build_from_crawler(handler, self._crawler)
        response: Response = await self._usual.download_request(request)
        return response

    def _count(self, name: str, attempts: int, is_reused: bool, charge: Mapping[str, Any]) -> None:
        requests = 0 if is_reused else attempts
        counts = {name: 1, "reused": is_reused, "requests": requests, "retries": max(requests - 1, 0)}
        counts |= {f"spend/{unit}": Decimal(amount) for unit, amount in charge.items() if amount is not None}  # type: ignore[misc]
        assert self._crawler.stats
        for stat, count in counts.items():
            self._crawler.stats.inc_value(f"surefetch/{stat}", count)

    def _count_failure(self, error: Error) -> None:
        members = error._members
        self._count(
            f"errors/{error.code}", members.get("attempts", 0), members.get("is_reused", False), vars(error.charge)
        )
        stops_everything = isinstance(error, AccountError) or (
            isinstance(error, LimitError) and error.code == "SPEND_CAP"
        )
        if stops_everything and not self._is_closing:
            self._is_closing = True
            logger.error("Closing the spider: %s", error)
            assert self._crawler.engine
            deferred_from_coro(self._crawler.engine.close_spider_async(reason=f"surefetch_{error.code.lower()}"))

    async def close(self) -> None:
        if _handlers.pop(self._crawler, None) is None:
            return
        await self._session.close_async()
        if self._usual is not None:
            await self._usual.close()


_handlers: dict[Crawler, Handler] = {}


def _headers_of(request: Request) -> list[tuple[str, str]]:
    """Those that the spider or the project has chosen, without Scrapy's own."""
    headers = []
    for key, values in request.headers.items():
        name, value = to_unicode(key), ",".join(map(to_unicode, values))
        if name.lower() not in OWN_HEADERS and default_settings.DEFAULT_REQUEST_HEADERS.get(name.title()) != value:
            headers.append((name, value))
    return headers
