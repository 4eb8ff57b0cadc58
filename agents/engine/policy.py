"""Policy: may this call run, must a person look at it, or is it denied? And why."""

from dataclasses import dataclass, field
from typing import Any

from agents.engine.conditions import ConditionError, compile_expression
from agents.engine.events import RuleResult
from agents.spec.policy import Effect, Mode, Policy, Rule
from agents.spec.tools import HttpTool
from approvals.quorum import Requirement
from tenants.destinations import host_of

VARIABLES = frozenset({"args", "tool", "user", "metadata"})

_STRICTNESS: dict[Effect, int] = {"allow": 0, "review": 1, "deny": 2}
_RULES_ONLY_TIGHTEN = ("read-only", "deny-write", "locked-down")
_VERBS = {"allow": "allows", "review": "reviews", "deny": "denies"}


@dataclass(frozen=True)
class Opinion:
    effect: Effect
    reason: str
    requirement: Requirement = field(default_factory=Requirement)


@dataclass(frozen=True)
class Verdict:
    effect: Effect
    reason: str
    requirements: tuple[Requirement, ...]
    rules: tuple[RuleResult, ...]


def judge(policy: Policy, tool: HttpTool, arguments: dict[str, Any], run: dict[str, Any]) -> Verdict:
    """`run` holds the variables that describe the run: `user` and `metadata`."""
    variables = {**run, "args": arguments, "tool": _describe(tool)}
    results, opinions = [], []
    for index, rule in enumerate(policy.rules):
        if rule.covers(tool):
            result, opinion = _apply(rule, index, variables)
            results.append(result)
            opinions += [opinion] if opinion else []
    if tool.requires_approval:
        opinions.append(Opinion("review", f"The tool {tool.name} always needs approval."))
    if not opinions or policy.mode in _RULES_ONLY_TIGHTEN:
        opinions.append(mode_opinion(policy.mode, tool))
    effect = max((opinion.effect for opinion in opinions), key=_STRICTNESS.__getitem__)
    deciding = [opinion for opinion in opinions if opinion.effect == effect]
    requirements = dict.fromkeys(opinion.requirement for opinion in deciding if effect == "review")
    return Verdict(effect, " ".join(opinion.reason for opinion in deciding), tuple(requirements), tuple(results))


def mode_opinion(mode: Mode, tool: HttpTool) -> Opinion:
    effect, what = _by_mode(mode, tool)
    return Opinion(effect, f"Mode {mode} {_VERBS[effect]} {what}.")


def _by_mode(mode: Mode, tool: HttpTool) -> tuple[Effect, str]:
    match mode:
        case "allow-all":
            return "allow", "every call"
        case "locked-down":
            return "review", "every call"
        case "supervised" if tool.risk == "critical":
            return "deny", "tools of critical risk"
        case _ if not tool.permissions:
            return "review", "tools that declare no permission"
        case "read-only":
            return ("allow", "reading") if tool.permissions == ("read",) else ("deny", "all but reading")
        case "deny-write":
            return ("deny", "tools that write") if tool.writes else ("allow", "tools that do not write")
        case _ if tool.risk == "high":
            return "review", "tools of high risk"
        case _ if tool.writes:
            return "review", "tools that write"
        case _ if "network" in tool.permissions:
            return "review", "tools that use the network"
    return "allow", "reading"


def _apply(rule: Rule, index: int, variables: dict[str, Any]) -> tuple[RuleResult, Opinion | None]:
    name = f"Rule {index + 1}" + (f" ({rule.when})" if rule.when else "")
    try:
        if rule.when is not None and not compile_expression(rule.when, VARIABLES).holds(variables):
            return RuleResult(rule=index, result="unmatched"), None
    except ConditionError as error:
        return RuleResult(rule=index, result="error"), Opinion("deny", f"{name} cannot be evaluated: {error}.")
    reason = f"{name} {_VERBS[rule.effect]} this call" + (f": {rule.reason.rstrip('.')}." if rule.reason else ".")
    return RuleResult(rule=index, result="matched"), Opinion(rule.effect, reason, rule.requirement)


def _describe(tool: HttpTool) -> dict[str, Any]:
    return {
        "name": tool.name,
        "permissions": list(tool.permissions),
        "risk": tool.risk,
        "method": tool.method,
        "host": host_of(tool.url),
        "secrets": tool.secrets,
    }
