"""The CPU that reading real pages takes beside the peers, and where our results differ from parsel's."""

import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

from parsel import Selector

from accuracy import labelled_pages, select
from cost import medians
from harness import RELEASE, ROOT, SUREFETCH, measure, scratch, table, write_lines

REPEATS = 5
CSS_FIELDS = ["title?=h1", "price?=.price", "links[]?=a@href"]
PEER = [sys.executable, ROOT / "bench/peers/read_pages.py"]


@contextmanager
def provider_of(files: list[Path]) -> Iterator[str]:
    """A ZenRows that answers `/N` with the Nth file. Each answer differs, so that the job shares no body."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            number = int(parse_qs(urlsplit(self.path).query)["url"][0].rsplit("/", 1)[1])
            body = files[number].read_bytes() + f"<!--{number}-->".encode()
            self.send_response(200)
            self.send_header("Content-Length", str(len(body)))
            self.send_header("X-Request-Credits", "1")
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_: object) -> None:
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/v1/"
        server.shutdown()


def compare_cpu(pages: list[tuple[str, Path]], selectors: list[str], peers: list[str]) -> None:
    """The peers' start-up is left out, and ours is not. The first peer is the yardstick."""
    pages = pages * REPEATS
    with scratch() as folder:
        listed = write_lines(folder / "pages.tsv", (f"{url}\t{path}" for url, path in pages))
        urls = write_lines(folder / "urls.txt", (f"https://shop.example/{n}" for n in range(len(pages))))
        with provider_of([path for _, path in pages]) as base:
            measure([SUREFETCH, "run", urls, "--job", folder / "job", "--no-page-check", "--concurrency", 2], base)
        flags = [part for selector in selectors for part in ("--select", selector)]
        commands: dict[str, list[object]] = {peer: [*PEER, peer] for peer in peers}
        start_up = {peer: min(measure(commands[peer]).cpu for _ in range(3)) for peer in peers}
        commands["Library"] = [RELEASE / "examples/select", *selectors]
        commands["`export`"] = [SUREFETCH, "export", folder / "job", "-o", "-", "--no-body", *flags]
        rounds = {name: partial(measure, command, stdin=listed) for name, command in commands.items()}
        used = medians(rounds, lambda usage: usage.cpu)
    cpu = {name: (usage.cpu - start_up.get(name, 0)) / len(pages) for name, usage in used.items()}
    rows = [[name, f"{seconds * 1000:.2f} ms", f"{seconds / cpu[peers[0]]:.2f}"] for name, seconds in cpu.items()]
    table(["Reader", "CPU a page", f"Ratio to {peers[0]}"], rows)


def selectors() -> None:
    compare_cpu(labelled_pages("products") + labelled_pages("articles"), CSS_FIELDS, ["selectolax", "parsel"])
    compare_cpu(labelled_pages("articles"), ["text?=article(text)"], ["trafilatura"])


def letters(values: list[str]) -> list[str]:
    """White space differs on purpose, and so does a list that has nothing but empty matches."""
    squeezed = ["".join(value.split()) for value in values]
    return squeezed if any(squeezed) else []


def agreement() -> None:
    pages = labelled_pages("products") + labelled_pages("articles")
    parsed = [Selector(body=path.read_bytes()) for _, path in pages]
    rows = []
    for selector in [
        "title::text",
        "h1",
        ".price",
        "a::attr(href)",
        "img::attr(src)",
        "meta[property]::attr(content)",
        "ul > li:first-child > a::attr(href)",
        "xpath(//h2//text())",
        "xpath(//th/following-sibling::td[1])",
        "xpath(//a[contains(@href, 'http')]/@href)",
    ]:
        differing = []
        for (_, path), page, ours in zip(pages, parsed, select(pages, f"all[]={selector}"), strict=True):
            matches = page.xpath(selector[6:-1]) if selector.startswith("xpath(") else page.css(selector)
            theirs = [
                match.root if isinstance(match.root, str) else match.xpath("string()").get("") for match in matches
            ]
            if "text" in selector:
                theirs = [text for text in theirs if text.strip()]
            if letters(ours["all"]) != letters(theirs):
                differing.append(path.stem[:8])
        rows.append([f"`{selector}`", len(pages) - len(differing), " ".join(differing)])
    table(["Selector", "Pages that agree", "The others"], rows)
