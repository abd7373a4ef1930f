"""Fetches the URLs on standard input with ZenRows' Python SDK, and prints those that it gave up on.

Arguments: base URL, key, concurrency (0 for the SDK's default).
"""

import asyncio
import sys

from zenrows import ZenRowsClient


async def main(base: str, key: str, concurrency: int) -> None:
    client = ZenRowsClient(key, retries=2, concurrency=concurrency or 5, base_url=base)

    async def get(url: str) -> None:
        try:
            response = await client.get_async(url)
            delivered = response.ok and bool(response.text)
        except OSError:
            delivered = False
        if not delivered:
            print(url, flush=True)

    await asyncio.gather(*map(get, sys.stdin.read().split()))


asyncio.run(main(sys.argv[1], sys.argv[2], int(sys.argv[3])))
