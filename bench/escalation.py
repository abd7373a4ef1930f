"""What `--escalate` pays, beside each fixed tier and the least that someone who knew every page's tier would pay."""

import json
import random
import subprocess
from dataclasses import dataclass
from pathlib import Path

import chart
from harness import ROOT, SUREFETCH, Server, scratch, server, start, table, write_lines

CAP = 40
PAGES = 100
# What each of the sandbox's shops costs at the least, as a mean over its pages.
LEAST = {"plain": 1, "render": 5, "lazy": 5, "puzzle": 5, "premium": 10, "guarded": 10, "stealthy": 10, "both": 25}
LEAST |= {"bypath": 3, "changing": 3, "easing": 3}
# After its change, a shop stays as it is.
LEAST_LATER = LEAST | {"changing": 5, "easing": 1}
TWELVE_SHOPS = ["plain"] * 4 + ["render", "render", "lazy", "premium", "guarded", "both", "bypath", "changing"]


@dataclass
class Result:
    filled: int
    credits: int
    busy: float


def urls_of(shops: list[str], pages: int = PAGES) -> list[str]:
    def path(shop: str, number: int) -> str:
        return "blog" if shop == "bypath" and number % 2 else "p"

    return [f"https://{shop}{at}.example/{path(shop, n)}/{n}" for at, shop in enumerate(shops) for n in range(pages)]


def run(sandbox: Server, listed: Path, *flags: object, selector: str = "price=.price") -> Result:
    before, out = sandbox.bill(), listed.with_suffix(".jsonl")
    command = [SUREFETCH, "run", listed, "-o", out, "--select", selector, *flags]
    start(command, sandbox.base, stderr=subprocess.DEVNULL).wait()
    bill = sandbox.bill()
    filled = sum(json.loads(line)["outcome"] == "ok" for line in out.read_text().splitlines())
    last_ms = max(url["delivered_ms"] or 1 for url in bill["urls"].values())
    return Result(filled, bill["credits"] - before["credits"], bill["busy_ms"] / (CAP * last_ms))


def beside_fixed_tiers() -> None:
    least = PAGES * sum(LEAST[shop] for shop in TWELVE_SHOPS)
    results = {}
    for flags in ["--escalate", "", "--auto", "--render", "--premium", "--render --premium"]:
        with server("sandbox", "--cap", CAP, "--latency", "100ms") as sandbox, scratch() as folder:
            listed = write_lines(folder / "urls.txt", urls_of(TWELVE_SHOPS))
            patience = [] if flags == "--escalate" else ["--keep-going"]
            results[flags or "plain"] = run(sandbox, listed, *flags.split(), *patience)
    rows = [[f"`{name}`", f"{r.filled:,}", f"{r.credits:,}", f"{r.credits / least:.2f}"] for name, r in results.items()]
    table(["Setting", "Rows filled", "Credits", f"Times the least ({least:,})"], rows)
    bars = [(name, float(r.credits), f"{r.credits:,} credits, {r.filled:,} rows filled") for name, r in results.items()]
    title = (
        f"The bill for {PAGES * len(TWELVE_SHOPS):,} pages of twelve simulated shops; the least possible is {least:,}"
    )
    (ROOT / "docs/cost.svg").write_text(chart.draw_costs(title, bars))


def other_mixes() -> None:
    mixes = {"The twelve shops": TWELVE_SHOPS}
    mixes |= {f"Random mix {seed}": random.Random(seed).choices(list(LEAST), k=12) for seed in (1, 2, 3)}
    mixes |= {"Twelve that need a browser": ["render"] * 12, "One of each kind": list(LEAST)}
    mixes |= {"Three shops": ["plain", "render", "both"], "One that changes": ["changing"]}
    rows = []
    for name, shops in mixes.items():
        with server("sandbox", "--cap", CAP, "--latency", "500ms") as sandbox, scratch() as folder:
            listed = write_lines(folder / "urls.txt", urls_of(shops))
            first = run(sandbox, listed, "--escalate")
            second = run(sandbox, listed, "--escalate", "--refresh-older-than", 0)
        ratios = [
            f"{result.credits / (PAGES * sum(least[shop] for shop in shops)):.3f}"
            for result, least in [(first, LEAST), (second, LEAST_LATER)]
        ]
        rows.append(
            [name, f"{first.filled + second.filled:,} of {2 * PAGES * len(shops):,}", *ratios, f"{first.busy:.0%}"]
        )
    table(["Mix", "Rows filled in two runs", "First run", "Second run", "Slots busy in the first"], rows)


def futile_climbs() -> None:
    rows = []
    for name, listed, selector in [
        ("A hopeless site of 500 pages", urls_of(["hopeless"], 500), "price=.price"),
        ("A wrong selector on 500 pages of one site", urls_of(["plain"], 500), "price=.cost"),
        ("A wrong selector on 100 pages of each of twelve", urls_of(["plain"] * 12), "price=.cost"),
    ]:
        with server("sandbox", "--cap", CAP, "--latency", "50ms") as sandbox, scratch() as folder:
            result = run(sandbox, write_lines(folder / "urls.txt", listed), "--escalate", selector=selector)
            reached = len(sandbox.bill()["urls"])
        rows.append([name, f"{reached:,}", f"{result.credits:,}", result.credits - reached])
    table(["Case", "Pages tried", "Credits", "Of those, on climbing"], rows)
