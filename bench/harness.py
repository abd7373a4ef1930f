"""What the benchmarks share: the sandbox, measured processes and tables."""

import json
import os
import re
import subprocess
import sys
import tempfile
import time
import urllib.request
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
RELEASE = ROOT / "target" / "release"
SUREFETCH = RELEASE / "surefetch"
KEY = "benchmark-key"
PEERS: dict[str, list[object]] = {
    "ZenRows Python": [sys.executable, ROOT / "bench/peers/zenrows_python.py"],
    "ZenRows Node": ["node", ROOT / "bench/peers/zenrows_node.js"],
    "Zyte Python": [sys.executable, ROOT / "bench/peers/zyte_python.py"],
}
# The same programs, with one import changed.
STAND_INS: dict[str, list[object]] = {
    "Surefetch Python": [*PEERS["ZenRows Python"], "--surefetch"],
    "Surefetch Node": [*PEERS["ZenRows Node"], "--surefetch"],
}


def environment(base: str) -> dict[str, str]:
    """Only our own key and address, so that nothing can reach a real provider."""
    kept = {name: value for name, value in os.environ.items() if name in ("PATH", "HOME") or name.startswith("PG")}
    return kept | {"ZENROWS_API_KEY": KEY, "SUREFETCH_ZENROWS_BASE_URL": base}


def start(command: Sequence[object], base: str = "", **options: Any) -> "subprocess.Popen[str]":
    env = environment(base) | options.pop("env", {})
    return subprocess.Popen([str(part) for part in command], env=env, text=True, **options)


@dataclass
class Server:
    origin: str
    pid: int

    @property
    def base(self) -> str:
        return f"{self.origin}/v1/"

    def get(self, path: str) -> str:
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(self.origin + path) as answer:
            return str(answer.read().decode())

    def bill(self) -> Any:
        return json.loads(self.get("/sandbox/bill"))


@contextmanager
def server(command: str, *flags: object, base: str = "") -> Iterator[Server]:
    process = start([SUREFETCH, command, "--listen", "127.0.0.1:0", *flags], base, stderr=subprocess.PIPE)
    try:
        assert process.stderr
        found = re.search(r"http://[\d.:]+", process.stderr.readline())
        assert found, f"{command} did not start"
        yield Server(found.group(), process.pid)
    finally:
        process.kill()
        process.wait()


@contextmanager
def scratch() -> Iterator[Path]:
    """A folder on the same disk as the checkout, since a sync is free on a RAM disk."""
    with tempfile.TemporaryDirectory(dir=ROOT / "target") as folder:
        yield Path(folder)


def urls(count: int, hosts: int = 5, by_host: bool = False) -> list[str]:
    return [f"https://shop{n * hosts // count if by_host else n % hosts}.example/p/{n}" for n in range(count)]


def write_lines(path: Path, lines: Iterable[str]) -> Path:
    with path.open("w", encoding="utf-8") as file:
        file.writelines(f"{line}\n" for line in lines)
    return path


@dataclass
class Usage:
    seconds: float
    cpu: float
    megabytes: float


def peak_megabytes(pid: int) -> float:
    found = re.search(r"VmHWM:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())
    return int(found.group(1)) * 1024 / 1e6 if found else 0.0


def measure(
    command: Sequence[object], base: str = "", stdin: Path | None = None, status: int = 0, **options: Any
) -> Usage:
    """Runs a command to its end. GNU time reports the memory, since a child of ours would inherit our own peak."""
    with open(stdin or os.devnull) as source, tempfile.NamedTemporaryFile("r") as report:
        timed = ["time", "-q", "-f", "%M", "-o", report.name, *command]
        began = time.perf_counter()
        process = start(timed, base, stdin=source, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, **options)
        assert process.stderr
        said = process.stderr.read()
        _, ended, used = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - began
        assert os.waitstatus_to_exitcode(ended) == status, f"{command} said: {said}"
        return Usage(seconds, used.ru_utime + used.ru_stime, int(report.read()) * 1024 / 1e6)


def table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    print()
    for row in (headings, ["---"] * len(headings), *rows):
        print("| " + " | ".join(map(str, row)) + " |", flush=True)
