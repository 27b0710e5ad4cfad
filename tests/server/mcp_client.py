import asyncio
from concurrent.futures import ThreadPoolExecutor

import httpx2
from mcp import Client
from mcp.client.streamable_http import streamable_http_client


def run_mcp_session(url, key, callback, mode="auto", **http_options):
    """Connect the official MCP client, and return the result of `await callback(client)`."""

    async def run_session():
        async with (
            httpx2.AsyncClient(headers={"Authorization": f"Bearer {key}"}, timeout=120, **http_options) as http,
            Client(streamable_http_client(f"{url}/mcp", http_client=http), mode=mode) as client,
        ):
            return await callback(client)

    # Use a new thread, because Playwright may already run an event loop in this one.
    with ThreadPoolExecutor(1) as executor:
        return executor.submit(asyncio.run, run_session()).result()
