"""The sandbox, from the command in the package under test. Nothing here can reach a real provider."""

import http.client
import json
import os
import re
import signal
import subprocess
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

import pytest

KEY = "k3y-that-must-not-leak"
URL = "https://shop.example/p/7"

# A shell starts its background jobs with Ctrl-C ignored, and the programs that the tests start would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)


class Sandbox:
    def __init__(self, *flags):
        command = [sys.executable, "-m", "surefetch", "sandbox", "--listen", "127.0.0.1:0", *map(str, flags)]
        self.process = subprocess.Popen(command, stderr=subprocess.PIPE, text=True)
        self.address = re.search(r"http://([\d.:]+)", self.process.stderr.readline()).group(1)
        self.base = f"http://{self.address}/v1/"

    def bill(self):
        connection = http.client.HTTPConnection(self.address)
        connection.request("GET", "/sandbox/bill")
        with connection.getresponse() as answer:
            bill = json.load(answer)
        connection.close()
        return bill

    def paid_twice(self):
        return [url for url, entry in self.bill()["urls"].items() if entry["purchases"] > 1]


class Recorder(ThreadingHTTPServer):
    """Passes requests on to a sandbox, and keeps each one's method, parameters, headers and body."""

    def __init__(self, sandbox):
        seen = self.seen = []

        class Handler(BaseHTTPRequestHandler):
            def relay(self):
                body = self.rfile.read(int(self.headers.get("content-length", 0)))
                headers = {name.lower(): value for name, value in self.headers.items()}
                seen.append((self.command, dict(parse_qsl(urlsplit(self.path).query)), headers, body))
                connection = http.client.HTTPConnection(sandbox.address)
                connection.request(self.command, self.path, body, headers)
                answer = connection.getresponse()
                self.send_response_only(answer.status)
                for name, value in answer.getheaders():
                    self.send_header(name, value)
                self.end_headers()
                self.wfile.write(answer.read())
                connection.close()

            do_GET = do_POST = do_PUT = relay

        super().__init__(("127.0.0.1", 0), Handler)
        self.base = f"http://127.0.0.1:{self.server_port}/v1/"
        threading.Thread(target=self.serve_forever, daemon=True).start()


@pytest.fixture
def start_sandbox(monkeypatch, tmp_path):
    """Starts a sandbox, makes it the one provider, and moves to an empty folder."""
    started = []
    monkeypatch.chdir(tmp_path)
    for name in [name for name in os.environ if name.endswith(("_API_KEY", "_BASE_URL"))]:
        monkeypatch.delenv(name)

    def start(*flags, latency=0):
        started.append(Sandbox("--latency", latency, *flags))
        monkeypatch.setenv("ZENROWS_API_KEY", KEY)
        monkeypatch.setenv("SUREFETCH_ZENROWS_BASE_URL", started[-1].base)
        return started[-1]

    yield start
    for sandbox in started:
        sandbox.process.kill()
        sandbox.process.communicate()


@pytest.fixture
def sandbox(start_sandbox):
    return start_sandbox()


@pytest.fixture
def recorder(sandbox):
    with Recorder(sandbox) as server:
        yield server
        server.shutdown()


def until(happened):
    """The limit only keeps a broken test from hanging."""
    ends = time.monotonic() + 60
    while not happened():
        assert time.monotonic() < ends, "it never happened"
        time.sleep(0.005)


def start_python(program):
    return subprocess.Popen([sys.executable, "-c", program], stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)


def finish(process, status=0):
    said, complained = process.communicate(timeout=60)
    assert process.returncode == status and KEY not in said + complained, complained
    return said, complained


def urls(count):
    return [f"https://shop{n % 5}.example/p/{n}" for n in range(count)]
