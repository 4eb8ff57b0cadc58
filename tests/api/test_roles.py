import json

import pytest

from tests.support.client import asks, refund
from tests.support.routes import TENANT_ROUTES, furnish

READERS = "developer approver auditor viewer"
# Besides owners and admins, who may use everything.
ALLOWED = {
    **dict.fromkeys(
        ["capsules_list", "capsules_read", "capsules_versions", "capsules_read_version"], f"{READERS} caller"
    ),
    **dict.fromkeys(["runs_list", "approvals_list"], f"{READERS} caller"),
    **dict.fromkeys(["runs_read", "runs_events", "runs_calls", "approvals_read", "keys_list", "keys_create"], READERS),
    **dict.fromkeys(
        ["capsules_publish", "capsules_activate", "runs_cancel", "secrets_list", "connections_list"], "developer"
    ),
    **dict.fromkeys(["approvals_decide", "approvals_make_token", "runs_reconcile"], "approver"),
    "runs_start": "developer caller",
    "ledger_entries": "auditor",
}


@pytest.mark.parametrize("role", ["admin", "developer", "approver", "auditor", "caller", "viewer"])
def test_each_role_against_each_route(api, target, role):
    things, member = furnish(api, target), api.member(role)
    # Whatever ends or removes a thing goes last, so that the others still find it.
    order = {"runs_cancel": 2, "approvals_decide": 1}
    routes = sorted(TENANT_ROUTES, key=lambda route: order.get(route.name, route.method == "DELETE"))
    statuses = {}
    for route in routes:
        if route.name == "runs_cancel":
            things["run"] = api.start()["id"]
        statuses[route.name] = route.send(member, things).status_code
    expected = {name for name in statuses if role == "admin" or role in ALLOWED.get(name, "").split()}
    assert {name for name, status in statuses.items() if status < 300} == expected
    assert {status for name, status in statuses.items() if name not in expected} <= {403, 404}


@pytest.mark.parametrize("role", ["viewer", "auditor"])
def test_a_role_without_content_sees_none_on_any_route(api, target, role):
    api.deploy(target, asks(refund(order_id="MARKER")), {"text": "MARKER"}, instructions="MARKER")
    run = api.start(input="MARKER", title="MARKER", user="MARKER", source="MARKER", metadata={"a": "MARKER"})
    api.decide(api.approval(run), "deny", note="MARKER")
    api.settle(run)
    paths = ["runs", "approvals", "capsules/refunds", *(f"runs/{run['id']}{end}" for end in ("", "/calls", "/events"))]
    member = api.member(role)
    for path in paths:
        assert "MARKER" in json.dumps(api.get(path))
        assert "MARKER" not in json.dumps(member.get(path))
    stream = member.send("GET", paths[-1], headers={"Accept": "text/event-stream"}).text
    assert "run.completed" in stream
    assert "MARKER" not in stream


def test_an_approver_reads_only_runs_that_needed_one(api, target, waiting):
    api.script({"text": "Private."})
    plain, approver = api.start(), api.member("approver")
    assert approver.get(f"runs/{plain['id']}")["output"] is None
    assert approver.calls(waiting)[0]["arguments"] == {"order_id": "7", "amount": 50}


def test_a_caller_has_only_its_own_runs(api, waiting):
    for mine, other in [(api.member("caller"), api.member("caller")), (api.new_key("caller"), api.new_key("caller"))]:
        run = mine.start()
        assert [found["id"] for found in mine.list("runs")] == [run["id"]]
        assert mine.approval(run)["arguments"]["amount"] == 50
        mine.decide(mine.approval(run), expect=403)
        assert other.list("runs") == other.list("approvals") == []
        other.post(f"runs/{run['id']}/cancel", expect=404)
        assert mine.post(f"runs/{run['id']}/cancel")["status"] == "cancelled"


def test_a_request_limited_to_an_end_user_finds_nothing_of_anothers(api, target):
    things = furnish(api, target)
    limited = api.limited_to("zoë")
    for route in (route for route in TENANT_ROUTES if {"run", "approval"} & {*route.parameters}):
        assert route.send(limited, things).status_code == 404
    run = limited.start()
    assert run["user"] == "zoë"
    assert [found["id"] for found in limited.list("runs")] == [run["id"]]
    assert [found["run"] for found in limited.list("approvals")] == [run["id"]]
    limited.post("runs", {"capsule": "refunds", "input": "Hi", "user": "other"}, expect=403)
    limited.get("ledger/entries", expect=403)
    limited.post("keys", {"name": "wider", "role": "viewer"}, expect=403)
    api.limited_to("").get("runs", expect=400)
