"""The workload on LangGraph: a node for the model and one for the tool, each checkpointed before the next."""

import operator
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Annotated, Any, TypedDict
from uuid import uuid4

import agent
from langgraph.checkpoint.postgres.aio import AsyncPostgresSaver
from langgraph.graph import END, START, StateGraph
from psycopg.rows import dict_row
from psycopg_pool import AsyncConnectionPool
from pydantic_ai.messages import ModelMessagesTypeAdapter as Messages


class State(TypedDict):
    messages: Annotated[list[dict[str, Any]], operator.add]


def adding(messages: list[Any]) -> State:
    return {"messages": Messages.dump_python(messages, mode="json", exclude_none=True)}


async def model(state: State) -> State:
    return adding([await agent.ask(Messages.validate_python(state["messages"]))])


async def tools(state: State) -> State:
    (reply,) = Messages.validate_python(state["messages"][-1:])
    return adding([agent.returned(asked, await agent.call(asked)) for asked in reply.tool_calls])


async def following(state: State) -> str:
    return "tools" if state["messages"][-1]["parts"][-1]["part_kind"] == "tool-call" else END


plan = StateGraph(State).add_node(model).add_node(tools).add_edge(START, "model").add_edge("tools", "model")
graph = plan.add_conditional_edges("model", following).compile()


async def run(text: str) -> str | None:
    options = {"configurable": {"thread_id": str(uuid4())}, "recursion_limit": 1000}
    state = await graph.ainvoke(adding(agent.opening(text)), options, durability="sync")
    return state["messages"][-1]["parts"][-1]["content"]


@asynccontextmanager
async def lifespan(front: Any) -> AsyncIterator[None]:
    options = {"autocommit": True, "row_factory": dict_row}
    async with AsyncConnectionPool(agent.DATABASE_URL, max_size=10, kwargs=options, open=False) as pool:
        graph.checkpointer = AsyncPostgresSaver(pool)
        await graph.checkpointer.setup()
        yield


agent.serve(run, lifespan)
