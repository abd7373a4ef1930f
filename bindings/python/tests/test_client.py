import asyncio
import itertools
import pickle
import re
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from decimal import Decimal
from http.server import BaseHTTPRequestHandler, HTTPServer

import httpx
import pytest
import requests
from conftest import KEY, URL, until, urls

import surefetch


def credits(client):
    return client.spend()[0]["charged"]["credits"]


def test_a_page_has_its_text_fields_and_exact_charge(sandbox):
    with surefetch.Client(max_spend="7credits", timeout=timedelta(seconds=30), select={"title": "h1"}) as client:
        page = client.fetch(URL, render=True)
        assert (page.status, page.tier, page.charge) == (200, "render", surefetch.Charge(Decimal("0.0035"), Decimal(5)))
        assert page.fields["title"] in page.text and page.text.encode() == page.content
        page = client.fetch(URL, select={"tag": "::text"}, each=".tag", format="markdown")
        assert page.items == [{"tag": "home"}, {"tag": "new"}] and "\n# " in page.text
        with pytest.raises(surefetch.LimitError, match="raise `max_spend`"):
            client.fetch(URL, premium=True)
        assert credits(client) == sandbox.bill()["credits"] == 6
    with pytest.raises(surefetch.CancelledError):
        client.fetch(URL)


def test_a_failure_says_whose_it_is_and_keeps_its_page(sandbox):
    client = surefetch.Client(provider="zenrows", api_key=KEY, retries=0)
    with pytest.raises(surefetch.TargetError) as raised:
        client.fetch("https://premium.example/p/1")
    error = pickle.loads(pickle.dumps(raised.value))
    assert (error.code, error.is_free, error.charge.credits) == ("BLOCK_PAGE", False, 1)
    assert "Just a moment" in error.page.text and KEY not in f"{error} {error!r} {error.args}"
    assert client.fetch("https://premium.example/p/1", escalate=True).tier != "plain"
    with pytest.raises(surefetch.UnconfirmedError):
        client.fetch(f"{URL}?sandbox=drop")


@pytest.mark.parametrize(
    ("options", "says"),
    [
        ({"rendr": True}, "`rendr` is no option here; the nearest is `render`"),
        ({"max_spend": 5}, "`max_spend` is not valid"),
        ({"retries": -1}, "`retries` is not valid"),
        ({"render": "perhaps"}, "`render` is not valid: it must be true or false"),
        ({"timeout": float("nan")}, "options"),
        ({"every": "1d"}, "need `job` too"),
        ({"api_key": KEY}, "`api_key` needs a `provider`"),
        ({"select": {"price": ".a["}}, ".a["),
    ],
)
def test_a_bad_option_is_named_before_anything_is_sent(sandbox, options, says):
    with pytest.raises(ValueError, match=re.escape(says)) as raised:
        surefetch.Client(**options)
    assert isinstance(raised.value, surefetch.RequestError) and KEY not in str(raised.value)


def test_the_typed_options_are_those_of_the_command():
    help = subprocess.run([sys.executable, "-m", "surefetch", "run", "-h"], capture_output=True, text=True).stdout
    flags = {flag.replace("-", "_") for flag in re.findall(r"^ +(?:-\w, )?--([\w-]+)", help, re.MULTILINE)}
    flags -= {"dry_run", "help", "verbose", "quiet", "log_format", "header", "param"}
    assert flags | {"headers", "params", "api_key"} == set(surefetch.JobOptions.__annotations__)


def test_threads_and_tasks_share_one_limit_and_lose_no_page(start_sandbox):
    sandbox = start_sandbox("--cap", 5, latency="10ms")
    with ThreadPoolExecutor(30) as pool:
        assert [page.url for page in pool.map(surefetch.Client().fetch, urls(100))] == urls(100)
    client = surefetch.AsyncClient()

    async def gather(listed):
        return [page.url for page in await asyncio.gather(*map(client.fetch, listed))]

    for listed in urls(300)[100:200], urls(300)[200:]:
        assert asyncio.run(gather(listed)) == listed
    assert sandbox.bill()["credits"] == 300


