"""Pages delivered as a share of what the account's slots allow, for us and the vendors' SDKs, in one run."""

import json
import subprocess
import time
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, replace
from statistics import mean

from chart import draw
from harness import KEY, PEERS, ROOT, STAND_INS, SUREFETCH, scratch, server, start, table, urls, write_lines

US = "Surefetch"
DEAD_HOST = "shop2.example"
SEEDS = (11, 12, 13)
# On a small account one page is most of a percent, so three seeds say little.
SMALL_ACCOUNT = 12
SEEDS_OF_A_SMALL_ACCOUNT = range(11, 23)
TRIES = 3
SECONDS_TO_LOAD = 3


@dataclass(frozen=True)
class Scenario:
    name: str
    cap: int = 40
    latency: float = 1.0
    hosts: int = 5
    by_host: bool = False
    told: bool = True
    processes: int = 1
    seconds_apart: float = 0.0
    flaky: float = 0.0
    busy: float = 0.0
    squeezed: bool = False
    dead: bool = False
    headers: bool = True
    count: int = 0

    @property
    def window(self) -> float:
        return 20 * self.latency

    @property
    def taken(self) -> int:
        return round(self.cap * 0.7) if self.squeezed else 0

    @property
    def limit(self) -> float:
        """Slot time in the window, over the slot time that one page takes."""
        slot_time = self.cap * self.window - self.taken * 8 * self.latency
        return slot_time * (1 - self.flaky) / self.latency

    def flags(self, seed: int) -> list[object]:
        flags: list[object] = ["--cap", self.cap, "--latency", self.latency, "--seed", seed]
        flags += ["--flaky", self.flaky, "--busy", self.busy] + ["--dead-host", DEAD_HOST] * self.dead
        flags += ["--squeeze", f"{self.taken},{4 * self.latency},{8 * self.latency}"] * self.squeezed
        return flags + ["--no-limit-headers"] * (not self.headers)


SCENARIOS = [
    Scenario("defaults", told=False),
    Scenario("calm"),
    Scenario("flaky", flaky=0.25),
    Scenario("busy", busy=0.15),
    Scenario("shared", processes=3),
    Scenario("latecomers", processes=3, seconds_apart=0.3),
    Scenario("squeezed", squeezed=True, headers=False),
    Scenario("dead host", dead=True),
]


@dataclass
class Result:
    share: float
    lost: int
    paid_twice: int
    rejections_per_page: float


def play(scenario: Scenario, client: str, seed: int) -> Result:
    listed = urls(scenario.count or scenario.cap * 27, scenario.hosts, scenario.by_host)
    concurrency = scenario.cap if scenario.told else 0
    with server("sandbox", *scenario.flags(seed)) as sandbox, scratch() as folder:
        running = []
        for part in range(scenario.processes):
            ours: list[object] = [SUREFETCH, "run", "-", "--job", folder / f"{part}.job", "-o", "-"]
            ours += ["--concurrency", concurrency] * scenario.told
            command = ours if client == US else [*(PEERS | STAND_INS)[client], sandbox.base, KEY, concurrency]
            with (folder / f"{part}.out").open("w") as out:
                streams = {"stdin": subprocess.PIPE, "stdout": out, "stderr": subprocess.DEVNULL}
                running.append(start(command, sandbox.base, **streams))
        # The lists come once every program has loaded, so the scenario alone decides how far apart they start.
        time.sleep(SECONDS_TO_LOAD)
        for part, process in enumerate(running):
            assert process.stdin
            with process.stdin as source:
                source.writelines(f"{url}\n" for url in listed[part :: scenario.processes])
            time.sleep(scenario.seconds_apart * scenario.latency)
        # Losses are counted for twice as long as deliveries.
        ends = time.monotonic() + 2 * scenario.window
        for process in running:
            with suppress(subprocess.TimeoutExpired):
                process.wait(max(0, ends - time.monotonic()))
            process.terminate()
        for process in running:
            process.wait()
        said = [line for path in folder.glob("*.out") for line in path.read_text().splitlines()]
        bill = sandbox.bill()

    if client == US:
        said = [record["url"] for record in map(json.loads, said) if record["outcome"] not in ("ok", "pending")]
    delivered = [entry["delivered_ms"] for entry in bill["urls"].values() if entry["delivered_ms"] is not None]
    # A page is lost if the client gave up on it before the site itself had failed every try.
    lost = [url for url in said if DEAD_HOST not in url or not scenario.dead]
    return Result(
        share=sum(ms <= scenario.window * 1000 for ms in delivered) / scenario.limit,
        lost=sum(bill["urls"].get(url, {"tries": 0})["tries"] < TRIES for url in lost),
        paid_twice=sum(entry["purchases"] > 1 for entry in bill["urls"].values()),
        rejections_per_page=bill["rejected"] / max(1, len(delivered)),
    )


