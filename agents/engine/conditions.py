"""CEL expressions that tenants write: checked at publication, bounded when they run.

The evaluator holds the GIL, so nothing may be allowed in that could take long.
"""

import re
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import cel

from agents.engine import patterns
from tenants import jsontext
from tenants.errors import suggestion

MAX_LENGTH = 2000
MAX_NESTING = 16
MAX_WORK = 500_000_000

_TOKEN = re.compile(
    r"""(?P<comment>//[^\n]*)
      | (?P<text>(?:[bB]?[rR]|[rR][bB])(?:\"\"\".*?\"\"\"|'''.*?'''|"[^"]*"|'[^']*')
          | [bB]?(?:\"\"\"(?:\\.|.)*?\"\"\"|'''(?:\\.|.)*?'''|"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'))
      | (?P<number>0[xX][0-9a-fA-F]+[uU]?|\d*\.?\d+(?:[eE][+-]?\d+)?[uU]?)
      | (?P<name>[A-Za-z_]\w*)
      | (?P<sign>\S)""",
    re.VERBOSE | re.DOTALL,
)
_LOOPS = frozenset({"all", "exists", "exists_one", "existsOne", "filter", "map"})
_TYPES = frozenset({"int", "uint", "double", "string", "bytes", "bool", "list", "map", "type", "null_type"})
_TIME_PARTS = ("FullYear", "Month", "Date", "DayOfMonth", "DayOfWeek", "DayOfYear", "Hours", "Minutes", "Seconds")
_FUNCTIONS = frozenset(
    {"size", "contains", "startsWith", "endsWith", "matches", "type", "dyn", "timestamp", "duration"}
    | {"int", "uint", "double", "string", "bytes"}
    | {f"get{part}" for part in _TIME_PARTS}
)
_OWN_FUNCTIONS: dict[str, Any] = {
    "own_matches": patterns.search,
    "own_size": lambda value: float(len(value)),
    "own_int": lambda value: float(int(value)),
}


class ConditionError(Exception):
    pass


