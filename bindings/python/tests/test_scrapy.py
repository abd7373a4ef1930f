"""A spider with the settings of a new project, and nothing of ours but the add-on."""

import json

from conftest import URL, finish, start_python

SPIDER = """
import json, scrapy
from scrapy.crawler import CrawlerProcess

class Shop(scrapy.Spider):
    name = "shop"
    allowed_domains = ["example", "127.0.0.1"]
    items = []

    async def start(self):
        for url, meta in STARTS:
            yield scrapy.Request(url, meta=meta, errback=lambda failure: self.items.append(failure.type.__name__))

    def parse(self, response):
        if price := response.css(".price::text").get():
            self.items.append(response.url)
        if "mall" in response.url:
            yield from response.follow_all(css=".category, .next, .product a")

settings = {"ROBOTSTXT_OBEY": True, "CONCURRENT_REQUESTS_PER_DOMAIN": 1, "DOWNLOAD_DELAY": 1}
settings["TELNETCONSOLE_ENABLED"] = False
process = CrawlerProcess(settings | {"ADDONS": {"surefetch.scrapy.Addon": 500}} | SETTINGS)
crawler = process.create_crawler(Shop)
process.crawl(crawler)
process.start()
print(json.dumps([Shop.items, crawler.stats.get_stats()], default=str))
"""


def crawl(starts, **settings):
    return json.loads(finish(start_python(f"STARTS = {starts!r}\nSETTINGS = {settings!r}\n{SPIDER}"))[0])


def test_a_shop_is_crawled_side_by_side_and_a_rerun_is_free(start_sandbox):
    sandbox = start_sandbox(latency="200ms")
    for is_rerun in False, True:
        items, stats = crawl([("https://mall40.example/", {})], SUREFETCH_JOB="job", SUREFETCH_EVERY="1w")
        assert len(set(items)) == 40 and all(url.startswith("https://www.mall40.example/p/") for url in items)
        bill = sandbox.bill()
        assert int(stats["surefetch/spend/credits"]) == (0 if is_rerun else bill["credits"])
        assert stats["surefetch/reused"] == (bill["credits"] if is_rerun else 0)
    assert bill["peak_in_flight"] > 5 and not sandbox.paid_twice()


def test_scrapys_own_retries_pay_for_nothing_twice(sandbox):
    starts = [(f"{URL}?sandbox={steps}", {}) for steps in ("drop", "reset", "404", "500", "blocked,ok")]
    starts += [("https://hopeless.example/", {}), (URL, {}), (URL, {"surefetch": {"render": True}})]
    items, stats = crawl(starts, ROBOTSTXT_OBEY=False)
    failures = ["HttpError", "ServiceError", "TargetError", "UnconfirmedError", "UnconfirmedError"]
    assert sorted(items) == [*failures, URL, URL, f"{URL}?sandbox=blocked,ok"]
    assert sandbox.paid_twice() == [URL] and sorted(sandbox.bill()["urls"][URL]["tiers"]) == ["plain", "render"]
    assert (stats["surefetch/requests"], stats["surefetch/retries"]) == (sandbox.bill()["requests"], 1)


def test_the_cap_closes_the_spider(sandbox):
    starts = [("https://mall40.example/", {}), ("http://mall30.example/", {})]
    _, stats = crawl(starts, SUREFETCH_MAX_SPEND="10credits")
    assert (stats["finish_reason"], sandbox.bill()["credits"]) == ("surefetch_spend_cap", 10)


def test_a_bad_setting_is_named_and_nothing_is_fetched(sandbox):
    program = start_python(f"STARTS = [({URL!r}, {{}})]\nSETTINGS = {{'SUREFETCH_RENDR': True}}\n{SPIDER}")
    assert "the nearest is `render`" in program.communicate(timeout=60)[1] and sandbox.bill()["requests"] == 0


def test_a_request_can_go_around_the_provider(sandbox):
    _, stats = crawl([(f"http://{sandbox.address}/sandbox/bill", {"surefetch": False})], ROBOTSTXT_OBEY=False)
    assert (stats["downloader/response_status_count/200"], sandbox.bill()["requests"]) == (1, 0)