def test_many_pages_keep_pace_with_their_reader(sandbox):
    endless = (f"{URL}{n}" for n in itertools.count())
    with surefetch.Client() as client:
        for _ in zip(range(10), client.fetch_all(endless), strict=False):
            until(lambda: sandbox.bill()["credits"] >= 64 and sandbox.bill()["in_flight"] == 0)
    assert credits(client) == sandbox.bill()["credits"] <= 10 + 64 + 40


def test_pages_that_were_bought_and_never_read_serve_a_later_call(sandbox):
    with surefetch.Client() as client:
        pages = client.fetch_all(urls(20))
        first, _ = next(pages)
        until(lambda: sandbox.bill()["credits"] == 20 and sandbox.bill()["in_flight"] == 0)
        pages.close()
        rest = [client.fetch(url) for position, url in enumerate(urls(20)) if position != first]
    assert sum(page.charge.credits for page in rest) == 19 and sandbox.paid_twice() == []


def until_stalled(sandbox):
    def is_still():
        before = sandbox.bill()["requests"]
        time.sleep(0.5)
        return sandbox.bill()["requests"] == before > 64

    until(is_still)


@pytest.mark.parametrize(
    ("options", "suffix", "own"),
    [({}, "", {}), ({"job": "job"}, "", {"render": True}), ({"escalate": True}, "", {}), ({"escalate": True}, "0", {})],
)
def test_a_reader_can_fetch_a_page_that_its_own_batch_holds_up(sandbox, options, suffix, own):
    listed = [f"https://shop{n // 10}.example/p/{n}" for n in range(1000)]
    with surefetch.Client(concurrency=4, **options) as client, ThreadPoolExecutor() as pool:
        pages = client.fetch_all(listed)
        next(pages)
        until_stalled(sandbox)
        reached = {url.split("/")[2] for url in sandbox.bill()["urls"]}
        waiting = next(url for url in reversed(listed) if url.split("/")[2] not in reached)
        fetching = pool.submit(client.fetch, waiting + suffix, **own)
        try:
            assert fetching.result(timeout=60).status == 200
        finally:
            assert len(list(pages)) == 999


def test_repeats_in_a_batch_keep_pace_with_the_reader_too(sandbox):
    with surefetch.Client(concurrency=4) as client:
        pages = client.fetch_all(url for url in urls(1000) for _ in range(2))
        next(pages)
        until(lambda: sandbox.bill()["credits"] >= 32)
        time.sleep(1)
        assert sandbox.bill()["credits"] <= 64 + 8


def test_a_retry_does_not_wait_for_the_reader(sandbox):
    retried = f"{URL}?sandbox=503:1,ok"
    with surefetch.Client(concurrency=4) as client:
        pages = client.fetch_all([retried, *urls(500)])
        next(pages)
        until(lambda: sandbox.bill()["urls"].get(retried, {}).get("purchases") == 1)


def test_many_pages_come_with_their_positions_before_the_inputs_failure(sandbox):
    def requests_then_failure():
        yield from [URL, "no URL", surefetch.Request(URL, body="q=1"), surefetch.Request(URL, options={"render": True})]
        raise KeyError

    async def read_async(results):
        async with surefetch.AsyncClient() as client:
            async for position, result in client.fetch_all(requests_then_failure()):
                results[position] = result

    for read in lambda results: results.update(surefetch.Client().fetch_all(requests_then_failure())), None:
        results = {}
        with pytest.raises(KeyError):
            read(results) if read else asyncio.run(read_async(results))
        assert [results[position].charge.credits for position in range(4)] == [1, 0, 1, 5]
        assert results[1].code == "BAD_URL"


def test_a_cancelled_call_reaches_the_books_and_serves_its_retry(start_sandbox):
    sandbox = start_sandbox("--cap", 1, latency="1s")

    async def main():
        async with surefetch.AsyncClient(concurrency=1) as client:
            in_flight, queued = (asyncio.create_task(client.fetch(url)) for url in (URL, f"{URL}1"))
            await asyncio.to_thread(until, lambda: sandbox.bill()["requests"])
            for task in queued, in_flight:
                task.cancel()
            await asyncio.wait([queued, in_flight])
            assert (await client.fetch(URL)).status == 200
        assert credits(client) == sandbox.bill()["credits"] == 1

    asyncio.run(main())


