"""Fetch pages through paid scraping APIs, and never pay twice.

`Client` and `AsyncClient` fetch pages, and `run` takes a whole list through a job that survives a crash. The modules
`zenrows`, `requests`, `httpx` and `scrapy` put the same client behind code that you already have.
"""

from importlib import import_module
from types import ModuleType
from typing import TYPE_CHECKING

from ._client import AsyncClient, Client
from ._errors import (
    AccountError,
    CancelledError,
    Error,
    JobError,
    LimitError,
    NetworkError,
    RequestError,
    ServiceError,
    TargetError,
    UnconfirmedError,
)
from ._job import Job, run
from ._options import ClientOptions, JobOptions, PageOptions, Request
from ._page import Charge, Page

if TYPE_CHECKING:
    from . import httpx as httpx
    from . import requests as requests
    from . import scrapy as scrapy
    from . import zenrows as zenrows

__all__ = [
    "AccountError",
    "AsyncClient",
    "CancelledError",
    "Charge",
    "Client",
    "ClientOptions",
    "Error",
    "Job",
    "JobError",
    "JobOptions",
    "LimitError",
    "NetworkError",
    "Page",
    "PageOptions",
    "Request",
    "RequestError",
    "ServiceError",
    "TargetError",
    "UnconfirmedError",
    "run",
]


def __getattr__(name: str) -> ModuleType:
    # Each of these imports another library, which may be slow to load or absent.
    if name in ("httpx", "requests", "scrapy", "zenrows"):
        return import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
