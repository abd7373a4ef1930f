"""A page, and what it cost."""

from __future__ import annotations

import json
from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property
from typing import Any

from . import _native
from ._json import from_json


@dataclass(frozen=True)
class Charge:
    """An exact amount in both units. `None` means that it is not known, and never that it is zero."""

    usd: Decimal | None
    credits: Decimal | None


class Page:
    """A page that was bought."""

    def __init__(self, head: str, content: bytes) -> None:
        self._head = head
        self.content = content

    @cached_property
    def record(self) -> dict[str, Any]:
        """The same members as a job's record has, without the page itself."""
        record: dict[str, Any] = from_json(self._head)
        return record

    @cached_property
    def text(self) -> str:
        """The page in its own charset, as a browser would read it."""
        return _native.decode(self.content, self.content_type)

    def json(self) -> Any:
        return json.loads(self.text)

    @property
    def url(self) -> str:
        return str(self.record["url"])

    @property
    def final_url(self) -> str | None:
        """Where redirects led, if the provider says."""
        url: str | None = self.record["final_url"]
        return url

    @property
    def status(self) -> int:
        return int(self.record["status"])

    @property
    def outcome(self) -> str:
        """`ok`, or `parse_failed` if a required field was not found."""
        return str(self.record["outcome"])

    @property
    def content_type(self) -> str | None:
        content_type: str | None = self.record["content_type"]
        return content_type

    @property
    def headers(self) -> dict[str, str]:
        """The site's own, as far as the provider relays them. Their names are in lower case."""
        return dict(self.record["headers"])

    @property
    def fields(self) -> dict[str, Any]:
        """What `select` found."""
        return dict(self.record["fields"])

    @property
    def items(self) -> list[dict[str, Any]]:
        """What `select` found in each match of `each`."""
        return list(self.record["items"])

    @property
    def provider(self) -> str:
        return str(self.record["provider"])

    @property
    def tier(self) -> str:
        return str(self.record["tier"])

    @property
    def attempts(self) -> int:
        return int(self.record["attempts"])

    @property
    def request_id(self) -> str | None:
        request_id: str | None = self.record["request_id"]
        return request_id

    @property
    def charge(self) -> Charge:
        """Zero for a page that had been bought for another call."""
        return Charge(**self.record["charge"])

    def __repr__(self) -> str:
        return f"<Page {self.status} of {len(self.content)} bytes from {self.provider}>"
