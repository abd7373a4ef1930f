"""The money that each failure loses, and the memory that each hostile case takes."""

import json
import resource
import socket
import threading
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from harness import KEY, SUREFETCH, Server, measure, peak_megabytes, scratch, server, table, urls, write_lines

HOSTILE_PAGES = {
    "4,000 unclosed `<font>`s": ("".join(f'<p><font color="#{n:06x}">line' for n in range(4000)), "p"),
    "3,000 unclosed `<b>`s, 20,000 `<p>`s": ("<p>" + "".join(f"<b a={n}>" for n in range(3000)) + "<p>x" * 20_000, "p"),
    "A tag with 200,000 attributes": ("<p " + " ".join(f"a{n}" for n in range(200_000)) + ">x", "p"),
    "`b ~ li` on a 1 MB list": ("<li>item</li>" * 80_000, "b ~ li"),
}


def money() -> None:
    rows = []
    for name, faults, flags, status in [
        ("Every answer is reset", ["--breakdown", "500,reset"], [], 3),
        ("Every answer is cut", ["--breakdown", "500,drop"], [], 3),
        ("Every answer hangs", ["--breakdown", "500,hang"], ["--timeout", "2s"], 3),
        ("One host of five answers 404", ["--gone-host", "shop0.example"], [], 4),
        ("503 for 20 s", ["--breakdown", "500,503,20s"], [], 0),
        ("A proxy's 403 for 20 s", ["--breakdown", "500,firewall,20s"], [], 0),
        ("The price jumps to 25, under a cap of 1,000", ["--surge-from", "500"], ["--max-spend", "1000credits"], 4),
    ]:
        with server("sandbox", "--latency", "20ms", *faults) as sandbox, scratch() as folder:
            listed, out = write_lines(folder / "urls.txt", urls(5000)), folder / "out.jsonl"
            measure([SUREFETCH, "run", listed, "-o", out, *flags], sandbox.base, status=status)
            outcomes = Counter(json.loads(line)["outcome"] for line in out.read_text().splitlines())
            bill = sandbox.bill()
        lost = sum(url["purchases"] for url in bill["urls"].values()) - outcomes["ok"]
        rows.append([name, status, bill["requests"], bill["credits"], lost, outcomes["pending"]])
    table(["From request 500 on", "Exit", "Requests", "Credits", "Paid for in vain", "Pending"], rows)


def memory() -> None:
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    table(["Case", "Peak memory", "Result"], [*large_pages(), *hostile_pages(), *hostile_callers()])


def large_pages() -> Iterator[list[str]]:
    for name, faults, listed, flags in [
        ("5 MB pages at a cap of 400", ["--page-size", "5MB"], urls(1200), []),
        ("60 kB of gzip that opens to 60 MB", ["--breakdown", "0,bomb"], urls(400), []),
        ("`--select` on 2 MB pages of 600 hosts", ["--page-size", "2MB"], urls(600, 600), ["--select", "p=.price"]),
    ]:
        with server("sandbox", "--cap", 400, "--latency", "1s", *faults) as sandbox, scratch() as folder:
            used = measure([SUREFETCH, "run", write_lines(folder / "urls.txt", listed), *flags], sandbox.base)
            bill = sandbox.bill()
        result = f"{len(listed):,} stored of {bill['credits']:,} billed, up to {bill['peak_in_flight']} in flight"
        yield [name, f"{used.megabytes:.0f} MB", result]


@contextmanager
def site(html: str) -> Iterator[str]:
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            self.wfile.write(f"HTTP/1.0 200 OK\r\nContent-Type: text/html\r\n\r\n{html}".encode())

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as listener:
        threading.Thread(target=listener.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{listener.server_port}/"
        listener.shutdown()


def hostile_pages() -> Iterator[list[str]]:
    for name, (html, selector) in HOSTILE_PAGES.items():
        with site(html) as url:
            used = measure([SUREFETCH, "fetch", url, "--provider", "direct", "--select", f"x={selector}"], status=1)
        yield [name, f"{used.megabytes:.0f} MB", f"Refused in {used.seconds:.2f} s"]


def call(gateway: Server, method: str, url: str, body: bytes = b"") -> socket.socket:
    caller = socket.create_connection(("127.0.0.1", int(gateway.origin.rsplit(":", 1)[1])))
    head = f"{method} /v1/?apikey={KEY}&url={url} HTTP/1.1\r\nHost: gateway\r\nContent-Length: {len(body)}\r\n\r\n"

    def send() -> None:
        with suppress(OSError):
            caller.sendall(head.encode())
            caller.sendall(body)

    threading.Thread(target=send, daemon=True).start()
    return caller


def hostile_callers() -> Iterator[list[str]]:
    for name, count, method, body, cap, leaves in [
        ("Gateway: 1,100 callers leave before their 2 MB page", 1100, "GET", b"", 1100, True),
        ("Gateway: 400 callers never read theirs", 400, "GET", b"", 400, False),
        ("Gateway: 150 POSTs of 10 MiB", 150, "POST", bytes(10 << 20), 5, False),
    ]:
        flags = ["--cap", cap, "--latency", "8s" if leaves else "300ms", "--page-size", "2MB"]
        with server("sandbox", *flags) as sandbox, server("serve", base=sandbox.base) as gateway:
            callers = [call(gateway, method, url, body) for url in urls(count)]
            give_up = time.monotonic() + 60
            while sandbox.bill()["credits"] < count and time.monotonic() < give_up:
                time.sleep(0.1)
            if leaves:
                for caller in callers:
                    caller.close()
            while sandbox.bill()["in_flight"]:
                time.sleep(0.1)
            time.sleep(3)
            yield [name, f"{peak_megabytes(gateway.pid):.0f} MB", f"{sandbox.bill()['credits']:,} bought"]