@dataclass(frozen=True)
class Expression:
    program: Any
    variables: frozenset[str]
    mentions: int
    loops: bool
    decimal: bool

    def evaluate(self, variables: dict[str, Any]) -> Any:
        used = {name: variables[name] for name in self.variables}
        if self.loops:
            self._check_work(used)
        if self.decimal:
            used = jsontext.map_scalars(used, _as_double)
        try:
            return self.program.execute(cel.Context(variables=used, functions=_OWN_FUNCTIONS))
        except KeyError as error:
            raise ConditionError(f"there is no field {error}") from None
        except (KeyboardInterrupt, SystemExit):
            raise
        except BaseException as error:  # A Rust panic is not an Exception.
            raise ConditionError(str(error).split(". ")[0].rstrip(".")) from None

    def holds(self, variables: dict[str, Any]) -> bool:
        result = self.evaluate(variables)
        if not isinstance(result, bool):
            raise ConditionError("its result is not true or false")
        return result

    def _check_work(self, used: dict[str, Any]) -> None:
        """A loop can pass over every value for each item, once for each mention of a variable."""
        items = max((len(v) for _, v in jsontext.walk(used) if isinstance(v, list | dict)), default=1)
        size = len(jsontext.dumps(used))
        if max(items, MAX_LENGTH // 20) * (size + MAX_LENGTH) * self.mentions**2 > MAX_WORK:
            raise ConditionError(f"its data is too large to loop over ({items:,} items in {size:,} bytes)")


@lru_cache(maxsize=4096)
def compile_expression(source: str, known: frozenset[str]) -> Expression:
    if len(source) > MAX_LENGTH:
        raise ConditionError(f"it is longer than {MAX_LENGTH:,} characters")
    tokens = [(str(m.lastgroup), m[0]) for m in _TOKEN.finditer(source) if m.lastgroup != "comment"]
    loop_variables = _check_shape(tokens)
    program = _parse(source)
    for name in set(program.variables()) - known - loop_variables - _TYPES:
        hint = suggestion(name, known) or f" It can use: {', '.join(sorted(known))}."
        raise ConditionError(f"there is no variable '{name}'.{hint}".rstrip("."))
    for name in {name for name in program.functions() if name.isidentifier()} - _FUNCTIONS:
        raise ConditionError(f"there is no function '{name}'.{suggestion(name, _FUNCTIONS)}".rstrip("."))
    _check_patterns(tokens)
    decimal = _does_arithmetic(tokens)
    return Expression(
        program=_parse(_rewrite(source, decimal=decimal)),
        variables=known.intersection(program.variables()),
        mentions=max(1, sum(text in known for _, text in tokens)),
        loops=bool(loop_variables),
        decimal=decimal,
    )


def fields_read(source: str, variable: str) -> set[str]:
    """The names that follow `variable.` in an expression."""
    words = [m[0] for m in _TOKEN.finditer(source)]
    return {words[i + 2] for i in range(len(words) - 2) if words[i : i + 2] == [variable, "."]} - _FUNCTIONS - _LOOPS


def _parse(source: str) -> Any:
    try:
        return cel.compile(source)
    except ValueError as error:
        found = re.search(r"<input>:\d+:(\d+): ([^\n]*)", str(error))
        place = f" at column {found[1]}: {found[2][:200]}" if found else ""
        raise ConditionError(f"it is not valid CEL{place}") from None


def _check_shape(tokens: list[tuple[str, str]]) -> set[str]:
    """Refuse what grows faster than its data. Returns the variables that loops declare."""
    words = ["", "", *(text for _, text in tokens), ""]
    open_brackets: list[bool] = []
    loops: list[tuple[str, str]] = []
    for index, word in enumerate(words):
        if word in ("(", "[", "{"):
            is_loop = word == "(" and words[index - 1] in _LOOPS and words[index - 2] == "."
            if is_loop and any(open_brackets):
                raise ConditionError("it has a loop inside a loop, which could stall a worker")
            if is_loop:
                loops.append((words[index - 1], words[index + 1]))
            open_brackets.append(is_loop)
        elif word in (")", "]", "}") and open_brackets:
            open_brackets.pop()
        if len(open_brackets) > MAX_NESTING:
            raise ConditionError(f"its brackets are nested more than {MAX_NESTING} deep")
    if sum(name == "map" for name, _ in loops) > 1:
        raise ConditionError("it uses `map` more than once, which could stall a worker")
    return {variable for _, variable in loops}


def _check_patterns(tokens: list[tuple[str, str]]) -> None:
    for index in (i for i, token in enumerate(tokens) if token == ("name", "matches")):
        match tokens[index + 1 : index + 4]:
            case [(_, "("), ("text", literal), (_, ")")]:
                try:
                    patterns.compile_pattern(_parse(literal).execute({}))
                except ValueError as error:
                    raise ConditionError(str(error)) from None
            case [(_, "("), *_]:
                raise ConditionError("`matches` takes one pattern, written out: `args.name.matches('^a')`")


def _does_arithmetic(tokens: list[tuple[str, str]]) -> bool:
    """`%` is defined for whole numbers only, so an expression with it keeps CEL's own rules."""
    words = [text for _, text in tokens]
    binary = {words[i] for i in range(1, len(tokens)) if tokens[i - 1][0] != "sign" or words[i - 1] in (")", "]")}
    return "%" not in words and not binary.isdisjoint("+-*/")


def _rewrite(source: str, *, decimal: bool) -> str:
    """CEL refuses `19.5 + 1` and rounds `5 / 2` down, while JSON has one kind of number.

    So where an expression does arithmetic, every number outside a `[subscript]` becomes a double.
    """
    subscripts: list[bool] = []
    previous = "("

    def change(token: re.Match[str]) -> str:
        nonlocal previous
        word, before = token[0], previous
        previous = word
        if word == "[":
            subscripts.append(before != "in" and (before in ")]" or before.isidentifier()))
        elif word == "]":
            subscripts.pop()
        as_double = decimal and not any(subscripts)
        called = source[token.end() :].lstrip().startswith("(")
        if called and (word == "matches" or (as_double and word in ("size", "int"))):
            return f"own_{word}"
        return f"{word}.0" if as_double and word.isdigit() and int(word) < 2**53 else word

    return _TOKEN.sub(change, source)


def _as_double(value: Any) -> Any:
    return float(value) if type(value) is int and abs(value) < 2**53 else value
