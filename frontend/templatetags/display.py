"""Filters for showing what users, models and tools wrote. Each returns plain text, which Django then escapes."""

import json
from typing import Any

from django import template

from tenants.hidden import spell_out

register = template.Library()

_TONES = {
    "good": {"completed", "approved"},
    "warn": {"waiting_approval", "waiting_input", "needs_reconciliation", "cancel_requested", "pending", "medium"},
    "bad": {"failed", "timed_out", "denied", "high", "critical"},
    "busy": {"running", "waiting_children"},
}


@register.filter
def visible(text: Any) -> str:
    return spell_out(str(text))


@register.filter
def pretty(value: Any) -> str:
    return visible(value if isinstance(value, str) else json.dumps(value, indent=2, ensure_ascii=False))


@register.filter
def editable(value: Any) -> str:
    """JSON that reads back as it was, with hidden characters as escapes."""
    text = json.dumps(value, indent=2, ensure_ascii=False)
    return text if spell_out(text) == text else json.dumps(value, indent=2)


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
