"""Whole shops from their home pages: the bill, the slots, memory, time, and CPU beside Scrapy's."""

import sys
from pathlib import Path

from harness import KEY, ROOT, SUREFETCH, Server, Usage, measure, scratch, server, table

# The home page, "about", the calendar and robots.txt, besides five pages of links for each 100 products.
OTHER_PAGES = 4


def home_of(products: int) -> str:
    return f"https://mall{products}.example"


def count_lines(path: Path) -> int:
    with path.open() as lines:
        return sum(1 for _ in lines)


def crawl(sandbox: Server, products: int) -> Usage:
    with scratch() as folder:
        rules: list[object] = ["--follow", "a", "--match", "/p/", "--max-pages", 2 * products]
        results: list[object] = ["--select", "price=.price", "-o", folder / "out.jsonl", "--no-body"]
        used = measure([SUREFETCH, "run", home_of(products), *rules, *results, "--job", folder / "job"], sandbox.base)
        assert count_lines(folder / "out.jsonl") == products
    return used


def large_shops() -> None:
    rows = []
    for products in (47_600, 476_000):
        with server("sandbox", "--cap", 400, "--latency", 0) as sandbox:
            used = crawl(sandbox, products)
            credits = sandbox.bill()["credits"]
        distinct = products + products // 20 + OTHER_PAGES
        rows.append([f"{distinct:,}", f"{credits / distinct:.3f}", f"{used.seconds:.1f} s", f"{used.megabytes:.0f} MB"])
    table(["Distinct pages", "Bill, times those", "Time", "Peak memory"], rows)

    cap, latency, ramp_seconds, window_seconds = 40, 0.5, 3, 20
    with server("sandbox", "--cap", cap, "--latency", latency) as sandbox:
        crawl(sandbox, 2000)
        delivered = [entry["delivered_ms"] / 1000 for entry in sandbox.bill()["urls"].values()]
    in_window = sum(ramp_seconds < at <= ramp_seconds + window_seconds for at in delivered)
    table(["Cap", "Slots busy after 3 s"], [[cap, f"{in_window * latency / (cap * window_seconds):.1%}"]])


def beside_scrapy() -> None:
    rows = []
    for products, size in [(10_000, "0"), (2000, "100kB")]:
        with server("sandbox", "--cap", 50, "--latency", "20ms", "--page-size", size) as sandbox, scratch() as folder:
            ours = crawl(sandbox, products)
            output = folder / "out.jsonl"
            spider = ROOT / "bench/peers/scrapy_crawl.py"
            theirs = measure([sys.executable, spider, sandbox.base, KEY, home_of(products), output])
            assert count_lines(output) >= products
        each = [f"{used.cpu / products * 1e3:.2f} ms, {used.megabytes:.0f} MB" for used in (ours, theirs)]
        rows.append([f"{products:,} of {'1kB' if size == '0' else size}", *each, f"{ours.cpu / theirs.cpu:.2f}"])
    table(["Products", "Surefetch, CPU a product", "Scrapy", "Ratio"], rows)
