"""Decimal arithmetic for CEL.

CEL refuses `19.5 + 1`, rounds `5 / 2` down and finds `0.1 + 0.2 > 0.3`; a rule about money can afford none of that.
Its operators cannot be overloaded, so an expression is rewritten to call functions: `a + b` to `own_add(a, b)`.
"""

import operator
from collections.abc import Callable, Iterator
from decimal import Decimal
from typing import Any

_SUMS = {"+": "add", "-": "sub"}
_PRODUCTS = {"*": "mul", "/": "truediv", "%": "mod"}
SIGNS = _SUMS | _PRODUCTS
_LOOSER = frozenset({",", ":", "?", "||", "&&", "==", "!=", "<", "<=", ">", ">=", "in"})
_CLOSING = {"(": ")", "[": "]", "{": "}"}


def as_number(amount: Decimal) -> int | float:
    """The double nearest to a decimal of up to 15 digits is the one that its literal gives, so they compare equal."""
    return int(amount) if amount == amount.to_integral_value() and abs(amount) < 2**63 else float(amount)


def _function(sign: str) -> Callable[[Any, Any], Any]:
    apply = getattr(operator, SIGNS[sign])

    def calculate(left: Any, right: Any) -> Any:
        numbers = [type(value) in (int, float) for value in (left, right)]
        try:
            if all(numbers):
                return as_number(apply(Decimal(repr(left)), Decimal(repr(right))))
            # Text, lists and times keep their own `+` and `-`.
            if sign in _SUMS and not any(numbers) and not isinstance(left, bool):
                return apply(left, right)
        except (ArithmeticError, TypeError):
            pass
        raise ValueError(f"`{sign}` has no result for these values")

    return calculate


FUNCTIONS = {f"own_{name}": _function(sign) for sign, name in SIGNS.items()}


def rewrite(words: list[str]) -> str:
    """`words` are the tokens of a valid expression."""
    return _group(iter(words), "")


def _group(words: Iterator[str], closing: str) -> str:
    pieces: list[str] = []
    term: list[str] = []
    for word in words:
        if word == closing:
            break
        if word in _LOOSER:
            pieces += [_term(term), word]
            term = []
        else:
            term.append(word + _group(words, _CLOSING[word]) + _CLOSING[word] if word in _CLOSING else word)
    return " ".join([*pieces, _term(term)])


def _term(items: list[str]) -> str:
    """Split at the last of the loosest operators. A sign that follows another is a minus sign, not a subtraction."""
    for signs in (_SUMS, _PRODUCTS):
        for index in range(len(items) - 1, 0, -1):
            if items[index] in signs and items[index - 1] not in SIGNS:
                return f"own_{signs[items[index]]}({_term(items[:index])}, {_term(items[index + 1 :])})"
    return " ".join(items)
