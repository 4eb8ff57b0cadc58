"""A tool of any kind, as a capsule lists it."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, Field

from agents.spec.builtins import BuiltinTool
from agents.spec.delegates import AgentTool
from agents.spec.tools import ClientTool, HttpTool, Tool

_KINDS: dict[str, type[Tool]] = {"http": HttpTool, "client": ClientTool, "builtin": BuiltinTool, "agent": AgentTool}


def _of_its_kind(given: Any) -> Tool:
    """Pydantic's own unions would put the kind's name into the pointer of every fault."""
    if isinstance(given, Tool):
        return given
    return _KINDS[_Kinded.model_validate(given).kind].model_validate(given)


class _Kinded(BaseModel):
    kind: Literal["http", "client", "builtin", "agent"]


AnyTool = Annotated[
    HttpTool | ClientTool | BuiltinTool | AgentTool, Field(discriminator="kind"), BeforeValidator(_of_its_kind)
]
