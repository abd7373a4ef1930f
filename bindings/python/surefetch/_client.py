"""Clients for single pages and for many."""

from __future__ import annotations

from collections.abc import AsyncIterator, Iterable, Iterator
from typing import TYPE_CHECKING, Any

from . import _native
from ._errors import Error, error_of
from ._inbox import AsyncInbox, Letter, next_letter
from ._options import ClientOptions, PageOptions, Request
from ._page import Page
from ._session import Session, is_interrupt

if TYPE_CHECKING:
    from typing_extensions import Self, Unpack


def _order(url: str, method: str | None, options: PageOptions) -> dict[str, object]:
    return {"page": {"url": url, "method": method, "options": options}}


def _page(letter: Letter) -> Page:
    return Page(letter.unless_failed().head, letter.body)


class _Batch:
    """Reads the requests as the core wants more, so that they may be endless."""

    def __init__(self, session: Session, requests: Iterable[str | Request], options: PageOptions) -> None:
        if isinstance(requests, str):
            raise TypeError("this takes many URLs; for one, use fetch")
        self._session = session
        self._requests = enumerate(requests)
        self._options = options
        self._open = 0
        self._input_failure: Exception | None = None

    def top_up(self, inbox: _native.Inbox) -> bool:
        """Returns whether a result is still to come. If the input fails, the pages that were ordered come first."""
        try:
            while (inbox.wants_more() or not self._open) and (numbered := next(self._requests, None)):
                position, given = numbered
                request = given if isinstance(given, Request) else Request(given)
                order = _order(request.url, request.method, self._options | request.options)
                self._session.start(order, request.body)(inbox, position)
                self._open += 1
        except Exception as failure:
            self._input_failure = failure
            self._requests = enumerate([])
        if not self._open and self._input_failure:
            raise self._input_failure
        return self._open > 0

    def result(self, letter: Letter) -> tuple[int, Page | Error]:
        self._open -= 1
        return letter.id, (error_of if letter.has_failed else Page)(letter.head, letter.body)


class _BaseClient:
    def __init__(self, **options: Unpack[ClientOptions]) -> None:
        self._session = Session(options)

    def spend(self) -> list[dict[str, Any]]:
        """What counts against the cap, for each provider: `charged`, `unconfirmed`, `possible` and so on."""
        return self._session.spend()


class Client(_BaseClient):
    """Fetches pages. Threads may share it, and so share its queue, its limit and its cap."""

    def fetch(
        self, url: str, *, method: str | None = None, body: bytes | str = b"", **options: Unpack[PageOptions]
    ) -> Page:
        """Gives the page, or raises an `Error`. With a `body` it is a POST, which is sent only once."""
        return _page(self._session.ask(_order(url, method, options), body))

    def fetch_all(
        self, requests: Iterable[str | Request], **options: Unpack[PageOptions]
    ) -> Iterator[tuple[int, Page | Error]]:
        """Keeps every slot busy, and gives each request's position and result as it ends."""
        batch = _Batch(self._session, requests, options)
        inbox = _native.Inbox(True, None)
        try:
            while batch.top_up(inbox):
                yield batch.result(next_letter(inbox))
        finally:
            inbox.close()

    def close(self) -> None:
        """Sends nothing more, and waits for the requests in flight, so that the books are whole."""
        self._session.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, raised: type[BaseException] | None, *_: object) -> None:
        self._session.close(waits=not is_interrupt(raised))


class AsyncClient(_BaseClient):
    """The same as `Client`, for asyncio. It needs no semaphore: it learns the account's limit, and queues the rest."""

    async def fetch(
        self, url: str, *, method: str | None = None, body: bytes | str = b"", **options: Unpack[PageOptions]
    ) -> Page:
        """See `Client.fetch`. If it is cancelled in flight, the same call again gets that page for free."""
        return _page(await self._session.ask_async(_order(url, method, options), body))

    async def fetch_all(
        self, requests: Iterable[str | Request], **options: Unpack[PageOptions]
    ) -> AsyncIterator[tuple[int, Page | Error]]:
        """See `Client.fetch_all`."""
        batch = _Batch(self._session, requests, options)
        inbox = AsyncInbox(is_batch=True)
        try:
            while batch.top_up(inbox.native):
                yield batch.result(await inbox.next_letter())
        finally:
            inbox.close()

    async def close(self) -> None:
        """See `Client.close`."""
        await self._session.close_async()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, raised: type[BaseException] | None, *_: object) -> None:
        await self._session.close_async(waits=not is_interrupt(raised))
