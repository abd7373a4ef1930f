"""The vendor's client and ours, side by side on the sandbox."""

import asyncio
import socket

import pytest
import requests
import zenrows
from conftest import KEY, URL

import surefetch.zenrows

CALLS = {
    "a page": lambda client: client.get(URL),
    "options": lambda client: client.fetch(URL, {"js_render": True, "wait": 500, "premium_proxy": "true", "x": None}),
    "a country": lambda client: client.get(f"{URL}?a=b c&d=é", {"premium_proxy": True, "proxy_country": "de"}),
    "headers": lambda client: client.get(URL, headers={"Referer": "https://a.example/", "X-Mine": "1"}),
    "Markdown": lambda client: client.get(URL, {"response_type": "markdown"}),
    "a PDF": lambda client: client.get(f"{URL}.pdf"),
    "a form": lambda client: client.post(URL, data={"q": "é", "n": 1}),
    "JSON": lambda client: client.put(URL, json={"q": 1}, timeout=30),
    "extraction": lambda client: client.extract(URL),
    "rendered extraction": lambda client: client.extract(URL, {"js_render": True}, mode="native"),
    "an unprepared domain": lambda client: client.extract("https://unprepared.example/"),
    "a 404": lambda client: client.get(f"{URL}?sandbox=404"),
    "a block": lambda client: client.get(f"{URL}?sandbox=blocked"),
    "a challenge": lambda client: client.get("https://hopeless.example/"),
    "async": lambda client: asyncio.run(client.get_async(URL)),
}


@pytest.mark.parametrize("name", CALLS)
def test_the_same_call_sends_and_gives_the_same(recorder, name):
    sides = []
    for sdk in zenrows, surefetch.zenrows:
        with sdk.ZenRowsClient(KEY, retries=0, base_url=recorder.base) as client:
            answer = CALLS[name](client)
        assert type(answer) is requests.Response
        method, params, headers, body = recorder.seen.pop()
        params = {name: value.replace("True", "true") for name, value in params.items()}
        sent = method, params, body, [headers.get(name) for name in ("referer", "x-mine", "content-type")]
        heard = [answer.headers.get(name, "0") for name in ("content-type", "x-request-credits", "zr-final-url")]
        sides.append((sent, answer.status_code, answer.reason, answer.text, heard))
    assert sides[0] == sides[1] and not recorder.seen


def test_the_key_is_never_shown_and_nothing_is_paid_twice(sandbox):
    client = surefetch.zenrows.ZenRowsClient(KEY)
    answer = client.get(f"{URL}?sandbox=drop")
    with pytest.raises(requests.HTTPError) as raised:
        answer.raise_for_status()
    assert answer.status_code == 424 and KEY not in f"{raised.value} {answer.url} {answer.request.url} {vars(client)}"
    assert client.get(f"{URL}?sandbox=blocked,ok").ok and not sandbox.paid_twice()


def test_a_timeout_raises_as_in_requests_and_its_page_serves_the_retry(start_sandbox):
    sandbox = start_sandbox(latency="2s")
    client = surefetch.zenrows.ZenRowsClient(KEY)
    with pytest.raises(requests.Timeout):
        client.get(URL, timeout=0.5)
    assert client.get(URL).ok and sandbox.bill()["credits"] == 1
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        client = surefetch.zenrows.ZenRowsClient(KEY, 0, base_url=f"http://127.0.0.1:{closed.getsockname()[1]}/v1/")
        with pytest.raises(requests.ConnectionError):
            client.get(URL)


def test_domains_are_prepared_as_the_sdk_does_it(sandbox):
    sides = []
    for sdk in zenrows, surefetch.zenrows:
        client = sdk.ZenRowsClient(KEY, base_url=sandbox.base)
        domain = f"unprepared{len(sides)}.example"
        with pytest.raises(sdk.PreparedDomainError) as raised:
            client.prepared_domain_status(domain)
        with pytest.raises(ValueError):
            client.prepare_domain(" ", [URL])
        sides.append((raised.value.status_code, raised.value.code, client.prepare_domain(domain, [URL])["status"]))
    assert sides[0] == sides[1]
