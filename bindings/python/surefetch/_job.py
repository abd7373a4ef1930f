"""A list of URLs as a job, and its results."""

from __future__ import annotations

import atexit
import os
import sys
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from . import _native
from ._inbox import PATIENCE, Letter, next_letter, wait_for
from ._json import from_json, to_json
from ._options import Duration, ExportOptions, FieldOptions, JobOptions, Path, Texts

if TYPE_CHECKING:
    import pandas
    from typing_extensions import Unpack

    Rows = Iterable[str | Mapping[str, object]] | pandas.DataFrame

# How long the end of the program waits for a job's pages in flight.
GRACE = 30.0
REDRAW_EVERY = 0.2
RESULT_COLUMNS = ("outcome", "provider", "fetched_at", "final_url", "status", "tier", "item", "depth", "found_on")


class Job:
    """A job that has been run, here or on the command line. Reading it needs no key and costs nothing."""

    def __init__(self, job: Path) -> None:
        self._address = os.fspath(job)

    def _ask(self, order: Mapping[str, object], reader: _native.JobReader | None = None) -> Letter:
        asked = reader or _native.JobReader(self._address)
        return wait_for(lambda inbox, id: asked.order(inbox, id, to_json(order))).unless_failed()

    def records(self, **options: Unpack[FieldOptions]) -> Iterator[dict[str, Any]]:
        """A record for each row, in order. Without `select`, it has the fields that the job was run with."""
        reader = _native.JobReader(self._address)
        while lines := self._ask({"records": {"options": options}}, reader).body:
            yield from _parse_lines(lines)

    def to_pandas(self, **options: Unpack[FieldOptions]) -> pandas.DataFrame:
        """The list's own columns, then the fields and the results. It has the pages only with `no_body=False`."""
        import pandas

        options.setdefault("no_body", True)
        return pandas.DataFrame([_flatten(record) for record in self.records(**options)])

    def export(self, output: Path, **options: Unpack[ExportOptions]) -> dict[str, int]:
        """Writes a .jsonl, .csv or .xlsx file or a folder, and counts its rows by outcome."""
        return dict(from_json(self._ask({"export": {"output": output, "options": options}}).head))

    def diff(self, since: Duration | None = None, select: Mapping[str, str] | Texts = ()) -> list[dict[str, Any]]:
        """What the newest run has changed, or else all that has changed `since` a date or so long ago."""
        return list(_parse_lines(self._ask({"diff": {"options": {"since": since, "select": select}}}).body))

    def report(self) -> dict[str, Any]:
        """Outcomes, errors, latency and spend, in total and for each host."""
        return dict(from_json(self._ask({"report": {}}).head))


def _parse_lines(lines: bytes) -> Iterator[dict[str, Any]]:
    return (from_json(line.decode()) for line in lines.splitlines())


def _flatten(record: dict[str, Any]) -> dict[str, Any]:
    error = record["error"] and f"{record['error']['code']}: {record['error']['message']}"
    results = {name: record[name] for name in (*RESULT_COLUMNS, "body") if name in record}
    results |= {"error": error} | {f"charge_{unit}": amount for unit, amount in record["charge"].items()}
    row = {"url": record["url"]}
    for columns in (record["input"], record["fields"], results):
        for name, value in columns.items():
            row[f"{name}_2" if name in row else name] = value
    return row


def run(urls: Path | Rows | None = None, *, progress: bool | None = None, **options: Unpack[JobOptions]) -> Job:
    """Fetches every row of a file, a list or a DataFrame. The same call again resumes, and buys nothing twice.

    If the cap, the account or a paused host stops it, it raises that `Error`. `Job(error.job)` has what was fetched.
    On Ctrl-C it stops sending and raises at once, while the pages in flight are stored in the background.
    """
    given: dict[str, object] = dict(options)
    rows = None
    if isinstance(urls, str | os.PathLike):
        given["input"] = urls
    elif urls is not None:
        rows = _json_lines(urls)
    for earlier in [earlier for earlier in _running if earlier.is_stopping]:
        earlier.wait()

    running = _Running(to_json(given), rows)
    try:
        letter = running.wait(shows_progress=_is_watched() if progress is None else progress)
    except BaseException:
        running.stop()
        raise
    return Job(from_json(letter.unless_failed().head)["job"])


def _json_lines(rows: Rows) -> str:
    pandas = sys.modules.get("pandas")
    if pandas and isinstance(rows, pandas.DataFrame):
        return str(rows.to_json(orient="records", lines=True, date_format="iso", double_precision=15))
    return "".join(f"{to_json(row)}\n" for row in rows)


def _is_watched() -> bool:
    return "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())


class _Running:
    def __init__(self, options: str, rows: str | None) -> None:
        self._inbox = _native.Inbox(False, None)
        self._run = _native.Run(self._inbox, 0, options, rows)
        self.is_stopping = False
        _running.append(self)

    def stop(self, waits: bool = True) -> None:
        self.is_stopping = True
        self._run.stop(waits)

    def wait(self, shows_progress: bool = False, timeout: float | None = None) -> Letter:
        letter = self._show_until_it_ends() if shows_progress else next_letter(self._inbox, timeout)
        _running.remove(self)
        return letter

    def _show_until_it_ends(self) -> Letter:
        drawn = 0.0
        try:
            while (taken := self._inbox.take(PATIENCE)) is None:
                if time.monotonic() - drawn >= REDRAW_EVERY:
                    drawn = time.monotonic()
                    self._draw()
        finally:
            self._draw(end="\n")
        return Letter(*taken)

    def _draw(self, end: str = "") -> None:
        progress = from_json(self._run.progress())
        line = f"{progress['fetched'] + progress['failed']}/{progress['total']} pages, {progress['failed']} failed"
        for spend in progress["spend"]:
            charged = spend["charged"]
            known = [f"{charged[unit]} {unit}" for unit in ("usd", "credits") if charged.get(unit) is not None]
            line += f", {known[0]}" if known else ""
        print(f"\r{line:<60}", end=end, file=sys.stderr, flush=True)


_running: list[_Running] = []


@atexit.register
def _wait_for_pages_in_flight() -> None:
    for running in list(_running):
        running.stop()
        try:
            running.wait(timeout=0.2)
        except TimeoutError:
            print("Waiting for the pages in flight, which are being paid for. Ctrl-C stops at once.", file=sys.stderr)
            try:
                running.wait(timeout=GRACE)
            except (TimeoutError, KeyboardInterrupt):
                running.stop(waits=False)
                with suppress(TimeoutError):
                    running.wait(timeout=1)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_running.clear)
