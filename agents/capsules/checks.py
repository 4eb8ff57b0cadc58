"""Checks made at publication only. A stored version is never checked again, so it always loads."""

import re
from collections.abc import Iterator, Sequence

from agents import inforce
from agents.engine import arguments, asides, conditions, guardrails, patterns, policy, schemas
from agents.providers import prices
from agents.spec import summaries
from agents.spec.capsule import CapsuleSpec
from agents.spec.models import FREE_TOOL_CHOICES, Candidate
from agents.spec.policy import Guardrail
from agents.spec.tools import PLACEHOLDER, SECRET_REFERENCE, HttpTool, Purpose
from tenants import jsontext
from tenants.destinations import check_url, origin_of
from tenants.errors import Fault, pointer, suggestion
from tenants.models import Tenant

_TRANSPORT_HEADERS = ("host", "content-length", "transfer-encoding", "connection", "upgrade")
_URL_PARTS = re.compile(r"(?P<origin>[^/]*//[^/?#]*)?(?P<path>[^?#]*)(?P<rest>.*)", re.DOTALL)


def faults(spec: CapsuleSpec, tenant: Tenant) -> Iterator[Fault]:
    for index, tool in enumerate(spec.tools):
        if spec.tool(tool.name) is not tool:
            yield Fault(f"/tools/{index}/name", f"Two tools are named '{tool.name}'.")
        for fault in list(_tool_faults(tool)) or (*_aside_faults(tool), *_rollback_faults(tool, spec)):
            yield Fault(f"/tools/{index}{fault.pointer}", fault.detail)
    for index, rule in enumerate(spec.policy.rules):
        yield from _unknown_tools(rule.tool, spec, f"/policy/rules/{index}/tool")
        yield from condition_faults(rule.when, f"/policy/rules/{index}/when")
    for index, guardrail in enumerate(spec.guardrails):
        yield from _unknown_tools(guardrail.tool, spec, f"/guardrails/{index}/tool")
    yield from guardrail_faults(spec.guardrails)
    offered = [tool.name for tool in spec.offered]
    for place, model in models_of(spec):
        if model.tool_choice not in (known := [*FREE_TOOL_CHOICES, *offered] if offered else ["auto", "none"]):
            yield Fault(f"{place}/tool_choice", f"Give one of: {', '.join(known)}.")
    own_cap = spec.limits.max_cost is not None
    capped = own_cap or any(budget.counts(None) for budget in inforce.of(tenant).budgets_of(spec.name).values())
    if capped and (problem := lacking_price(spec)):
        yield Fault("/limits/max_cost" if own_cap else "/model/name", problem)


def lacking_price(spec: CapsuleSpec) -> str | None:
    for model in spec.model.in_order if spec.model else ():
        if prices.of_model(model) is None:
            return (
                f"The cost of '{spec.name}' cannot be capped, because its model '{model.name}' has no known price. "
                f"An admin can give one in the `prices` of the connection '{model.connection}'."
            )
    return None


def models_of(spec: CapsuleSpec) -> Iterator[tuple[str, Candidate]]:
    """Each with its pointer."""
    for index, model in enumerate(spec.model.in_order if spec.model else ()):
        yield f"/model/candidates/{index - 1}" if index else "/model", model


def guardrail_faults(given: Sequence[Guardrail]) -> Iterator[Fault]:
    for index, guardrail in enumerate(given):
        yield from condition_faults(guardrail.when, f"/guardrails/{index}/when", guardrails.VARIABLES)
        try:
            if guardrail.pattern and patterns.search("", guardrail.pattern):
                raise ValueError("the pattern matches empty text, so it is found everywhere")
        except ValueError as error:
            yield Fault(f"/guardrails/{index}/pattern", f"This cannot be used: {error}.")


def condition_faults(source: str | None, place: str, known: frozenset[str] = policy.VARIABLES) -> Iterator[Fault]:
    try:
        if source is not None:
            conditions.compile_expression(source, known)
    except conditions.ConditionError as error:
        detail = f"This condition cannot be used: {error}"
        yield Fault(place, detail if detail.endswith("?") else f"{detail}.")


def may_take(tool: HttpTool, name: str) -> bool:
    return name in _declared(tool) or name in tool.fixed or _is_open(tool)


def _unknown_tools(names: Sequence[str], spec: CapsuleSpec, place: str) -> Iterator[Fault]:
    for name in (name for name in names if "*" not in name and not spec.tool(name)):
        yield Fault(place, f"The capsule has no tool '{name}'.{suggestion(name, [tool.name for tool in spec.tools])}")


