import hashlib
from typing import Any

import rfc8785
from pydantic import Field

from agents.spec.models import ModelChoice
from agents.spec.policy import Guardrail, Policy
from agents.spec.tools import HttpTool
from tenants import jsontext
from tenants.validation import Document, Money, Name, Number, Whole

FORMAT = 1


class Limits(Document):
    max_steps: Whole = Field(20, ge=1, le=10_000, description="Model calls, not counting retries.")
    max_tool_calls: Whole = Field(50, ge=0, le=10_000)
    max_tool_errors: Whole | None = Field(None, ge=0, description="Calls that failed or were invalid.")
    max_input_tokens: Whole | None = Field(None, ge=1)
    max_output_tokens: Whole | None = Field(None, ge=1)
    max_total_tokens: Whole | None = Field(None, ge=1)
    max_cost: Money | None = Field(None, description="Of model calls, in US dollars.")
    max_invalid_steps: Whole = Field(3, ge=0, le=100, description="Steps in a row that hold an invalid call.")
    timeout_seconds: Number = Field(3600, gt=0, le=30 * 86400, description="Working time; waiting is not counted.")
    max_run_bytes: Whole = Field(4 * 2**20, ge=1024, le=64 * 2**20, description="All that the run stores.")


class CapsuleSpec(Document):
    """An agent as data: its model, instructions, tools, policy and limits."""

    name: Name
    description: str = ""
    model: ModelChoice | None = None
    instructions: str = ""
    tools: tuple[HttpTool, ...] = Field((), max_length=256)
    policy: Policy = Policy()
    guardrails: tuple[Guardrail, ...] = Field((), max_length=50)
    limits: Limits = Limits()

    @property
    def offered(self) -> list[HttpTool]:
        return [tool for tool in self.tools if not tool.hidden]

    @property
    def offer(self) -> list[Any]:
        """All that a model is told before the conversation."""
        return [self.instructions, *([tool.name, tool.description, tool.input_schema] for tool in self.offered)]

    def tool(self, name: str | None) -> HttpTool | None:
        return next((tool for tool in self.tools if tool.name == name), None)

    def document(self) -> dict[str, Any]:
        """The stored form. Defaults are left out, so a release that adds a field changes no fingerprint."""
        return self.model_dump(mode="json", exclude_defaults=True)


def fingerprint(document: dict[str, Any]) -> str:
    canonical = rfc8785.dumps(jsontext.map_scalars(document, _representable))
    return f"sha256:{hashlib.sha256(canonical).hexdigest()}"


def _representable(value: Any) -> Any:
    # RFC 8785 has no form for integers from 2^53, and schemas copied from real APIs hold int64 bounds.
    # No capsule can hold a NUL, so this text cannot collide with one that an author wrote.
    return f"\0{value}" if isinstance(value, int) and abs(value) >= 2**53 else value
