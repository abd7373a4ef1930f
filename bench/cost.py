"""CPU and memory for each page, and the speed of selectors, beside the peers."""

import sys
from collections.abc import Callable
from functools import partial

from harness import KEY, PEERS, RELEASE, ROOT, SUREFETCH, Usage, measure, scratch, server, table, urls, write_lines

PAGES = 10_000
ROUNDS = 3


def medians(contenders: dict[str, Callable[[], Usage]], by: Callable[[Usage], float]) -> dict[str, Usage]:
    """Each one's median round. The rounds alternate, so that a slow spell hits all of them."""
    rounds = [{name: run() for name, run in contenders.items()} for _ in range(ROUNDS)]
    return {name: sorted((one[name] for one in rounds), key=by)[ROUNDS // 2] for name in contenders}


def overhead() -> None:
    with server("sandbox", "--cap", 50, "--latency", "20ms", "--page-size", "100kB") as sandbox, scratch() as folder:
        listed = write_lines(folder / "urls.txt", urls(PAGES))

        def run(*flags: object) -> Usage:
            (folder / "urls.txt.surefetch").unlink(missing_ok=True)
            return measure([SUREFETCH, "run", listed, "--concurrency", 50, *flags], sandbox.base)

        used = medians(
            {
                "ZenRows Node": lambda: measure([*PEERS["ZenRows Node"], sandbox.base, KEY, 50], stdin=listed),
                "Library": lambda: measure([RELEASE / "examples/many_pages"], sandbox.base, stdin=listed),
                "`run`": run,
                "`run -o pages.jsonl`": lambda: run("-o", folder / "pages.jsonl"),
            },
            by=lambda usage: usage.cpu,
        )
    node = used["ZenRows Node"].cpu
    rows = [
        [name, f"{u.cpu / PAGES * 1e6:.0f} µs", f"{u.cpu / node:.2f}", f"{u.megabytes:.0f} MB"]
        for name, u in used.items()
    ]
    table(["Client", "CPU a page", "Ratio to Node", "Peak memory"], rows)


def selectors() -> None:
    rows = []
    for count, size in [(10_000, "10kB"), (2000, "100kB"), (200, "1MB")]:
        with server("sandbox", "--latency", 0, "--page-size", size) as sandbox, scratch() as folder:
            job, pages = folder / "job", folder / "pages"
            measure(
                [SUREFETCH, "run", write_lines(folder / "urls.txt", urls(count)), "--job", job, "-o", f"{pages}/"],
                sandbox.base,
            )
            ours = [
                SUREFETCH,
                "export",
                job,
                "-o",
                folder / "out.csv",
                "--select",
                "title=h1",
                "--select",
                "price=.price",
            ]
            parsel = [sys.executable, ROOT / "bench/peers/parsel_select.py", pages]
            used = medians(
                {name: partial(measure, command) for name, command in [("ours", ours), ("parsel", parsel)]},
                lambda u: u.seconds,
            )
        mine, theirs = used["ours"].seconds, used["parsel"].seconds
        rows.append([f"{count:,} of {size}", f"{mine:.2f} s", f"{theirs:.2f} s", f"{theirs / mine:.1f}"])
    table(["Pages", "`export --select`", "parsel", "Times as fast"], rows)
