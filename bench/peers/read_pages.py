"""What a peer takes from saved pages. Like the `select` example, it reads lines of a URL, a tab and a file."""

import json
import sys
from collections.abc import Callable
from pathlib import Path


def with_parsel() -> Callable[[bytes], object]:
    from parsel import Selector

    def read(html: bytes) -> object:
        page = Selector(body=html)
        title, price = page.css("h1").xpath("string()").get(), page.css(".price").xpath("string()").get()
        return [title, price, page.css("a::attr(href)").getall()]

    return read


def with_selectolax() -> Callable[[bytes], object]:
    from selectolax.lexbor import LexborHTMLParser

    def read(html: bytes) -> object:
        page = LexborHTMLParser(html)
        title, price = page.css_first("h1"), page.css_first(".price")
        return [title and title.text(), price and price.text(), [link.attrs.get("href") for link in page.css("a")]]

    return read


def with_trafilatura() -> Callable[[bytes], object]:
    from trafilatura import extract

    return lambda html: extract(html, include_comments=False)


read = {"parsel": with_parsel, "selectolax": with_selectolax, "trafilatura": with_trafilatura}[sys.argv[1]]()
for line in sys.stdin:
    print(json.dumps(read(Path(line.rstrip("\n").split("\t")[1]).read_bytes())))
