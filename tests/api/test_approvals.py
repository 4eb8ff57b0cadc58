import time
from datetime import timedelta
from functools import partial

from django.utils import timezone

from approvals.models import Approval, Token
from tests.support.client import asks, at_once, get_order, http, refund


def review(**rule):
    return {"rules": [{"tool": "refund", "effect": "review", **rule}]}


def token_for(api, approval):
    return api.post(f"approvals/{approval['id']}/tokens", {}, expect=201)


def redeem(api, token, decision="approve", **fields):
    body = {"token": token["token"], "decision": decision, **fields}
    return http.post(f"{api.url}/api/v1/approval-decisions", json=body)


def test_ten_decisions_at_once_make_one_effect(api, target, waiting):
    approval = api.approval(waiting)
    path = f"approvals/{approval['id']}/decision"
    by_key = [partial(api.member("approver").send, "POST", path, {"decision": "approve"}) for _ in range(5)]
    by_token = [partial(redeem, api, token_for(api, approval)) for _ in range(5)]
    assert sorted(answer.status_code for answer in at_once(*by_key, *by_token)) == [200] + [409] * 9
    assert api.settle(waiting)["status"] == "completed"
    assert len(target.effects) == len(api.events(waiting, "approval.decided")) == 1


def test_a_denial_is_the_calls_result(api, target):
    api.deploy(target, asks(refund()), {"text": "${last.state}: ${last.output}"})
    run = api.start()
    denied = api.decide(api.approval(run), "deny", note="Too much.")
    assert (denied["status"], denied["votes"][0]["note"]) == ("denied", "Too much.")
    assert api.settle(run)["output"] == "denied: Denied by an approver, so it did not run. Their note: Too much."
    assert target.effects == []


def test_nothing_in_a_turn_runs_until_all_of_it_is_decided(api, target):
    api.deploy(target, asks(get_order(), refund(1), refund(2)), {"text": "${results.map(r, r.state)}"})
    run = api.start()
    second, first = api.list("approvals", run=run["id"])
    api.decide(first)
    assert api.get(f"runs/{run['id']}")["status"] == "waiting_approval"
    assert target.received == []
    api.decide(second, "deny")
    assert api.settle(run)["output"] == '["completed","completed","denied"]'
    assert [request.path for request in target.received] == ["/orders/7", "/refunds"]
    assert target.effects[0].json["amount"] == 1


def test_an_approval_covers_one_call(api, target):
    api.deploy(target, asks(refund()), asks(refund()))
    run = api.start()
    api.decide(api.approval(run))
    assert api.settle(run)["status"] == "waiting_approval"
    assert len(target.effects) == 1
    assert len({event["data"]["digest"] for event in api.events(run, "approval.requested")}) == 2


def test_a_decision_on_another_digest_runs_nothing(api, target, waiting):
    with api.scope():
        Approval.objects.update(digest="0" * 64)
    api.decide(api.approval(waiting))
    api.settle(waiting)
    assert api.events(waiting, "tool.denied")[0]["data"]["code"] == "approval_mismatch"
    assert target.effects == []


def test_waiting_for_a_person_is_not_working_time(api, target):
    api.deploy(target, asks(refund()), limits={"timeout_seconds": 2})
    run = api.start()
    time.sleep(2.1)
    api.decide(api.approval(run))
    run = api.settle(run)
    assert run["status"] == "completed"
    assert run["timing"]["waiting_ms"] >= 2100


def test_a_quorum_counts_people_and_not_keys(api, target):
    api.deploy(target, asks(refund()), policy=review(quorum=2))
    run = api.start()
    approval = api.approval(run)
    assert api.decide(approval)["status"] == "pending"
    assert api.new_key("approver").decide(approval, expect=409)["code"] == "already_voted"
    assert api.new_key("approver", service=True).decide(approval, expect=403)["code"] == "not_eligible"
    assert target.effects == []
    assert len(api.member("approver").decide(approval)["votes"]) == 2
    assert api.settle(run)["status"] == "completed"
    assert len(target.effects) == 1


def test_one_denial_ends_a_request_that_needs_a_quorum(api, target):
    api.deploy(target, asks(refund()), policy=review(quorum=3))
    approval = api.approval(api.start())
    api.decide(approval)
    assert api.member("approver").decide(approval, "deny")["status"] == "denied"


def test_four_eyes_shuts_out_the_starter_and_the_member_it_is_for(api, target):
    api.deploy(target, asks(refund()), policy=review(four_eyes=True))
    customer = api.member("approver")
    approval = api.approval(api.start(user=customer.email.upper()))
    for involved in (api, customer):
        assert "second pair of eyes" in involved.decide(approval, expect=403)["detail"]
        involved.post(f"approvals/{approval['id']}/tokens", {}, expect=403)
    assert api.member("approver").decide(approval)["status"] == "approved"


def test_a_service_key_decides_a_plain_review_under_its_own_name(api, waiting):
    decided = api.new_key("approver", service=True).decide(api.approval(waiting))
    assert (decided["status"], decided["votes"][0]["actor_name"]) == ("approved", "approver key")


def test_a_token_votes_once_as_its_maker_and_only_its_hash_is_stored(api, target, waiting):
    approver = api.member("approver")
    token = token_for(approver, api.approval(waiting))
    with api.scope():
        assert token["token"] not in repr(list(Token.objects.values()))
    assert redeem(api, token, revision=2).json()["code"] == "stale_revision"
    assert redeem(api, token).json()["votes"][0]["actor"] == approver.actor
    assert redeem(api, token, "deny").json()["code"] == "token_used"
    assert redeem(api, {"token": "cpt_unknown"}).status_code == 404
    api.settle(waiting)
    assert len(target.effects) == 1
    assert api.list("ledger/entries", kind="approval.decided")[0]["via"] == token["id"]


def test_opening_a_tokens_link_decides_nothing(api, waiting):
    token = token_for(api, api.approval(waiting))
    assert "Refund 50 on order 7" in http.get(token["url"]).text
    assert api.approval(waiting)["votes"] == []
    assert redeem(api, token).status_code == 200
    assert "This request is approved" in http.get(token["url"]).text


def test_a_token_ends_with_time_and_with_its_makers_rights(api, waiting):
    approval = api.approval(waiting)
    removed, demoted = api.member("approver"), api.member("approver")
    expired, of_removed, of_demoted = (token_for(maker, approval) for maker in (api, removed, demoted))
    with api.scope():
        Token.objects.filter(id=expired["id"]).update(expires_at=timezone.now() - timedelta(seconds=1))
    api.ask("DELETE", f"members/{removed.id}")
    api.ask("PATCH", f"members/{demoted.id}", {"role": "viewer"})
    assert [redeem(api, token).status_code for token in (expired, of_removed, of_demoted)] == [409, 403, 403]
    assert api.approval(waiting)["votes"] == []
