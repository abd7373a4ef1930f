"""What each interface adds to a request, on usual pages and on pages ten times their size."""

import json
import re
import resource
import socket
import ssl
import subprocess
import threading
import time
from collections.abc import Callable
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from statistics import median
from typing import Any

from harness import (
    KEY,
    RELEASE,
    SUREFETCH,
    Server,
    measure,
    peak_megabytes,
    scratch,
    server,
    start,
    table,
    urls,
    write_lines,
)

CALLS = 300
WAITING_CALLERS = 5000


def median_ms(call: Callable[[str], object]) -> float:
    times = []
    for url in urls(CALLS):
        began = time.perf_counter()
        call(url)
        times.append(time.perf_counter() - began)
    return median(times) * 1000


def over_http(target: Server) -> float:
    connection = HTTPConnection(target.origin.removeprefix("http://"))

    def call(url: str) -> None:
        connection.request("GET", f"/v1/?apikey={KEY}&url={url}")
        answer = connection.getresponse()
        assert answer.status == 200 and answer.read()

    return median_ms(call)


def over_fetch(base: str, **env: str) -> float:
    def call(url: str) -> None:
        assert start([SUREFETCH, "fetch", url], base, env=env, stdout=subprocess.DEVNULL).wait() == 0

    return median_ms(call)


def mcp_caller(process: "subprocess.Popen[str]", **arguments: object) -> Callable[[str], object]:
    """Opens a session with this server, and gives the function that fetches a URL through it."""

    def ask(method: str, params: dict[str, Any]) -> Any:
        assert process.stdin and process.stdout
        print(
            json.dumps({"jsonrpc": "2.0", "id": 1, "method": method, "params": params}), file=process.stdin, flush=True
        )
        result = json.loads(process.stdout.readline())["result"]
        assert not result.get("isError"), result

    ask(
        "initialize",
        {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "bench", "version": "0"}},
    )
    return lambda url: ask("tools/call", {"name": "fetch", "arguments": {"url": url, **arguments}})


def over_mcp(base: str, **arguments: object) -> float:
    process = start([SUREFETCH, "mcp"], base, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    took = median_ms(mcp_caller(process, **arguments))
    process.communicate()
    return took


def one_request() -> None:
    columns: dict[str, list[str]] = {}
    for size in ("100kB", "1MB"):
        with (
            server("sandbox", "--latency", 0, "--page-size", size) as sandbox,
            server("serve", base=sandbox.base) as gateway,
            scratch() as folder,
        ):
            base, listed = sandbox.base, write_lines(folder / "urls.txt", urls(CALLS))
            state = {"SUREFETCH_STATE_DIR": str(folder)}
            batch: list[object] = [SUREFETCH, "zenrows", "batch"]
            submit = start(
                [*batch, "submit", listed, "--wait", "-q"],
                base,
                env=state,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
            )
            job = submit.communicate()[0].split()[0]
            each = 1000 / CALLS
            times = {
                "The request itself, from Python": over_http(sandbox),
                "The same through the gateway": over_http(gateway),
                "Library, 40 at once": measure([RELEASE / "examples/many_pages"], base, listed).seconds * each,
                "Blocking client": measure([RELEASE / "examples/blocking"], base, listed).seconds * each,
                "`fetch`, the whole process": over_fetch(base),
                "MCP `fetch`": over_mcp(base, format="html"),
                "MCP `fetch` with a selector": over_mcp(base, select=["price=.price"]),
                "`run`": measure([SUREFETCH, "run", listed], base).seconds * each,
                "`export` to JSON Lines": measure(
                    [SUREFETCH, "export", f"{listed}.surefetch", "-o", folder / "a.jsonl"]
                ).seconds
                * each,
                "`export` to a folder": measure(
                    [SUREFETCH, "export", f"{listed}.surefetch", "-o", f"{folder}/a/"]
                ).seconds
                * each,
                "Batch `download`": measure([*batch, "download", job, "-o", folder / "b.jsonl"], base).seconds * each,
            }
        for name, ms in times.items():
            columns.setdefault(name, []).append(f"{ms:.2f} ms")
    table(["For each page", "100 kB", "1 MB"], [[name, *cells] for name, cells in columns.items()])


class OnePage(BaseHTTPRequestHandler):
    disable_nagle_algorithm = True

    def do_GET(self) -> None:
        self.wfile.write(b"HTTP/1.1 200 OK\r\ncontent-length: 100000\r\n\r\n" + b"word " * 20_000)


def with_tls() -> None:
    """A whole `fetch`, which loads the system's roots and shakes hands once."""
    with scratch() as folder, ThreadingHTTPServer(("127.0.0.1", 0), OnePage) as secure:
        key, certificate, roots = folder / "key", folder / "certificate", folder / "roots"
        make = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=localhost -addext subjectAltName=DNS:localhost"
        extra = ["-addext", "basicConstraints=CA:FALSE", "-keyout", str(key), "-out", str(certificate)]
        subprocess.run([*make.split(), *extra], check=True, capture_output=True)
        roots.write_text(Path("/etc/ssl/certs/ca-certificates.crt").read_text() + certificate.read_text())
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(certificate, key)
        secure.socket = context.wrap_socket(secure.socket, server_side=True)
        threading.Thread(target=secure.serve_forever, daemon=True).start()
        origin = f"https://localhost:{secure.server_port}/"
        ours = over_fetch(origin, SSL_CERT_FILE=str(roots), SSL_CERT_DIR="/etc/ssl/certs")
        curl = median_ms(
            lambda _: subprocess.run(
                ["curl", "-sf", "--noproxy", "*", "--cacert", roots, "-o", "/dev/null", origin], check=True
            )
        )
        secure.shutdown()
    table(["`fetch` with TLS", "curl", "Ratio"], [[f"{ours:.1f} ms", f"{curl:.1f} ms", f"{ours / curl:.2f}"]])


def waiting_callers() -> None:
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    with server("sandbox", "--latency", "60s") as sandbox, server("serve", base=sandbox.base) as gateway:
        port = int(gateway.origin.rsplit(":", 1)[1])
        callers = [socket.create_connection(("127.0.0.1", port)) for _ in range(WAITING_CALLERS)]
        for caller, url in zip(callers, urls(WAITING_CALLERS), strict=True):
            caller.sendall(f"GET /v1/?apikey={KEY}&url={url} HTTP/1.1\r\nHost: gateway\r\n\r\n".encode())
        time.sleep(2)
        held = sum(map(int, re.findall(r"surefetch_(?:queued|in_flight)\{.*\} (\d+)", gateway.get("/metrics"))))
        table(["Callers held by the gateway", "Peak memory"], [[f"{held:,}", f"{peak_megabytes(gateway.pid):.0f} MB"]])
