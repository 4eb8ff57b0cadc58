"""Filters for showing what users, models and tools wrote. Each returns plain text, which Django then escapes."""

import json
import unicodedata
from typing import Any

from django import template

register = template.Library()

_TONES = {
    "good": {"completed", "approved"},
    "warn": {"waiting_approval", "waiting_input", "needs_reconciliation", "cancel_requested", "pending", "medium"},
    "bad": {"failed", "timed_out", "denied", "high", "critical"},
    "busy": {"running", "waiting_children"},
}


@register.filter
def visible(text: Any) -> str:
    """Spell out characters that are invisible or that reorder their neighbours: approvers must see what is there."""
    return "".join(
        f"\\u{{{ord(c):04x}}}" if unicodedata.category(c) in ("Cc", "Cf", "Zl", "Zp") and c not in "\n\t" else c
        for c in str(text)
    )


@register.filter
def pretty(value: Any) -> str:
    return visible(value if isinstance(value, str) else json.dumps(value, indent=2, ensure_ascii=False))


@register.filter
def words(name: Any) -> str:
    return str(name).replace("_", " ").capitalize()


@register.filter
def tone(name: Any) -> str:
    return next((tone for tone, names in _TONES.items() if name in names), "quiet")


@register.filter
def duration(ms: int) -> str:
    if ms < 1000:
        return f"{ms} ms"
    if ms < 120_000:
        return f"{ms / 1000:.1f} s"
    return f"{ms // 60_000} min" if ms < 7_200_000 else f"{ms / 3_600_000:.1f} h"
