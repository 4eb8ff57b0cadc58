"""Guardrails act on an entry before it is stored, so what they take out is kept nowhere."""

from functools import cache, partial
from typing import Any

from agents.engine import events as e
from agents.engine import patterns
from agents.engine.calls import Call
from agents.engine.conditions import ConditionError, compile_expression
from agents.engine.policy import RUN_VARIABLES
from agents.engine.situations import situation
from agents.engine.state import State
from agents.engine.steps import Context
from agents.spec.policy import Guardrail, Stage, matches
from tenants import jsontext

VARIABLES = RUN_VARIABLES | {"value", "text", "tool"}


def screen(event: e.Event, state: State, context: Context) -> list[e.Event]:
    """The entry as it may be stored, followed by one for each guardrail that acted on it."""
    check = partial(_check, event=event, state=state, context=context)
    changes: dict[str, Any]
    match event:
        case e.InputReceived():
            texts, acted = check("input", [message.content for message in event.messages])
            kept = () if _block(acted) else zip(event.messages, texts, strict=True)
            changes = {"messages": tuple(e.Message(role=message.role, content=text) for message, text in kept)}
        case e.ToolRequested() | e.ToolEdited() if event.arguments is not None:
            # The arguments of a blocked call are kept: they are the evidence of what was refused.
            arguments, acted = check("tool_input", event.arguments)
            changes = {"arguments": arguments} | ({"raw_arguments": None} if isinstance(event, e.ToolRequested) else {})
        case e.ToolRequested():
            raw, acted = check("tool_input", event.raw_arguments)
            changes = {"raw_arguments": raw}
        case e.ToolOutcome() | e.AsideFinished() if _from_outside(event):
            output, acted = check("tool_output", event.output)
            changes = {"output": f"The result is withheld. {block.reason}" if (block := _block(acted)) else output}
        case e.ModelResponded() if not any(isinstance(part, e.ToolUse) for part in event.parts):
            text, acted = check("output", event.text)
            changes = {"parts": () if _block(acted) else (e.Text(text=text),)}
        case e.RunCompleted() if state.created and state.created.run_kind == "direct":
            output, acted = check("output", event.output)
            if block := _block(acted):
                return [*acted, e.RunFailed(code="guardrail_blocked", detail=block.reason)]
            return [*acted, event.model_copy(update={"output": output})]
        case _:
            return [event]
    return [event.model_copy(update=changes), *acted] if acted else [event]


def objection(call: Call, state: State, context: Context) -> str:
    """Why a tenant's guardrail would not now pass the call's arguments as they stand; empty if all would."""
    _, acted = _check("tool_input", call.arguments, event=call.request, state=state, context=context)
    return " ".join(act.reason for act in acted if act.source == "tenant")


def _from_outside(event: e.ToolOutcome | e.AsideFinished) -> bool:
    return event.status is not None or isinstance(event, e.ToolReconciled | e.ToolMocked)


def _block(acted: list[e.GuardrailTriggered]) -> e.GuardrailTriggered | None:
    return acted[-1] if acted and acted[-1].action == "block" else None


def _check(
    stage: Stage, value: Any, *, event: e.Event, state: State, context: Context
) -> tuple[Any, list[e.GuardrailTriggered]]:
    """The tenant's go first, so that a capsule's redaction cannot hide anything from them. A block ends the pass."""
    call, tool = (event.call, event.tool) if isinstance(event, e.CallEvent) else (None, None)
    variables = cache(lambda: situation(state, context).variables(context.capsule, context.capsule.tool(tool)))
    acted: list[e.GuardrailTriggered] = []
    for source, guardrails in (("tenant", context.standing.policy.guardrails), ("capsule", context.capsule.guardrails)):
        for index, guardrail in enumerate(guardrails):
            if stage not in guardrail.at or (tool and not matches(tool, guardrail.tool)):
                continue
            name = f"{'Tenant guardrail' if source == 'tenant' else 'Guardrail'} {index + 1}"
            about: dict[str, Any] = {"stage": stage, "source": source, "guardrail": index, "call": call}
            try:
                if not _applies(guardrail, stage, value, variables()):
                    continue
            except ConditionError as error:
                reason = f"{name} cannot be evaluated: {error}."
                return value, [*acted, e.GuardrailTriggered(**about, action="block", reason=reason)]
            why = f": {guardrail.reason.rstrip('.')}." if guardrail.reason else "."
            reason = f"{name} {guardrail.action}ed the {stage.replace('_', ' ')}{why}"
            acted.append(e.GuardrailTriggered(**about, action=guardrail.action, reason=reason))
            if guardrail.action == "block":
                return value, acted
            value = jsontext.map_scalars(value, partial(_redact, guardrail))
    return value, acted


def _applies(guardrail: Guardrail, stage: Stage, value: Any, variables: dict[str, Any]) -> bool:
    if guardrail.when is not None:
        text = "\n".join(value) if stage == "input" else jsontext.as_text(value)
        if not compile_expression(guardrail.when, VARIABLES).holds(variables | {"value": value, "text": text}):
            return False
    scalars = (scalar for path, item in jsontext.walk(value) for scalar in (item, *_key(path)))
    return guardrail.pattern is None or any(_found(guardrail.pattern, scalar) for scalar in scalars)


def _key(path: jsontext.Path) -> list[str]:
    return [step for step in path[-1:] if isinstance(step, str)]


def _found(pattern: str, scalar: Any) -> bool:
    """Numbers are searched too: a card number is often sent as one."""
    return type(scalar) in (str, int, float) and patterns.search(str(scalar), pattern)


def _redact(guardrail: Guardrail, scalar: Any) -> Any:
    assert guardrail.pattern is not None
    if not _found(guardrail.pattern, scalar):
        return scalar
    return patterns.compile_pattern(guardrail.pattern).sub(lambda _: guardrail.replacement, str(scalar))
