"""Regular expressions that tenants write. RE2 matches in linear time, so none can stall a worker."""

from functools import lru_cache
from typing import Any

import re2

_OPTIONS = re2.Options()
_OPTIONS.log_errors = False
_OPTIONS.max_mem = 2 * 2**20


@lru_cache(maxsize=256)
def compile_pattern(pattern: str) -> Any:
    try:
        return re2.compile(pattern, _OPTIONS)
    except re2.error as error:
        reason = error.args[0].decode(errors="replace")
        raise ValueError(
            f"the pattern is not valid RE2, which has no look-around or back-references ({reason})"
        ) from None


def search(text: str, pattern: str) -> bool:
    return compile_pattern(pattern).search(text) is not None
