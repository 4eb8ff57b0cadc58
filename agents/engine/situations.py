"""What policy and guardrails are told about a run."""

from itertools import takewhile

from agents.engine import events as e
from agents.engine.calls import Call, CallState
from agents.engine.policy import Situation
from agents.engine.state import State
from agents.engine.steps import Context


def situation(state: State, context: Context, before: Call | None = None) -> Situation:
    assert state.created is not None
    starter = context.standing.starter
    earlier = takewhile(lambda call: call.id != before.id, state.calls) if before else ()
    return Situation(
        now=context.now,
        user=state.created.user,
        role=starter.role if starter else None,
        groups=tuple(starter.groups) if starter else (),
        context=context.standing.run_context,
        metadata=state.created.metadata,
        calls=[
            {"tool": call.tool, "args": call.arguments, "state": call.state.value}
            for call in earlier
            if call.state != CallState.DENIED and not isinstance(call.outcome, e.ToolRejected)
        ],
    )
