"""Four workers on one PostgreSQL database, named by SUREFETCH_TEST_POSTGRES."""

import os
import subprocess
import time
import uuid

from harness import SUREFETCH, scratch, server, start, table, urls, write_lines

WORKERS = 4


def sql(statement: str) -> str:
    command = ["psql", os.environ["SUREFETCH_TEST_POSTGRES"], "-qAtc", statement]
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


def fleet() -> None:
    rows = []
    for count, cap, latency, size in [
        (1080, 40, 1, "0"),
        (10_800, 400, 1, "0"),
        (200_000, 400, 0, "0"),
        (20_000, 400, 0, "100kB"),
    ]:
        name = f"bench_{uuid.uuid4().hex}"
        with server("sandbox", "--cap", cap, "--latency", latency, "--page-size", size) as sandbox, scratch() as folder:
            job = f"{os.environ['SUREFETCH_TEST_POSTGRES']}#{name}"
            command = [SUREFETCH, "run", write_lines(folder / "urls.txt", urls(count)), "--job", job, "-q"]
            began = time.perf_counter()
            workers = [start(command, sandbox.base) for _ in range(WORKERS)]
            assert [worker.wait() for worker in workers] == [0] * WORKERS
            seconds, bill = time.perf_counter() - began, sandbox.bill()
        assert bill["credits"] == count, "every URL is bought once"
        stored = sql(
            f"SELECT sum(pg_total_relation_size(relid)) FROM pg_stat_user_tables WHERE schemaname = 'surefetch_{name}'"
        )
        sql(f"DROP SCHEMA surefetch_{name} CASCADE")
        early = sum(entry["delivered_ms"] <= 20_000 for entry in bill["urls"].values())
        pace = f"{early / (cap * 20):.1%} of the limit" if latency else f"{count / seconds:,.0f} pages a second"
        pages = f"{count:,} of {size if size != '0' else '0.5kB'}"
        rows.append([pages, cap, f"{latency} s", pace, bill["rejected"], f"{int(stored) / count / 1000:.1f} kB"])
    table(["Pages", "Cap", "Latency", "Four workers", "429s", "Database a URL"], rows)
