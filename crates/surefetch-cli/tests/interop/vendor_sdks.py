"""Each vendor's own SDK and our command fetch a rendered page from Germany, and their requests are compared.

Both go through a relay on loopback to the sandbox. Arguments: its origin, a key, our binary.
"""

import asyncio
import http.client
import json
import os
import subprocess
import sys
import threading
from base64 import b64decode
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

import oxylabs.internal.api
from brightdata.core.engine import AsyncEngine
from brightdata.web_unlocker.service import WebUnlockerService
from firecrawl import Firecrawl
from oxylabs import RealtimeClient
from scraperapi_sdk import ScraperAPIClient
from scrapfly import ScrapeConfig, ScrapflyClient
from scrapingbee import ScrapingBeeClient
from zenrows import ZenRowsClient
from zyte_api import ZyteAPI

sandbox, key, binary = sys.argv[1:]
URL = "https://shop.example/p/7?size=m&note=a%20b"
seen = []


class Relay(BaseHTTPRequestHandler):
    def relay(self):
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        path = urlsplit(self.path)
        members = json.loads(body) if body else dict(parse_qsl(path.query))
        seen.append((self.command, path.path, members | {"authorization": self.headers["authorization"]}))
        connection = http.client.HTTPConnection(urlsplit(sandbox).netloc)
        connection.request(self.command, self.path, body, dict(self.headers))
        answer = connection.getresponse()
        self.send_response_only(answer.status)
        for name, value in answer.getheaders():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(answer.read())

    do_GET = do_POST = relay


server = ThreadingHTTPServer(("127.0.0.1", 0), Relay)
threading.Thread(target=server.serve_forever, daemon=True).start()
origin = f"http://127.0.0.1:{server.server_port}"


def zenrows():
    params = {"js_render": "true", "premium_proxy": "true", "proxy_country": "de"}
    return ZenRowsClient(key, base_url=f"{origin}/v1/").get(URL, params).text


def scrapingbee():
    client = ScrapingBeeClient(key)
    assert client.HTML_API_URL.endswith("/api/v1/")
    client.HTML_API_URL = f"{origin}/api/v1/"
    return client.get(URL, {"render_js": "true", "country_code": "de"}).text


def scraperapi():
    return ScraperAPIClient(key, api_endpoint=origin).get(URL, {"render": "true", "country_code": "de"})


def firecrawl():
    options = {"formats": ["rawHtml"], "location": {"country": "DE"}, "max_age": 0, "only_main_content": False}
    return Firecrawl(api_key=key, api_url=origin).scrape(URL, **options).raw_html


def zyte():
    client = ZyteAPI(api_key=key, api_url=f"{origin}/v1/")
    assert b64decode(client.get({"url": URL, "httpResponseBody": True})["httpResponseBody"]).startswith(b"<!doctype")
    return client.get({"url": URL, "browserHtml": True, "javascript": True, "geolocation": "DE"})["browserHtml"]


def scrapfly():
    return ScrapflyClient(key, host=origin).scrape(ScrapeConfig(URL, render_js=True, asp=True, country="de")).content


def brightdata():
    assert AsyncEngine.BASE_URL == "https://api.brightdata.com"
    AsyncEngine.BASE_URL = origin

    async def scrape():
        async with AsyncEngine(key) as engine:
            return (await WebUnlockerService(engine).scrape(URL, zone="me", country="de")).data

    return asyncio.run(scrape())


def oxylabs_realtime():
    assert oxylabs.internal.api.SYNC_BASE_URL.endswith("/v1/queries")
    oxylabs.internal.api.SYNC_BASE_URL = f"{origin}/v1/queries"
    return RealtimeClient("me", key).universal.scrape_url(URL, render="html", geo_location="DE").results[0].content


FIRECRAWL_DEFAULTS = ["blockAds", "fastMode", "mobile", "removeBase64Images", "storeInCache"]
# For each provider: its SDK, our flags besides the country, and the members in which the two requests differ.
VENDORS = {
    "zenrows": (zenrows, ["--render", "--premium"], []),
    "scrapingbee": (scrapingbee, ["--render"], []),
    "scraperapi": (scraperapi, ["--render"], []),
    # The SDK spells out the server's defaults. We set a timeout, and keep a PDF from being parsed for a credit a page.
    "firecrawl": (firecrawl, [], [*FIRECRAWL_DEFAULTS, "origin", "parsers", "timeout"]),
    "zyte": (zyte, ["--render"], []),
    "scrapfly": (scrapfly, ["--render", "--auto"], ["rendering_stage"]),
    # The SDK sends the country in upper case, and the reference in lower. We ask whether a request was billed.
    "brightdata": (brightdata, [], ["country", "debug", "sdk_function"]),
    # The SDK says `universal_ecommerce`, and the reference `universal`.
    "oxylabs": (oxylabs_realtime, ["--render"], ["source"]),
}

surprises = {}
for name, (sdk, flags, expected) in VENDORS.items():
    page = sdk()
    theirs = seen[-1]
    secrets = ("OXYLABS_PASSWORD", f"{name.upper()}_API_KEY")
    env = {"PATH": os.environ["PATH"], "OXYLABS_USERNAME": "me", "BRIGHTDATA_UNLOCKER_ZONE": "me"}
    command = [binary, "fetch", URL, "--provider", name, "--base-url", origin, "--country", "de", *flags]
    assert subprocess.check_output(command, env=env | dict.fromkeys(secrets, key), text=True) == page, name
    ours = seen[-1]
    assert theirs[:2] == ours[:2], (theirs, ours)
    pairs = {member: (theirs[2].get(member), ours[2].get(member)) for member in theirs[2] | ours[2]}
    differing = {member: pair for member, pair in pairs.items() if pair[0] != pair[1]}
    if sorted(differing) != sorted(expected):
        surprises[name] = differing
assert not surprises, surprises
