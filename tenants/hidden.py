"""Characters that a reader cannot see, or that reorder their neighbours. Approvers must see what is there."""

import unicodedata

_CATEGORIES = ("Cc", "Cf", "Zl", "Zp")


def spell_out(text: str) -> str:
    return "".join(
        f"\\u{{{ord(c):04x}}}" if unicodedata.category(c) in _CATEGORIES and c not in "\n\t" else c for c in text
    )