def play_all(scenarios: list[Scenario], clients: list[str], at_once: int) -> dict[tuple[str, str], Result]:
    """The mean share over the seeds, and the worst of everything else."""
    with ThreadPoolExecutor(at_once) as pool:
        started: dict[tuple[str, str], list[Future[Result]]] = {}
        for scenario in scenarios:
            for client in clients:
                started[scenario.name, client] = []
                for seed in SEEDS_OF_A_SMALL_ACCOUNT if scenario.cap <= SMALL_ACCOUNT else SEEDS:
                    started[scenario.name, client].append(pool.submit(play, scenario, client, seed))
                    # Programs that start together would slow each other's first second.
                    time.sleep(1)
    results = {}
    for name, futures in started.items():
        runs = [future.result() for future in futures]
        lost, twice = max(run.lost for run in runs), max(run.paid_twice for run in runs)
        results[name] = Result(
            mean(run.share for run in runs), lost, twice, max(run.rejections_per_page for run in runs)
        )
    return results


def cell(result: Result) -> str:
    lost = f", {result.lost} lost" * bool(result.lost) + f", {result.paid_twice} paid twice" * bool(result.paid_twice)
    return f"{result.share:.1%}{lost}"


def beside_peers() -> None:
    clients = [US, *PEERS]
    results = play_all(SCENARIOS, clients, at_once=12)
    rows = [
        [s.name, *(cell(results[s.name, c]) for c in clients), f"{results[s.name, US].rejections_per_page:.3f}"]
        for s in SCENARIOS
    ]
    table(["Scenario", *clients, "Our 429s a page"], rows)
    shares = {s.name: {client: results[s.name, client].share for client in clients} for s in SCENARIOS}
    (ROOT / "docs/scheduling.svg").write_text(draw(shares))


def packages() -> None:
    results = play_all(SCENARIOS, list(STAND_INS), at_once=9)
    table(["Scenario", *STAND_INS], [[s.name, *(cell(results[s.name, c]) for c in STAND_INS)] for s in SCENARIOS])


def other_accounts() -> None:
    rows = []
    for cap, latency, at_once in [(5, 1.0, 32), (10, 1.0, 32), (400, 1.0, 4), (12, 2.5, 64), (100, 0.4, 4)]:
        scenarios = [replace(scenario, cap=cap, latency=latency) for scenario in SCENARIOS]
        results = play_all(scenarios, [US], at_once).values()
        worst = max(result.rejections_per_page for result in results)
        rows.append([f"cap {cap}, {latency} s", *map(cell, results), f"{worst:.3f}"])
    table(["Account", *(scenario.name for scenario in SCENARIOS), "Most 429s a page"], rows)


def other_lists() -> None:
    scenarios = [
        Scenario("one host", hosts=1),
        Scenario("100,000 hosts", hosts=100_000, count=100_000),
        Scenario("dead host, 100,000 URLs sorted by host", dead=True, by_host=True, count=100_000),
        Scenario("defaults, no limit headers", told=False, headers=False),
    ]
    results = play_all(scenarios, [US], at_once=12)
    table(
        ["List", "Share", "429s a page"],
        [[name, cell(r), f"{r.rejections_per_page:.3f}"] for (name, _), r in results.items()],
    )


def rates() -> None:
    """Oxylabs' limit of 50 jobs a second, and 13 rendered ones, with answers that take two seconds."""

    def play_rate(name: str, flags: list[object], limit: int, processes: int) -> list[str]:
        with server("sandbox", "--rate", 50, "--cap", 9999, "--latency", "2s") as sandbox, scratch() as folder:
            env = {"OXYLABS_USERNAME": "me", "OXYLABS_PASSWORD": KEY, "SUREFETCH_OXYLABS_BASE_URL": sandbox.origin}
            running = []
            for part in range(processes):
                path = write_lines(folder / f"{part}.txt", urls(limit * 40)[part::processes])
                command = [SUREFETCH, "run", path, "--provider", "oxylabs", *flags]
                running.append(start(command, env=env, stderr=subprocess.DEVNULL))
            assert all(process.wait() == 0 for process in running)
            bill = sandbox.bill()
        steady = sum(8_000 <= entry["delivered_ms"] < 38_000 for entry in bill["urls"].values())
        return [name, f"{steady / (30 * limit):.1%}", f"{bill['rejected'] / len(bill['urls']):.3f}"]

    cases: list[tuple[str, list[object], int, int]] = [
        ("Plain", [], 50, 1),
        ("Rendered", ["--render"], 13, 1),
        ("Three processes", [], 50, 3),
    ]
    with ThreadPoolExecutor() as pool:
        table(["Jobs", "Share of the rate", "429s a page"], list(pool.map(lambda case: play_rate(*case), cases)))
