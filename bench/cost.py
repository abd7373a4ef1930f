"""CPU and memory for each page, beside the peers."""

import os
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from harness import KEY, PEERS, RELEASE, STAND_INS, SUREFETCH, Usage, measure, scratch, server, table, urls, write_lines
from real_site import real_pages, real_site

SANDBOX_PAGES = 10_000
REAL_PAGES = 3_000
CONCURRENCY = 50
LATENCY = 0.02
ROUNDS = 5


@dataclass
class Workload:
    name: str
    base: str
    listed: Path
    count: int

    def run_program(self, program: list[object]) -> Usage:
        return measure([*program, self.base, KEY, CONCURRENCY], self.base, stdin=self.listed)

    def run_job(self, *flags: object) -> Usage:
        Path(f"{self.listed}.surefetch").unlink(missing_ok=True)
        return measure([SUREFETCH, "run", self.listed, "--concurrency", CONCURRENCY, *flags], self.base)

    def cpu(self, usage: Usage) -> str:
        return f"{usage.cpu / self.count * 1e6:.0f} µs"


def workloads() -> Iterator[Workload]:
    """The sandbox's pages, and then real ones if there are any."""
    with scratch() as folder:
        with server("sandbox", "--cap", CONCURRENCY, "--latency", LATENCY, "--page-size", "100kB") as sandbox:
            listed = write_lines(folder / "urls.txt", urls(SANDBOX_PAGES))
            yield Workload("The sandbox's pages", sandbox.base, listed, SANDBOX_PAGES)
        if "SUREFETCH_PAGES" in os.environ:
            with real_site(real_pages(), LATENCY) as base:
                yield Workload("Real pages", base, write_lines(folder / "urls.txt", urls(REAL_PAGES)), REAL_PAGES)


def medians(contenders: Mapping[str, Callable[[], Usage]], by: Callable[[Usage], float]) -> dict[str, Usage]:
    """Each one's median round. The rounds alternate, so that a slow spell hits all of them."""
    rounds = [{name: run() for name, run in contenders.items()} for _ in range(ROUNDS)]
    return {name: sorted((one[name] for one in rounds), key=by)[ROUNDS // 2] for name in contenders}


def overhead() -> None:
    for work in workloads():
        contenders: dict[str, Callable[[], Usage]] = {
            "ZenRows Node": partial(work.run_program, PEERS["ZenRows Node"]),
            "Library": partial(measure, [RELEASE / "examples/many_pages"], work.base, stdin=work.listed),
            "`run`": work.run_job,
            "`run -o pages.jsonl`": partial(work.run_job, "-o", work.listed.with_name("pages.jsonl")),
        }
        used = medians(contenders, by=lambda usage: usage.cpu)
        node = used["ZenRows Node"].cpu
        rows = [[name, work.cpu(u), f"{u.cpu / node:.2f}", f"{u.megabytes:.0f} MB"] for name, u in used.items()]
        table([work.name, "CPU a page", "Ratio to Node", "Peak memory"], rows)


def packages() -> None:
    """The same program with the vendor's SDK and with our stand-in."""
    for work in workloads():
        rows = []
        for language in "Python", "Node":
            programs = {"theirs": PEERS[f"ZenRows {language}"], "ours": STAND_INS[f"Surefetch {language}"]}
            runs = {name: partial(work.run_program, program) for name, program in programs.items()}
            used = medians(runs, by=lambda usage: usage.cpu)
            cells = [f"{work.cpu(u)}, {u.megabytes:.0f} MB" for u in used.values()]
            rows.append([language, *cells, f"{used['ours'].cpu / used['theirs'].cpu:.2f}"])
        table([work.name, "ZenRows' SDK", "Our stand-in", "Ratio of CPU"], rows)
