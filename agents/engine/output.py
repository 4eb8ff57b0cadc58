"""What a run's last reply comes to. With an `output_schema`, that is JSON which fits it, or another try."""

import re
from typing import Any

from agents.engine import events as e
from agents.engine import schemas
from agents.engine.state import State
from agents.spec.capsule import CapsuleSpec
from tenants import jsontext
from tenants.errors import Fault, Invalid

_FENCED = re.compile(r"\A\s*```(?:json)?\s(.*)```\s*\Z", re.DOTALL | re.IGNORECASE)


def conclusion(reply: e.ModelResponded, state: State, capsule: CapsuleSpec) -> e.Event:
    if capsule.output_schema is None:
        return e.RunCompleted(output=reply.text, finish_reason=reply.finish_reason)
    try:
        return e.RunCompleted(output=typed(reply, capsule.output_schema), finish_reason=reply.finish_reason)
    except Invalid as error:
        problem = "; ".join(map(str, error.faults))
    tries = 1 + sum(turn.rejection is not None for turn in state.turns)
    if tries > capsule.limits.max_output_retries:
        return e.RunFailed(code="invalid_output", detail=f"None of {tries} replies fits `output_schema`. {problem}")
    return e.OutputRejected(step=reply.step, detail=f"That is not valid. Answer again, with the JSON alone. {problem}")


def typed(reply: e.ModelResponded, schema: dict[str, Any]) -> Any:
    if reply.finish_reason == "length":
        raise Invalid(Fault("", "The reply reached its token limit."))
    value = jsontext.map_text(jsontext.loads(_FENCED.sub(r"\1", reply.text)), jsontext.mend)
    if faults := schemas.violations(schema, value, closed=False):
        raise Invalid(*faults)
    return value
