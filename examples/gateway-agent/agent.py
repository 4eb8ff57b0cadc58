"""A refund agent written with the OpenAI Agents SDK. All that it knows of Controlplane is a URL and a key."""

import asyncio
import os
import sys

from agents.mcp import MCPServerStreamableHttp

from agents import Agent, Runner, set_default_openai_api, set_tracing_disabled


async def main(request: str) -> None:
    gateway = MCPServerStreamableHttp(
        {"url": os.environ["GATEWAY_URL"], "headers": {"Authorization": f"Bearer {os.environ['GATEWAY_KEY']}"}},
        # A call that needs approval is held for up to 45 s.
        client_session_timeout_seconds=60,
    )
    async with gateway:
        agent = Agent(
            name="Refunds",
            instructions="You handle refunds. Look the order up first. If a call is pending, collect its result.",
            model=os.environ.get("MODEL", "gpt-5"),
            mcp_servers=[gateway],
        )
        print((await Runner.run(agent, request, max_turns=30)).final_output)


if __name__ == "__main__":
    set_tracing_disabled(True)
    # Most servers that stand in for OpenAI speak this one.
    set_default_openai_api("chat_completions")
    asyncio.run(main(" ".join(sys.argv[1:])))
