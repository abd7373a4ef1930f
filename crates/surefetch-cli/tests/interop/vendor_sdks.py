"""Each vendor's own SDK fetches a page. Every one is pointed at the sandbox first. Arguments: its origin, key."""

import sys
from base64 import b64decode

from firecrawl import Firecrawl
from scraperapi_sdk import ScraperAPIClient
from scrapfly import ScrapeConfig, ScrapflyClient
from scrapingbee import ScrapingBeeClient
from zenrows import ZenRowsClient
from zyte_api import ZyteAPI

origin, key = sys.argv[1:]
URL = "https://shop.example/"

bee = ScrapingBeeClient(key)
assert bee.HTML_API_URL.endswith("/api/v1/")
bee.HTML_API_URL = f"{origin}/api/v1/"
zyte = ZyteAPI(api_key=key, api_url=f"{origin}/v1/")

pages = [
    ZenRowsClient(key, base_url=f"{origin}/v1/").get(URL + "zenrows").text,
    bee.get(URL + "scrapingbee").text,
    ScraperAPIClient(key, api_endpoint=origin).get(URL + "scraperapi"),
    Firecrawl(api_key=key, api_url=origin).scrape(URL + "firecrawl", formats=["rawHtml"]).raw_html,
    b64decode(zyte.get({"url": URL + "zyte", "httpResponseBody": True})["httpResponseBody"]).decode(),
    ScrapflyClient(key, host=origin).scrape(ScrapeConfig(URL + "scrapfly")).content,
]
assert all("Sandbox Shop" in page for page in pages)
