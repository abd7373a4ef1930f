"""Fetches the URLs on standard input through the Python package. Its one argument is the options, as JSON."""

import json
import sys

import surefetch

with surefetch.Client(concurrency=8) as client:
    for _, result in client.fetch_all(sys.stdin.read().split(), **json.loads(sys.argv[1])):
        if isinstance(result, surefetch.Error):
            raise result
        assert result.fields or result.text
