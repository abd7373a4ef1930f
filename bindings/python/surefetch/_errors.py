"""Failures, by whose problem they are. None ever holds a key."""

from __future__ import annotations

from typing import Any

from ._json import from_json
from ._page import Charge, Page


class Error(Exception):
    """A failure. Whatever was safe and free to retry has been retried."""

    def __init__(self, head: str, body: bytes = b"") -> None:
        super().__init__(head, body)
        members = from_json(head)
        failure = members["failure"]
        self._members: dict[str, Any] = members
        self._body = body
        self.kind: str = failure["kind"]
        self.code: str = failure["code"]
        self.status: int | None = failure["status"]
        self.request_id: str | None = failure["request_id"]
        self.charge = Charge(**failure["charge"])
        self.is_free: bool = failure["is_free"]
        #: The site's error page, or the page that failed the check.
        self.page = Page(head, body) if members.get("has_page") else None
        #: Where the job is kept, if it is a job that has stopped.
        self.job: str | None = members.get("job")

    def __str__(self) -> str:
        return str(self._members["failure"]["message"])

    def __repr__(self) -> str:
        return f"{type(self).__name__}({str(self)!r})"


class AccountError(Error):
    """The key, the balance or a ban. Every later request would fail too."""


class RequestError(Error, ValueError):
    """The request, the list or an option must change."""


class TargetError(Error):
    """This URL or its site: a 404, a challenge or an empty shell."""


class ServiceError(Error):
    """The provider's side."""


class NetworkError(Error):
    """No connection could be made, and nothing was charged."""


class UnconfirmedError(Error):
    """It was sent and perhaps charged, but no whole answer came. Sending it again could pay twice."""


class LimitError(Error):
    """Your own spend cap or deadline, or a host that is paused."""


class CancelledError(Error):
    """The client was closed, or the job stopped."""


class JobError(Error):
    """The job's disk or database."""


_BY_KIND = {kind.__name__.removesuffix("Error").lower(): kind for kind in Error.__subclasses__()}


def error_of(head: str, body: bytes = b"") -> Error:
    return _BY_KIND.get(from_json(head)["failure"]["kind"], Error)(head, body)
