"""Fetches one page through the Python package, and prints its outcome and its bytes. Arguments: a way, and the URL."""

import asyncio
import base64
import json
import os
import sys

import surefetch

way, url = sys.argv[1:]


def with_the_drop_in():
    answer = surefetch.zenrows.ZenRowsClient(os.environ["ZENROWS_API_KEY"]).get(url)
    return ("ok", answer.content) if answer.ok else ("unconfirmed" if '"unconfirmed"' in answer.text else "failed", b"")


def with_scrapy():
    import scrapy
    from scrapy.crawler import CrawlerProcess

    results = []

    class One(scrapy.Spider):
        name = "one"

        async def start(self):
            yield scrapy.Request(url, errback=lambda failure: results.append(of_error(failure.value)))

        def parse(self, response):
            results.append(("ok", response.body))

    process = CrawlerProcess({"ADDONS": {"surefetch.scrapy.Addon": 500}, "TELNETCONSOLE_ENABLED": False})
    process.crawl(One)
    process.start()
    return results[0]


def of_error(error):
    return "unconfirmed" if isinstance(error, surefetch.UnconfirmedError) else "failed", b""


WAYS = {
    "client": lambda: ("ok", surefetch.Client().fetch(url).content),
    "async": lambda: ("ok", asyncio.run(surefetch.AsyncClient().fetch(url)).content),
    "zenrows": with_the_drop_in,
    "scrapy": with_scrapy,
}
try:
    outcome, body = WAYS[way]()
except surefetch.Error as error:
    outcome, body = of_error(error)
print(json.dumps([outcome, base64.b64encode(body).decode()]))
