"""The dashboard's sections and their pages, each with the permissions of which any one shows it."""

from collections.abc import Callable
from typing import Any

Tab = tuple[str, str, str]

_ANYONE = "view start_runs"
_SECTIONS: dict[str, tuple[str, list[Tab]]] = {
    "Overview": ("layout-dashboard", [("Overview", "overview", _ANYONE)]),
    "Inbox": ("inbox", [("Inbox", "inbox", _ANYONE)]),
    "Runs": (
        "activity",
        [
            ("Runs", "runs", _ANYONE),
            ("Threads", "threads", _ANYONE),
            ("Artifacts", "artifacts", "read_runs start_runs"),
        ],
    ),
    "Capsules": ("box", [("Capsules", "capsules", _ANYONE)]),
    "Policy": ("shield-check", [("Rules", "policy", "read_governance"), ("Explain", "explain", "read_governance")]),
    "Budgets": ("wallet", [("Budgets", "budgets", "read_governance")]),
    "Ledger": (
        "scroll-text",
        [("Entries", "ledger", "audit"), ("Export", "export", "audit"), ("Erasure and retention", "erasure", "audit")],
    ),
    "Emergency stop": ("octagon-x", [("Emergency stop", "stops", "administer")]),
    "Settings": (
        "settings",
        [
            ("Members", "members", "administer"),
            ("Groups", "groups", "read_governance"),
            ("Keys", "keys", "hold_keys"),
            ("Secrets", "secrets", "administer"),
            ("Credentials", "credentials", "administer"),
            ("Connections", "connections", "administer"),
            ("Notifications", "channels", "administer"),
            ("Deliveries", "deliveries", "administer"),
        ],
    ),
}


def of(current: str, may: dict[str, bool], url: Callable[[str], str]) -> dict[str, Any]:
    sections = {
        name: {"name": name, "icon": icon, "tabs": tabs, "current": name == current}
        for name, (icon, pages) in _SECTIONS.items()
        if (tabs := [(label, url(page)) for label, page, needs in pages if any(may[n] for n in needs.split())])
    }
    return {"sections": list(sections.values()), "section": sections.get(current)}
