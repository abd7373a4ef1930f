"""Long lists: the wait for the first request, memory, and whether time grows in line with the list."""

import json
import signal
import socket
import subprocess
import time
from pathlib import Path

import xlsxwriter

from harness import SUREFETCH, measure, scratch, server, start, table, urls, write_lines


def first_request(listed: Path, job: Path) -> float:
    """Seconds until the run connects to a socket that never answers. Those few requests stay unconfirmed."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.settimeout(300)
        began, base = time.perf_counter(), f"http://127.0.0.1:{listener.getsockname()[1]}/v1/"
        process = start([SUREFETCH, "run", listed, "--job", job], base, stderr=subprocess.DEVNULL)
        listener.accept()
        waited = time.perf_counter() - began
        process.send_signal(signal.SIGKILL)
        process.wait()
    return waited


def read_into_cache(path: Path) -> None:
    """A short job is still in the system's cache when it ends, and the start of a long one may have been dropped."""
    with path.open("rb") as file:
        while file.read(1 << 20):
            pass


def long_lists() -> None:
    rows = []
    for count in (300_000, 3_000_000):
        with server("sandbox", "--latency", 0, "--cap", 200) as sandbox, scratch() as folder:
            listed, job = write_lines(folder / "urls.txt", urls(count, 1000)), folder / "job"
            run: list[object] = [SUREFETCH, "run", listed, "--job", job]
            fresh = first_request(listed, folder / "other")
            most = measure([*run, "--max-spend", f"{count * 9 // 10}credits"], sandbox.base, status=4)
            resumed = first_request(listed, job)
            rest = measure([*run, "--resend-unconfirmed"], sandbox.base)
            read_into_cache(job)
            report = measure([SUREFETCH, "report", job, "--json"])
            export = measure([SUREFETCH, "export", job, "-o", folder / "out.jsonl"])
            diff = measure([SUREFETCH, "diff", job])
            size = job.stat().st_size / count
        both = most.seconds + rest.seconds
        cpu = most.cpu + rest.cpu
        times = (fresh, resumed, both, cpu, report.seconds, export.seconds, diff.seconds)
        seconds = [f"{value:.2f} s" for value in times]
        memory = max(usage.megabytes for usage in (most, rest, report, export, diff))
        rows.append([f"{count:,}", *seconds, f"{memory:.0f} MB", f"{size:.0f} B"])
    table(
        [
            "URLs",
            "First request",
            "Resumed at 90%",
            "Both runs",
            "Their CPU",
            "`report`",
            "`export`",
            "`diff`",
            "Peak memory",
            "Job file a URL",
        ],
        rows,
    )


def refreshes() -> None:
    """The same pages are bought four times. Between the third time and the fourth, every page changes."""
    rows = []
    for count, size in [(1000, "100kB"), (10_000, "100kB"), (100_000, "0")]:
        with scratch() as folder:
            job = folder / "job"
            listed = write_lines(folder / "urls.txt", urls(count, 1000))
            run: list[object] = [SUREFETCH, "run", listed, "--job", job, "--refresh-older-than", 0]
            diff: list[object] = [SUREFETCH, "diff", job, "--select", "price=.price"]
            with server("sandbox", "--latency", 0, "--cap", 50, "--page-size", size) as sandbox:
                first = measure(run, sandbox.base)
                size_before = job.stat().st_size
                again = min(measure(run, sandbox.base).cpu for _ in range(2))
            added = (job.stat().st_size - size_before) / count / 2
            unchanged = measure(diff)
            with server(
                "sandbox", "--latency", 0, "--cap", 50, "--page-size", "1kB" if size == "0" else "99kB"
            ) as sandbox:
                measure(run, sandbox.base)
            changed = measure(diff)
            as_of = measure([SUREFETCH, "export", job, "-o", folder / "then.csv", "--as-of", "1ms"])
        cpu = [f"{seconds / count * 1e6:.0f} µs" for seconds in (first.cpu, again)]
        times = [f"{usage.seconds:.2f} s" for usage in (unchanged, changed, as_of)]
        rows.append([f"{count:,} of {size if size != '0' else '0.5kB'}", *cpu, f"{added:.0f} B", *times])
    table(
        [
            "Pages",
            "First run, CPU a page",
            "Refresh",
            "Added a page",
            "`diff`, none changed",
            "All changed",
            "`--as-of`",
        ],
        rows,
    )


def formats() -> None:
    rows = []
    for count in (1000, 1_000_000):
        products = [(f"{n:07}", f"Café {n}", url) for n, url in enumerate(urls(count, 1000))]
        with scratch() as folder:
            with xlsxwriter.Workbook(folder / "list.xlsx", {"strings_to_urls": False}) as workbook:
                sheet = workbook.add_worksheet()
                for at, row in enumerate([("sku", "name", "link"), *products]):
                    sheet.write_row(at, 0, row)
            table_text = "".join(f'{sku};"{name}";{url}\r\n' for sku, name, url in [("sku", "name", "link"), *products])
            (folder / "utf16.csv").write_bytes(table_text.encode("utf-16"))
            (folder / "1252.csv").write_bytes(table_text.encode("cp1252"))
            write_lines(folder / "list.txt", (url for _, _, url in products))
            write_lines(
                folder / "list.jsonl",
                (json.dumps({"sku": sku, "name": name, "link": url}) for sku, name, url in products),
            )
            names = ["list.txt", "1252.csv", "utf16.csv", "list.jsonl", "list.xlsx"]
            rows.append(
                [f"{count:,}", *(f"{first_request(folder / name, folder / f'{name}.job'):.2f} s" for name in names)]
            )
    table(["Rows", "Text", "CSV, Windows-1252", "CSV, UTF-16", "JSON Lines", "xlsx"], rows)
