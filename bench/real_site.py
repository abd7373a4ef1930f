"""A provider that serves the saved product pages and articles in `SUREFETCH_PAGES`."""

import itertools
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from accuracy import labelled_pages

CAP = 50
ANY_SIZE = range(10**9)


def real_pages(sizes: range = ANY_SIZE) -> list[bytes]:
    pages = [path.read_bytes() for part in ("products", "articles") for _, path in labelled_pages(part)]
    return [page for page in pages if len(page) in sizes]


class Listener(ThreadingHTTPServer):
    request_queue_size = 128


@contextmanager
def real_site(pages: list[bytes], latency: float = 0.0) -> Iterator[str]:
    """Gives the base URL. The pages come in turn, each with a number at its end, so that all answers differ."""
    numbers = itertools.count()

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        disable_nagle_algorithm = True

        def do_GET(self) -> None:
            time.sleep(latency)
            number = next(numbers)
            page = pages[number % len(pages)] + f"<!-- {number} -->".encode()
            self.send_response_only(200)
            self.send_header("content-type", "text/html; charset=utf-8")
            self.send_header("content-length", str(len(page)))
            self.send_header("concurrency-limit", str(CAP))
            self.send_header("x-request-credits", "1")
            self.send_header("x-request-cost", "0.001")
            self.end_headers()
            self.wfile.write(page)

    with Listener(("127.0.0.1", 0), Handler) as listener:
        threading.Thread(target=listener.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{listener.server_port}/v1/"
        finally:
            listener.shutdown()
