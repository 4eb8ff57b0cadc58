"""Who may vote, and when the votes are enough. Pure, so that the engine can count them too."""

from collections.abc import Collection, Sequence
from typing import Literal

from pydantic import BaseModel, ConfigDict

Decision = Literal["approve", "deny"]


class Requirement(BaseModel):
    """What one review rule asks for. A request is approved when all of its requirements are met."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    quorum: int = 1
    four_eyes: bool = False


def obstacle(requirement: Requirement, actor: str, *, is_person: bool, involved: Collection[str]) -> str | None:
    """Why this actor's vote does not count towards the requirement, or None if it does."""
    if not is_person and (requirement.quorum > 1 or requirement.four_eyes):
        return "This request needs people to decide it, and a service key is not a person."
    if requirement.four_eyes and actor in involved:
        return "This request needs a second pair of eyes: whoever asked for it cannot decide it."
    return None


def satisfied(requirements: Sequence[Requirement], approvals: Collection[Collection[int]]) -> bool:
    """`approvals` has one item for each distinct approver: the requirements that their vote counts for."""
    return all(
        sum(index in counted for counted in approvals) >= requirement.quorum
        for index, requirement in enumerate(requirements)
    )