def _aside_faults(tool: HttpTool) -> Iterator[Fault]:
    if (tool.recovers_by == "probe") != bool(tool.probe):
        yield Fault("/probe", "`recovery: probe` and `probe` go together. Give both, or neither.")
    purposes: tuple[Purpose, ...] = ("dry_run", "probe")
    for purpose in (purpose for purpose in purposes if getattr(tool, purpose)):
        aside = tool.aside(purpose)
        if found := list(_request_faults(aside)):
            yield from (Fault(f"/{purpose}{fault.pointer}", fault.detail) for fault in found)
        elif origin_of(aside.url) != origin_of(tool.url) or aside.url[:5].lower() != tool.url[:5].lower():
            yield Fault(f"/{purpose}/url", "It is sent with the tool's headers, so it must go to the same server.")
        elif (aside.method, aside.url, aside.fixed) == (tool.method, tool.url, tool.fixed):
            yield Fault(f"/{purpose}", "This is the tool's own request, so it would have the tool's effect.")
    for finding in asides.FINDINGS if tool.probe else ():
        yield from condition_faults(getattr(tool.probe, finding), f"/probe/{finding}", asides.PROBE_VARIABLES)


def _rollback_faults(tool: HttpTool, spec: CapsuleSpec) -> Iterator[Fault]:
    if tool.rollback is None:
        return
    yield from _unknown_tools([tool.rollback.tool], spec, "/rollback/tool")
    undoing = spec.tool(tool.rollback.tool)
    for name, source in tool.rollback.arguments.items():
        place = pointer(("rollback", "arguments", name))
        yield from condition_faults(source, place, arguments.ROLLBACK_VARIABLES)
        if undoing and not schemas.schema_faults(undoing.input_schema) and not may_take(undoing, name):
            yield Fault(place, f"{undoing.name} has no argument '{name}'.{suggestion(name, _declared(undoing))}")


def _tool_faults(tool: HttpTool) -> Iterator[Fault]:
    if broken := schemas.schema_faults(tool.input_schema):
        yield from (Fault(f"/input_schema{fault.pointer}", fault.detail) for fault in broken)
        return
    if tool.input_schema.get("type", "object") != "object":
        yield Fault("/input_schema/type", "A tool's arguments are an object: write `type: object`.")
    yield from _request_faults(tool)
    try:
        yield from _undeclared(list(summaries.names_used(tool.summary)), tool, "/summary")
    except ValueError as error:
        yield Fault("/summary", str(error))


def _undeclared(names: Sequence[str], tool: HttpTool, place: str) -> Iterator[Fault]:
    for name in (name for name in names if not may_take(tool, name)):
        yield Fault(place, f"'{name}' is not in the input schema.{suggestion(name, _declared(tool))}")


def _request_faults(tool: HttpTool) -> Iterator[Fault]:
    yield from (Fault("/url", detail) for detail in _url_faults(tool))
    yield from _undeclared(tool.path_arguments, tool.model_copy(update={"fixed": {}}), "/url")
    for name, value in tool.headers.items():
        if name.lower() in _TRANSPORT_HEADERS:
            yield Fault(pointer(("headers", name)), "This header is set by the HTTP client.")
        elif not value.isprintable():
            yield Fault(pointer(("headers", name)), "A header cannot hold line breaks or control characters.")
    for path, value in jsontext.walk({"url": tool.url, "headers": tool.headers, "fixed": tool.fixed}):
        if isinstance(value, str) and re.search(r"\$\{+\s*secret", SECRET_REFERENCE.sub("", value)):
            yield Fault(pointer(path), "Name a secret as `${secrets.NAME}`.")


def _url_faults(tool: HttpTool) -> Iterator[str]:
    parts = _URL_PARTS.fullmatch(tool.url)
    assert parts is not None
    if "{" in (parts["origin"] or ""):
        yield "The host must be written out: arguments and secrets cannot be a part of it."
        return
    try:
        check_url(tool.url)
    except ValueError as error:
        yield str(error)
    if PLACEHOLDER.search(parts["rest"]):
        yield "`{name}` works in the path only. For GET and DELETE, the other arguments are added to the query."
    if "#" in tool.url:
        yield "A fragment (`#`) is never sent to a server. Remove it, or write it as %23."


def _declared(tool: HttpTool) -> dict[str, object]:
    return dict(tool.input_schema.get("properties", {}))


def _is_open(tool: HttpTool) -> bool:
    """Whether the schema can admit names that are not in its own `properties`."""
    schema = tool.input_schema
    return schema.get("additionalProperties", False) is not False or bool(
        {"$ref", "allOf", "anyOf", "oneOf"} & {*schema}
    )
