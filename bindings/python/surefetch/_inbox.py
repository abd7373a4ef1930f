"""Waiting for the core. Its threads never call Python, so results are always fetched from this side."""

from __future__ import annotations

import asyncio
import itertools
import socket
import time
import weakref
from collections.abc import Callable
from typing import NamedTuple

from . import _native
from ._errors import error_of

# Signals are handled between two waits.
PATIENCE = 0.05

Start = Callable[[_native.Inbox, int], object]


class Letter(NamedTuple):
    id: int
    has_failed: bool
    head: str
    body: bytes

    def unless_failed(self) -> Letter:
        if self.has_failed:
            raise error_of(self.head, self.body)
        return self


def next_letter(inbox: _native.Inbox, timeout: float | None = None) -> Letter:
    ends = None if timeout is None else time.monotonic() + timeout
    while (taken := inbox.take(PATIENCE)) is None:
        if ends is not None and time.monotonic() >= ends:
            raise TimeoutError
    return Letter(*taken)


def wait_for(start: Start, timeout: float | None = None) -> Letter:
    """Gives an order and waits for its result. Leaving early, as on Ctrl-C, cancels it."""
    inbox = _native.Inbox(False, None)
    try:
        start(inbox, 0)
        return next_letter(inbox, timeout)
    finally:
        inbox.close()


class AsyncInbox:
    """An inbox that rings a socket, which any event loop can wait on."""

    def __init__(self, is_batch: bool) -> None:
        self._bell = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
        self._bell.bind(("127.0.0.1", 0))
        self._bell.setblocking(False)
        self.native = _native.Inbox(is_batch, self._bell.getsockname()[1])
        self._close_bell = weakref.finalize(self, self._bell.close)

    async def next_letter(self) -> Letter:
        while (taken := self.native.take(0)) is None:
            await asyncio.get_running_loop().sock_recv(self._bell, 1)
        return Letter(*taken)

    def close(self) -> None:
        self.native.close()
        self._close_bell()


class Switchboard:
    """Hands each result in one event loop to the task that waits for it."""

    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self.loop = loop
        self._inbox = AsyncInbox(is_batch=False)
        self._ids = itertools.count()
        self._waiting: dict[int, asyncio.Future[Letter]] = {}
        self._operator: asyncio.Task[None] | None = None

    async def wait_for(self, start: Start) -> Letter:
        """Gives an order and waits for its result. Cancelling the task cancels it."""
        id = next(self._ids) % 2**32
        start(self._inbox.native, id)
        future: asyncio.Future[Letter] = self.loop.create_future()
        self._waiting[id] = future
        if self._operator is None or self._operator.done():
            self._operator = self.loop.create_task(self._connect())
        try:
            return await future
        finally:
            if self._waiting.pop(id, None) is not None:
                self._inbox.native.cancel(id)
                self._rest_if_idle()

    async def _connect(self) -> None:
        while self._waiting:
            letter = await self._inbox.next_letter()
            future = self._waiting.pop(letter.id, None)
            if future is not None and not future.done():
                future.set_result(letter)

    def _rest_if_idle(self) -> None:
        if not self._waiting and self._operator is not None and not self.loop.is_closed():
            self._operator.cancel()
            self._operator = None
            # The cancelled task still listens to the old bell for a moment.
            self._inbox = AsyncInbox(is_batch=False)
