"""The CPU of each way of reading a page, through each interface that offers it, on real pages."""

import json
import os
import subprocess
import sys
from pathlib import Path

from harness import ROOT, SUREFETCH, measure, scratch, start, table, urls, write_lines
from interfaces import mcp_caller
from real_site import real_pages, real_site

SIZES = [("60 to 160 kB", range(60_000, 160_000), 1000), ("Over 1 MB", range(1_000_000, 10**9), 200)]
INTERFACES = ["`run`", "`export`", "MCP", "Python", "Node"]
# The fields are optional, since not every page is a product.
FEATURES: dict[str, dict[str, str]] = {
    "The page itself": {"format": "html"},
    "CSS": {"select": "title?=h1"},
    "XPath": {"select": "title?=xpath(//h1)"},
    "`product()`": {"select": "price?=product(price)"},
    "`article()`": {"select": "text?=article(text)"},
    "Markdown": {"format": "markdown"},
}


def cpu_of_mcp(base: str, count: int, options: dict[str, object]) -> float:
    process = start([SUREFETCH, "mcp"], base, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    fetch = mcp_caller(process, **options)
    for url in urls(count):
        fetch(url)
    assert process.stdin
    process.stdin.close()
    _, _, used = os.wait4(process.pid, 0)
    return used.ru_utime + used.ru_stime


def cpu_of_each(base: str, folder: Path, count: int, feature: dict[str, str]) -> list[float]:
    listed = write_lines(folder / "urls.txt", urls(count))
    flags = [f"--{name}={value}" for name, value in feature.items()] + ["-o", str(folder / "pages.jsonl")]
    options: dict[str, object] = dict(feature)
    if "select" in feature:
        flags.append("--no-body")
        options["select"] = [feature["select"]]
    programs = ROOT / "bench/peers"
    return [
        measure([SUREFETCH, "run", listed, "--concurrency", 8, *flags], base).cpu,
        measure([SUREFETCH, "export", f"{listed}.surefetch", *flags]).cpu,
        cpu_of_mcp(base, count, options),
        measure([sys.executable, programs / "surefetch_pages.py", json.dumps(options)], base, listed).cpu,
        measure(["node", programs / "surefetch_pages.js", json.dumps(options)], base, listed).cpu,
    ]


def through_each_interface() -> None:
    for heading, sizes, count in SIZES:
        rows = []
        with real_site(real_pages(sizes)) as base:
            for name, feature in FEATURES.items():
                with scratch() as folder:
                    seconds = cpu_of_each(base, folder, count, feature)
                rows.append([name, *(f"{cpu / count * 1000:.2f} ms" for cpu in seconds)])
        table([heading, *INTERFACES], rows)
