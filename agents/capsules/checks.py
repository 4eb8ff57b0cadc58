"""Checks made at publication only. A stored version is never checked again, so it always loads."""

import re
from collections.abc import Iterator

from agents.engine import conditions, policy, schemas
from agents.spec.capsule import CapsuleSpec
from agents.spec.policy import Rule
from agents.spec.tools import PLACEHOLDER, SECRET_REFERENCE, HttpTool
from tenants import jsontext
from tenants.destinations import check_url, host_listed, host_of
from tenants.errors import Fault, pointer, suggestion
from tenants.models import Connection, Secret

_TRANSPORT_HEADERS = ("host", "content-length", "transfer-encoding", "connection", "upgrade")
_URL_PARTS = re.compile(r"(?P<origin>[^/]*//[^/?#]*)?(?P<path>[^?#]*)(?P<rest>.*)", re.DOTALL)


def faults(spec: CapsuleSpec) -> Iterator[Fault]:
    for index, tool in enumerate(spec.tools):
        if spec.tool(tool.name) is not tool:
            yield Fault(f"/tools/{index}/name", f"Two tools are named '{tool.name}'.")
        for fault in _tool_faults(tool):
            yield Fault(f"/tools/{index}{fault.pointer}", fault.detail)
    for index, rule in enumerate(spec.policy.rules):
        if "*" not in rule.tool and not spec.tool(rule.tool):
            hint = suggestion(rule.tool, [tool.name for tool in spec.tools])
            yield Fault(f"/policy/rules/{index}/tool", f"The capsule has no tool '{rule.tool}'.{hint}")
        yield from condition_faults(rule.when, f"/policy/rules/{index}/when")


def condition_faults(source: str | None, place: str, known: frozenset[str] = policy.VARIABLES) -> Iterator[Fault]:
    try:
        if source is not None:
            conditions.compile_expression(source, known)
    except conditions.ConditionError as error:
        detail = f"This condition cannot be used: {error}"
        yield Fault(place, detail if detail.endswith("?") else f"{detail}.")


def warnings(spec: CapsuleSpec) -> Iterator[Fault]:
    """What is allowed, and will probably not do what the author wants."""
    if spec.model and not Connection.objects.filter(name=spec.model.connection).exists():
        hint = suggestion(spec.model.connection, Connection.objects.values_list("name", flat=True))
        yield Fault("/model/connection", f"There is no connection '{spec.model.connection}' yet.{hint}")
    hosts = dict(Secret.objects.values_list("name", "hosts"))
    for index, tool in enumerate(spec.tools):
        for name in tool.secrets:
            if name not in hosts:
                yield Fault(f"/tools/{index}", f"There is no secret '{name}' yet.{suggestion(name, hosts)}")
            elif not host_listed(tool.url, hosts[name]):
                yield Fault(f"/tools/{index}", f"The secret '{name}' may not be sent to {host_of(tool.url)}.")
    for index, rule in enumerate(spec.policy.rules):
        for detail in _undeclared_reads(rule, spec):
            yield Fault(f"/policy/rules/{index}/when", detail)


def _undeclared_reads(rule: Rule, spec: CapsuleSpec) -> Iterator[str]:
    tool = spec.tool(rule.tool)
    if tool and rule.when and not _is_open(tool):
        for name in sorted(conditions.fields_read(rule.when, "args") - _declared(tool).keys()):
            yield f"{tool.name} has no argument '{name}', so this rule will deny.{suggestion(name, _declared(tool))}"


def _tool_faults(tool: HttpTool) -> Iterator[Fault]:
    if broken := schemas.schema_faults(tool.input_schema):
        yield from (Fault(f"/input_schema{fault.pointer}", fault.detail) for fault in broken)
        return
    if tool.input_schema.get("type", "object") != "object":
        yield Fault("/input_schema/type", "A tool's arguments are an object: write `type: object`.")
    yield from (Fault("/url", detail) for detail in _url_faults(tool))
    for field, names in (("url", tool.path_arguments), ("summary", PLACEHOLDER.findall(tool.summary))):
        for name in (name for name in names if name not in _declared(tool) and not _is_open(tool)):
            yield Fault(f"/{field}", f"'{name}' is not in the input schema.{suggestion(name, _declared(tool))}")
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