def test_a_job_keeps_a_clients_pages_and_cap(sandbox):
    for charge in 1, 0:
        with surefetch.Client(job="kept", max_spend="2credits") as client:
            assert client.fetch(URL).charge.credits == charge
    with surefetch.Client(job="kept", max_spend="2credits") as client:
        client.fetch(URL, refresh=True)
        with pytest.raises(surefetch.LimitError):
            client.fetch(f"{URL}1")
    assert surefetch.Job("kept").report()["charged"]["credits"] == sandbox.bill()["credits"] == 2


def test_requests_and_httpx_get_a_header_with_the_bytes_that_were_sent():
    sent = "日本.pdf ".encode() + b"\xe9"

    class Provider(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response_only(200)
            self.send_header("zr-content-disposition", sent.decode("latin-1"))
            self.end_headers()
            self.wfile.write(b"A page")

    with HTTPServer(("127.0.0.1", 0), Provider) as provider:
        threading.Thread(target=provider.serve_forever, daemon=True).start()
        base_url = f"http://127.0.0.1:{provider.server_port}/v1/"
        with surefetch.Client(provider="zenrows", api_key=KEY, base_url=base_url) as client:
            session = requests.Session()
            session.mount("https://", surefetch.requests.Adapter(client))
            through_requests = session.get(URL)
            through_httpx = httpx.Client(transport=surefetch.httpx.Transport(client)).get(URL)
        provider.shutdown()
    assert through_requests.headers["content-disposition"] == sent.decode("latin-1")
    assert (b"content-disposition", sent) in through_httpx.headers.raw


def test_requests_and_httpx_get_the_sites_answer_and_send_only_what_was_given(recorder):
    session = requests.Session()
    session.mount("https://", surefetch.requests.Adapter(surefetch.Client(base_url=recorder.base)))
    client = httpx.Client(transport=surefetch.httpx.Transport(surefetch.Client(base_url=recorder.base)))
    for library in session, client:
        answer = library.get(URL, params={"a": "b c"})
        assert "Sandbox Shop" in answer.text and answer.headers["x-request-credits"] == "1"
        assert "custom_headers" not in recorder.seen[-1][1] and KEY not in str(answer.url)
        assert library.get(f"{URL}?sandbox=404").status_code == 404
        library.post(URL, json={"q": 1}, headers={"X-Mine": "1"})
        method, _, headers, body = recorder.seen[-1]
        assert (method, headers["x-mine"], headers["content-type"]) == (
            "POST",
            "1",
            "application/json",
        ) and b'"q"' in body
        with pytest.raises(surefetch.TargetError):
            library.get("https://hopeless.example/")

    unfinished = surefetch.Client(provider="zyte", api_key=KEY, base_url=recorder.base.removesuffix("v1/"))
    with pytest.raises(surefetch.Error):
        httpx.Client(transport=surefetch.httpx.Transport(unfinished)).get(f"{URL}?sandbox=unfinished")

    async def get():
        transport = surefetch.httpx.AsyncTransport(surefetch.AsyncClient(), render=True)
        async with httpx.AsyncClient(transport=transport) as client:
            return await client.get(URL)

    assert asyncio.run(get()).headers["x-surefetch-tier"] == "render"


@pytest.mark.parametrize("job", [None, "job"])
def test_calls_that_are_joined_each_get_what_they_asked_for_and_their_charges_add_up(start_sandbox, job):
    sandbox = start_sandbox(latency="100ms")

    async def main():
        async with surefetch.AsyncClient(job=job) as client:
            lazy = [client.fetch("https://lazy.example/", escalate=True, select=s) for s in ({}, {"p": ".price"})]
            plain, priced = await asyncio.gather(*lazy)
            assert (plain.tier, priced.tier) == ("plain", "render") and priced.fields["p"]
            twice = [client.fetch("https://puzzle.example/") for _ in range(2)]
            errors = await asyncio.gather(*twice, return_exceptions=True)
            assert sum(error.charge.credits for error in errors) == 1
            assert client.spend()[0]["charged"]["credits"] == sandbox.bill()["credits"] == 7

    asyncio.run(main())
