"""JSON as this service reads and writes it: bounded, unambiguous, and always valid Unicode."""

import json
import math
import re
from collections.abc import Callable, Iterator
from typing import Any

from tenants.errors import Fault, Invalid, pointer

MAX_DEPTH = 64
TOO_DEEP = f"The document is nested more than {MAX_DEPTH} levels deep."

Path = tuple[str | int, ...]

_SURROGATE = re.compile("[\ud800-\udfff]")
_UNSTORABLE = re.compile("[\x00\ud800-\udfff]")


def loads(text: str | bytes) -> Any:
    """Parse JSON, refusing what two parsers could read differently: repeated keys, NaN, infinity."""
    try:
        value = json.loads(text, object_pairs_hook=without_repeats)
    except json.JSONDecodeError as error:
        detail = f"This is not valid JSON: {error.msg} (column {error.colno})."
        raise Invalid(Fault("", detail, error.lineno)) from None
    except UnicodeDecodeError as error:
        raise Invalid(Fault("", f"Byte {error.start} is not valid UTF-8. Save the text as UTF-8.")) from None
    except RecursionError:
        raise Invalid(Fault("", TOO_DEEP)) from None
    except ValueError:
        raise Invalid(Fault("", "A number has too many digits.")) from None
    check_bounds(value)
    return value


def dumps(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, allow_nan=False, separators=(",", ":"))


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else dumps(value)


def same(one: Any, other: Any) -> bool:
    """Equal as JSON: unlike in Python, true is not 1."""
    return bool(map_scalars(one, _typed) == map_scalars(other, _typed))


def whole(scalar: Any) -> Any:
    """50.0 as 50."""
    return int(scalar) if isinstance(scalar, float) and scalar.is_integer() else scalar


def _typed(scalar: Any) -> tuple[bool, Any]:
    return isinstance(scalar, bool), scalar


def check_bounds(value: Any) -> None:
    for path, item in walk(value):
        if len(path) > MAX_DEPTH:
            raise Invalid(Fault("", TOO_DEEP))
        if isinstance(item, float) and not math.isfinite(item):
            raise Invalid(Fault(mend(pointer(path)), "NaN and infinity are not allowed."))


def check_storable(value: Any) -> None:
    """Refuse text that a database column cannot hold."""
    for path, item in walk(value):
        for text in (*path[-1:], item):
            if isinstance(text, str) and (found := _UNSTORABLE.search(text)):
                what = "a NUL character" if found[0] == "\x00" else "half of a surrogate pair"
                raise Invalid(Fault(mend(pointer(path)), f"The text contains {what}. Remove it."))


def walk(value: Any) -> Iterator[tuple[Path, Any]]:
    """Every value in a document, containers included, with the path to it."""
    stack: list[tuple[Path, Any]] = [((), value)]
    while stack:
        path, item = stack.pop()
        yield path, item
        if isinstance(item, dict):
            stack.extend(((*path, key), child) for key, child in reversed(item.items()))
        elif isinstance(item, list):
            stack.extend(((*path, index), item[index]) for index in reversed(range(len(item))))


def map_scalars(value: Any, change: Callable[[Any], Any]) -> Any:
    """A copy of a document with `change` applied to every key and every scalar."""
    if isinstance(value, dict):
        return {change(key): map_scalars(item, change) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [map_scalars(item, change) for item in value]
    return change(value)


def map_text(value: Any, change: Callable[[str], Any]) -> Any:
    return map_scalars(value, lambda item: change(item) if isinstance(item, str) else item)


def mend(text: str) -> str:
    """Join surrogate halves that belong together, and replace those that stand alone."""
    if not _SURROGATE.search(text):
        return text
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    result: dict[str, Any] = {}
    for key, item in pairs:
        if key in result:
            raise Invalid(Fault("", f"The key '{mend(key)[:100]}' appears twice in one object."))
        result[key] = item
    return result
