"""From an action whose intent is committed to the work that carries it out."""

from collections.abc import Awaitable, Callable
from importlib import import_module

from agents.engine.results import Outcome, ToolResult
from agents.engine.state import State
from agents.engine.steps import Action, AskModel, Context, Send
from agents.models import Run
from agents.providers import calling
from agents.runner.leases import Lease
from agents.runner.lines import RunLine
from agents.runner.narrating import Narrator
from agents.spec.tools import RemoteTool
from agents.stores import tools as stores
from agents.tools.attempt import Attempt, Occasion
from tenants.errors import Problem

Prepared = Callable[[float], Awaitable[Outcome]] | Outcome
"""A function to call on the event loop with the seconds allowed, or the outcome."""


def prepare(
    lease: Lease, action: Action, state: State, context: Context, deadline: float, narrator: Narrator
) -> Prepared:
    if isinstance(action, AskModel):
        return calling.prepare(lease.tenant, context.capsule.name, state, action.model, action.prompt, narrator)
    try:
        return _call(RunLine(lease, action.call, deadline, narrator), action, state, context)
    except Problem as problem:
        return ToolResult("failed", problem.detail, problem.code)


def _call(line: RunLine, send: Send, state: State, context: Context) -> Prepared:
    assert state.created is not None
    tool = send.tool
    if isinstance(tool, RemoteTool):
        occasion = Occasion(line.lease.tenant, context.capsule.name, state.created.user, context.run_context)
        # A protocol's SDK takes a while to load, which only a process that uses it should pay.
        adapter = import_module(f"agents.tools.{tool.kind}")
        prepared: Prepared = adapter.prepare(tool, send, Attempt(tool, occasion, line, send.call.key(tool)))
        return prepared
    return stores.search(Run.objects.select_related("tenant").get(id=context.run), context, send.call)
