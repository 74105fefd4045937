"""An actor that uses each mailbox tool through the official MCP client, and writes the results to results.json."""

import asyncio
import json
import os
import sys
from pathlib import Path

from mcp import Client, StdioServerParameters


async def main(mode):
    results = {}
    server = StdioServerParameters(command="castctl", args=["mcp"], env=dict(os.environ))
    async with Client(server, mode=mode) as client:

        async def call_tool(tool, **arguments):
            result = await client.call_tool(tool, arguments)
            assert not result.is_error, result
            results[tool] = json.loads(result.content[0].text)
            return results[tool]

        tools = (await client.list_tools()).tools
        results["tools"] = [tool.model_dump(mode="json", by_alias=True, exclude_none=True) for tool in tools]
        await call_tool("team")
        first = (await call_tool("inbox_peek"))["messages"][0]
        await call_tool("inbox_ack", ids=[first["id"]])
        second = (await call_tool("inbox_read"))["messages"][0]
        await call_tool("send", to="user", text="done", reply_to=second["id"])
        error_result = await client.call_tool("send", {"to": "nobody", "text": "hello"})
        assert error_result.is_error, error_result
        results["error"] = error_result.content[0].text
    Path("results.json").write_text(json.dumps(results))


asyncio.run(main(sys.argv[1]))
