"""Crawls a sandbox mall with Scrapy, and writes each product's price. Arguments: base URL, key, home page, output."""

import sys
from collections.abc import Iterator
from typing import Any
from urllib.parse import urlencode

from scrapy import Request, Spider
from scrapy.crawler import CrawlerProcess
from scrapy.http import Response, TextResponse
from scrapy.linkextractors import LinkExtractor
from w3lib.url import url_query_cleaner

base, key, home, output = sys.argv[1:]


class Mall(Spider):
    name = "mall"
    # By hand, what Surefetch finds out by itself: the trackers, the calendar and what robots.txt disallows.
    links = LinkExtractor(allow_domains=home.split("//")[1], deny=["/calendar", "/cart", "sort="])

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self.start_urls = [self.through_the_api(home)]

    @staticmethod
    def through_the_api(url: str) -> str:
        return f"{base}?{urlencode({'apikey': key, 'url': url})}"

    def parse(self, response: Response, **_: Any) -> Iterator[Any]:
        url = (response.headers["zr-final-url"] or b"").decode()
        page = TextResponse(url, body=response.body, encoding="utf-8")
        if "/p/" in url:
            yield {"url": url, "price": page.css(".price::text").get()}
        for link in self.links.extract_links(page):
            yield Request(self.through_the_api(url_query_cleaner(link.url, ["page"])))


process = CrawlerProcess(
    {
        "CONCURRENT_REQUESTS": 50,
        "CONCURRENT_REQUESTS_PER_DOMAIN": 50,
        "LOG_LEVEL": "ERROR",
        "TELNETCONSOLE_ENABLED": False,
        "COOKIES_ENABLED": False,
        "FEEDS": {output: {"format": "jsonlines"}},
    }
)
process.crawl(Mall)
process.start()
