"""The official MCP client lists and calls every tool. Argument: the surefetch binary."""

import asyncio
import json
import os
import sys

from mcp import Client, StdioServerParameters

URL = "https://shop.example/p/7"


async def main():
    server = StdioServerParameters(command=sys.argv[1], args=["mcp", "--provider", "sandbox"], env=dict(os.environ))
    async with Client(server) as client:
        called = set()

        async def call(tool, **arguments):
            result = await client.call_tool(tool, arguments)
            assert not result.is_error, result
            called.add(tool)
            return json.loads(result.content[0].text)

        page = await call("fetch", url=URL, max_chars=5)
        assert not (await call("read_page", page_id=page["page_id"], offset=page["next_offset"]))["truncated"]
        assert (await call("extract", url=URL))["outcome"] == "ok"
        job = (await call("start_job", urls=[URL, f"{URL}8"], max_spend="5credits"))["job_id"]
        while (await call("job_status", job_id=job))["state"] == "running":
            await asyncio.sleep(0.05)
        assert [record["outcome"] for record in (await call("job_results", job_id=job))["records"]] == ["ok", "ok"]
        assert [listed["job_id"] for listed in (await call("list_jobs"))["jobs"]] == [job]
        assert len((await call("map", url=URL, max_spend="5credits"))["urls"]) == 30
        assert (await call("spend"))["providers"][0]["charged"]["credits"] == "8"
        assert called == {tool.name for tool in (await client.list_tools()).tools}
        print(len(called), "tools called")


asyncio.run(main())
