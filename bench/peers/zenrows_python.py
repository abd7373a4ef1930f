"""Fetches the URLs on standard input with ZenRows' Python SDK, and prints those that it gave up on.

Arguments: base URL, key, concurrency (0 for the SDK's default). With --surefetch first, it uses our stand-in.
"""

import asyncio
import sys
from importlib import import_module

IS_OURS = sys.argv[1] == "--surefetch"


async def main(base: str, key: str, concurrency: int) -> None:
    sdk = import_module("surefetch.zenrows" if IS_OURS else "zenrows")
    told = {"concurrency": concurrency} if concurrency else {}
    client = sdk.ZenRowsClient(key, retries=2, base_url=base, **told)

    async def get(url: str) -> None:
        try:
            response = await client.get_async(url)
            delivered = response.ok and bool(response.text)
        except OSError:
            delivered = False
        if not delivered:
            print(url, flush=True)

    await asyncio.gather(*map(get, sys.stdin.read().split()))


asyncio.run(main(sys.argv[-3], sys.argv[-2], int(sys.argv[-1])))
