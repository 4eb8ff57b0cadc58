from fnmatch import fnmatchcase
from typing import Literal, Self

from pydantic import Field, model_validator

from agents.spec.tools import Tool
from approvals.quorum import Requirement
from tenants.validation import Document, Whole

Effect = Literal["allow", "review", "deny"]
Mode = Literal["supervised", "read-only", "deny-write", "locked-down", "allow-all"]


class Rule(Document):
    tool: str = Field("*", pattern=r"^[A-Za-z0-9_*-]{1,64}$", description="A tool's name; `*` stands for any text.")
    when: str | None = Field(None, description="A CEL condition. Without one the rule always matches.")
    effect: Effect
    reason: str | None = Field(None, max_length=500, description="Shown to approvers, or to the model on a denial.")
    quorum: Whole = Field(1, ge=1, le=20, description="How many different people must approve.")
    four_eyes: bool = Field(False, description="Whoever asked for the run cannot decide.")

    @model_validator(mode="after")
    def _only_reviews_have_approvers(self) -> Self:
        if self.effect != "review" and self.requirement != Requirement():
            raise ValueError("Only a rule with `effect: review` can say who approves.")
        return self

    @property
    def requirement(self) -> Requirement:
        return Requirement(quorum=self.quorum, four_eyes=self.four_eyes)

    def covers(self, tool: Tool) -> bool:
        return fnmatchcase(tool.name, self.tool)


class Policy(Document):
    mode: Mode = "supervised"
    rules: tuple[Rule, ...] = Field((), max_length=200)
