"""CPU and memory for each page, beside the peers."""

from collections.abc import Callable, Mapping
from functools import partial

from harness import KEY, PEERS, RELEASE, STAND_INS, SUREFETCH, Usage, measure, scratch, server, table, urls, write_lines

PAGES = 10_000
ROUNDS = 3


def medians(contenders: Mapping[str, Callable[[], Usage]], by: Callable[[Usage], float]) -> dict[str, Usage]:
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


def packages() -> None:
    """The same program with the vendor's SDK and with our stand-in."""
    with server("sandbox", "--cap", 50, "--latency", "20ms", "--page-size", "100kB") as sandbox, scratch() as folder:
        listed = write_lines(folder / "urls.txt", urls(PAGES))
        rows = []
        for language in "Python", "Node":
            programs = {"theirs": PEERS[f"ZenRows {language}"], "ours": STAND_INS[f"Surefetch {language}"]}
            runs = {
                name: partial(measure, [*program, sandbox.base, KEY, 50], sandbox.base, stdin=listed)
                for name, program in programs.items()
            }
            used = medians(runs, by=lambda usage: usage.cpu)
            cells = [f"{u.cpu / PAGES * 1e6:.0f} µs, {u.megabytes:.0f} MB" for u in used.values()]
            rows.append([language, *cells, f"{used['ours'].cpu / used['theirs'].cpu:.2f}"])
    table(["Language", "ZenRows' SDK", "Our stand-in", "Ratio of CPU"], rows)
