"""One client in the core, as every class of this package uses it."""

from __future__ import annotations

import asyncio
import atexit
import os
import weakref
from collections.abc import Mapping
from typing import Any

from . import _native
from ._errors import error_of
from ._inbox import Letter, Start, Switchboard, wait_for
from ._json import from_json, to_json

_with_jobs: weakref.WeakSet[Session] = weakref.WeakSet()


class Session:
    def __init__(self, options: Mapping[str, object]) -> None:
        written = to_json(options)
        try:
            self._native = _native.Session(written)
        except ValueError as refusal:
            raise error_of(str(refusal)) from None
        self._switchboards: dict[asyncio.AbstractEventLoop, Switchboard] = {}
        if options.get("job"):
            _with_jobs.add(self)

    def start(self, order: Mapping[str, object], body: bytes | str = b"") -> Start:
        written = to_json(order)
        sent = body.encode() if isinstance(body, str) else body
        return lambda inbox, id: self._native.order(inbox, id, written, sent)

    def ask(self, order: Mapping[str, object], body: bytes | str = b"", timeout: float | None = None) -> Letter:
        return wait_for(self.start(order, body), timeout)

    async def ask_async(self, order: Mapping[str, object], body: bytes | str = b"") -> Letter:
        loop = asyncio.get_running_loop()
        switchboard = self._switchboards.get(loop)
        if switchboard is None:
            self._switchboards = {loop: known for loop, known in self._switchboards.items() if not loop.is_closed()}
            self._switchboards[loop] = switchboard = Switchboard(loop)
        return await switchboard.wait_for(self.start(order, body))

    def spend(self) -> list[dict[str, Any]]:
        return list(from_json(Letter(*self._native.spend()).unless_failed().head))

    def close(self, waits: bool = True) -> None:
        self.ask({"close": {"waits": waits}}).unless_failed()

    async def close_async(self, waits: bool = True) -> None:
        (await self.ask_async({"close": {"waits": waits}})).unless_failed()


def is_interrupt(raised: type[BaseException] | None) -> bool:
    """Whether a `with` block is being left in a hurry, so that the requests in flight are not waited for."""
    return raised is not None and not issubclass(raised, Exception)


@atexit.register
def _leave_jobs() -> None:
    for session in list(_with_jobs):
        session.close(waits=False)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_with_jobs.clear)
