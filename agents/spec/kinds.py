"""A tool of any kind, as a capsule lists it."""

from typing import Annotated, Any, Literal, get_args

from pydantic import BaseModel, BeforeValidator, Field

from agents.spec.builtins import BuiltinTool
from agents.spec.delegates import AgentTool
from agents.spec.hosted import HostedTool
from agents.spec.plugins import PluginTool
from agents.spec.protocols import A2aTool, McpTool
from agents.spec.tools import ClientTool, HttpTool, Tool

_Any = HttpTool | McpTool | PluginTool | ClientTool | AgentTool | A2aTool | HostedTool | BuiltinTool
_KINDS: dict[str, type[Tool]] = {get_args(kind.model_fields["kind"].annotation)[0]: kind for kind in get_args(_Any)}


def _of_its_kind(given: Any) -> Tool:
    """Pydantic's own unions would put the kind's name into the pointer of every fault."""
    if isinstance(given, Tool):
        return given
    return _KINDS[_Kinded.model_validate(given).kind].model_validate(given)


class _Kinded(BaseModel):
    kind: Literal["http", "mcp", "plugin", "client", "agent", "a2a", "hosted", "builtin"]


AnyTool = Annotated[_Any, Field(discriminator="kind"), BeforeValidator(_of_its_kind)]
