"""Fetches the URLs on standard input with Zyte's Python client, and prints those that it gave up on.

Arguments: base URL, key, concurrency (0 for the client's default). It keeps its own retry policy.
"""

import asyncio
import logging
import sys

from zyte_api import AsyncZyteAPI, RequestError


async def main(base: str, key: str, concurrency: int) -> None:
    client = AsyncZyteAPI(api_key=key, api_url=base, n_conn=concurrency or 15)
    async with client.session() as session:

        async def get(url: str) -> None:
            try:
                await session.get({"url": url, "httpResponseBody": True})
            except RequestError:
                print(url, flush=True)

        await asyncio.gather(*map(get, sys.stdin.read().split()))


logging.disable()
asyncio.run(main(sys.argv[1], sys.argv[2], int(sys.argv[3])))
