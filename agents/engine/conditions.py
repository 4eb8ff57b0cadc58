"""CEL expressions that tenants write: checked at publication, bounded when they run.

The evaluator holds the GIL, so nothing may be allowed in that could take long.
"""

import re
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise
from typing import Any

import cel

from agents.engine import arithmetic, effort, patterns
from tenants import jsontext
from tenants.errors import suggestion

MAX_LENGTH = 2000
MAX_NESTING = 16
MAX_ARITHMETIC = 32
MAX_WORK = 500_000_000

_TOKEN = re.compile(
    r"""(?P<comment>//[^\n]*)
      | (?P<text>(?:[bB]?[rR]|[rR][bB])(?:\"\"\".*?\"\"\"|'''.*?'''|"[^"]*"|'[^']*')
          | [bB]?(?:\"\"\"(?:\\.|.)*?\"\"\"|'''(?:\\.|.)*?'''|"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'))
      | (?P<number>0[xX][0-9a-fA-F]+[uU]?|\d*\.?\d+(?:[eE][+-]?\d+)?[uU]?)
      | (?P<name>[A-Za-z_]\w*)
      | (?P<sign>[<>=!]=|&&|\|\||\S)""",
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
_OWN_FUNCTIONS: dict[str, Any] = {"own_matches": patterns.search, **arithmetic.FUNCTIONS}


class ConditionError(Exception):
    pass


@dataclass(frozen=True)
class Expression:
    source: str
    program: Any
    variables: frozenset[str]
    mentions: int
    loops: bool

    def evaluate(self, variables: dict[str, Any]) -> Any:
        try:
            with effort.bounded():
                return self._evaluate(variables)
        except effort.Exhausted as error:
            raise ConditionError(str(error)) from None

    def _evaluate(self, variables: dict[str, Any]) -> Any:
        used = {name: variables[name] for name in self.variables}
        if self.loops:
            self._check_work(used)
        functions = _OWN_FUNCTIONS | {name: value for name, value in variables.items() if callable(value)}
        # These errors are recorded, and a run's context is not.
        private = "context" in used
        try:
            return self.program.execute(cel.Context(variables=used, functions=functions))
        except KeyError as error:
            named = not private or str(error).strip("'") in self.source
            raise ConditionError(f"there is no field {error}" if named else "a key is missing") from None
        except (KeyboardInterrupt, SystemExit):
            raise
        except BaseException as error:  # A Rust panic is not an Exception.
            cause = re.sub(
                r"^(Function '\w+' error: |Python function call failed: |\w+Error: |Exhausted: )+", "", str(error)
            )
            cause = "a value has the wrong type or form" if private else cause
            raise ConditionError(cause.split(". ")[0].rstrip(".")) from None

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
    """`known` names the variables, and any functions, that the caller will supply."""
    if len(source) > MAX_LENGTH:
        raise ConditionError(f"it is longer than {MAX_LENGTH:,} characters")
    tokens = [(str(m.lastgroup), m[0]) for m in _TOKEN.finditer(source) if m.lastgroup != "comment"]
    loop_variables = _check_shape(tokens)
    program = _parse(source)
    for name in set(program.variables()) - known - loop_variables - _TYPES:
        hint = suggestion(name, known) or f" It can use: {', '.join(sorted(known))}."
        raise ConditionError(f"there is no variable '{name}'.{hint}".rstrip("."))
    for name in {name for name in program.functions() if name.isidentifier()} - _FUNCTIONS - known:
        raise ConditionError(f"there is no function '{name}'.{suggestion(name, _FUNCTIONS)}".rstrip("."))
    _check_patterns(tokens)
    words = ["own_matches" if (a, b) == ("matches", "(") else a for a, b in pairwise([*(t for _, t in tokens), ""])]
    return Expression(
        source,
        program=_parse(arithmetic.rewrite(words)),
        variables=known.intersection(program.variables()),
        mentions=max(1, sum(text in known for _, text in tokens)),
        loops=bool(loop_variables),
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
    if sum(word in arithmetic.SIGNS for word in words) > MAX_ARITHMETIC:
        raise ConditionError(f"it has more than {MAX_ARITHMETIC} arithmetic signs")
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
