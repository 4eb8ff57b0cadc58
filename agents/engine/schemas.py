"""Checking values against JSON Schemas that tenants write, with bounded work and no fetching."""

from collections.abc import Callable, Iterator
from contextvars import ContextVar
from fractions import Fraction
from itertools import count, islice
from typing import Any

from jsonschema import Draft202012Validator, ValidationError, validators
from jsonschema.exceptions import best_match
from referencing import Registry
from referencing.exceptions import Unresolvable
from referencing.jsonschema import DRAFT202012

from agents.engine import patterns
from tenants import jsontext
from tenants.errors import Fault, pointer

MAX_CHECKS = 50_000

Keyword = Callable[[Any, Any, Any, Any], Iterator[ValidationError] | None]

_checks: ContextVar[Iterator[int]] = ContextVar("checks")


class _TooMuchWork(Exception):
    pass


def schema_faults(schema: dict[str, Any]) -> list[Fault]:
    """What is wrong with a schema itself."""
    if error := best_match(Draft202012Validator(Draft202012Validator.META_SCHEMA).iter_errors(schema)):
        return [Fault(pointer(error.absolute_path), f"This is not valid JSON Schema: {error.message[:300]}.")]
    resolver = Registry().resolver_with_root(DRAFT202012.create_resource(schema))
    faults = []
    for path, value in jsontext.walk(schema):
        keyword = path[-1] if path and path[-2:-1] != ("properties",) else None
        try:
            if keyword == "patternProperties":
                raise ValueError("`patternProperties` is not supported; use `propertyNames` and `additionalProperties`")
            if keyword == "pattern" and isinstance(value, str):
                patterns.compile_pattern(value)
            if keyword in ("$ref", "$dynamicRef") and isinstance(value, str):
                resolver.lookup(value)
        except Unresolvable:
            faults.append(Fault(pointer(path), "This reference points at nothing in the schema. None is ever fetched."))
        except ValueError as error:
            faults.append(Fault(pointer(path), f"This cannot be used: {error}."))
    return faults


def with_defaults(schema: Any, value: Any) -> Any:
    """`value`, with each missing property that has a `default`, at any depth of `properties`."""
    if not (isinstance(schema, dict) and isinstance(value, dict)):
        return value
    filled = dict(value)
    for name, part in schema.get("properties", {}).items():
        if name in value or (isinstance(part, dict) and "default" in part):
            filled[name] = with_defaults(part, value[name] if name in value else part["default"])
    return filled


def violations(schema: dict[str, Any], value: Any, *, closed: bool = True) -> list[Fault]:
    """The first few ways in which `value` breaks the schema. If `closed`, undeclared top-level names are one."""
    closing = {"unevaluatedProperties": False} if closed and "additionalProperties" not in schema else {}
    validator = _Validator(closing | _without_dialect(schema), registry=Registry())
    _checks.set(count())
    try:
        errors = list(islice(validator.iter_errors(value), 5))
    except (_TooMuchWork, RecursionError):
        return [Fault("", f"Checking this against the schema takes more than {MAX_CHECKS:,} steps")]
    except (Unresolvable, ArithmeticError, TypeError, AttributeError) as error:
        return [Fault("", f"The schema cannot be applied ({type(error).__name__})")]
    # A declared name whose value is wrong also counts as unevaluated, which would only mislead.
    errors = [error for error in errors if error.validator != "unevaluatedProperties"] or errors
    return [Fault(pointer(e.absolute_path), e.message[-300:].replace("Unevaluated", "Undeclared")) for e in errors]


def _without_dialect(schema: Any) -> Any:
    """With `$schema`, jsonschema would switch to its own validator and leave our bounds behind."""
    if isinstance(schema, dict):
        return {k: _without_dialect(v) for k, v in schema.items() if k != "$schema" or not isinstance(v, str)}
    return [_without_dialect(item) for item in schema] if isinstance(schema, list) else schema


def _pattern(validator: Any, pattern: str, value: Any, schema: Any) -> Iterator[ValidationError]:
    if isinstance(value, str) and not patterns.search(value, pattern):
        yield ValidationError(f"{value!r} does not match {pattern!r}")


def _multiple_of(validator: Any, unit: float, value: Any, schema: Any) -> Iterator[ValidationError]:
    # In binary floats 19.99 is no multiple of 0.01.
    if validator.is_type(value, "number") and Fraction(str(value)) % Fraction(str(unit)):
        yield ValidationError(f"{value!r} is not a multiple of {unit}")


def _counted(keyword: Keyword) -> Keyword:
    def check(validator: Any, setting: Any, value: Any, schema: Any) -> Iterator[ValidationError] | None:
        if next(_checks.get()) > MAX_CHECKS:
            raise _TooMuchWork
        return keyword(validator, setting, value, schema)

    return check


_KEYWORDS: dict[str, Any] = {**Draft202012Validator.VALIDATORS, "pattern": _pattern, "multipleOf": _multiple_of}
_Validator: Any = validators.extend(  # type: ignore[no-untyped-call]
    Draft202012Validator, {name: _counted(keyword) for name, keyword in _KEYWORDS.items()}
)
