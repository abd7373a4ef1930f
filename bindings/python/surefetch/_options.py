"""The keyword arguments. They are the command line's options, and the core checks them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import timedelta
from os import PathLike
from typing import Literal, TypedDict

Duration = str | float | timedelta
Path = str | PathLike[str]
Texts = str | Sequence[str]


class FieldOptions(TypedDict, total=False):
    """What to take from a page, and what makes it good."""

    select: Mapping[str, str] | Texts
    each: str | None
    format: Literal["html", "markdown", "text", "pdf", "screenshot"]
    main_content: bool
    no_body: bool
    require: Texts
    reject: Texts
    no_page_check: bool


class _BuyingOptions(FieldOptions, total=False):
    auto: bool
    render: bool
    premium: bool
    country: str | None
    wait_for: str | None
    headers: Mapping[str, str]
    params: Mapping[str, object]
    escalate: bool | Literal["render", "premium", "render+premium"]


class PageOptions(_BuyingOptions, total=False):
    """Which page to get, and what to take from it."""

    extract: bool
    refresh: bool


class _AccountOptions(TypedDict, total=False):
    provider: Texts | None
    api_key: str | None
    base_url: str | None
    max_spend: str | None
    price: Texts
    retries: int
    retry_max_wait: Duration
    retry_budget: Duration
    timeout: Duration | None
    deadline: Duration | None
    concurrency: int | None
    per_host: int | None
    rate: str | None
    resend_unconfirmed: bool
    keep_going: bool
    max_body: int | str
    job: Path | None
    every: Duration | None
    keep: int | Literal["all"]
    lease: Duration


class ClientOptions(_AccountOptions, PageOptions, total=False):
    """The provider and the policy. Page options are what each call gets unless it says otherwise."""


class JobOptions(_AccountOptions, _BuyingOptions, total=False):
    """The options of `surefetch run`."""

    output: Path | None
    config: Path
    row_option: Mapping[str, str] | Texts
    refresh_older_than: Duration
    retry_failed: Literal["free", "all"]
    url_column: str | int
    separator: str
    sheet: str
    follow: Texts
    match: str
    max_depth: int
    max_pages: int
    ignore_robots: bool


class ExportOptions(FieldOptions, total=False):
    as_of: Duration
    history: bool


@dataclass
class Request:
    """One of many pages, where a URL does not say all."""

    url: str
    method: str | None = None
    body: bytes | str = b""
    options: PageOptions = field(default_factory=lambda: PageOptions())
