"""Realtime sessions, between a real socket and a server that speaks the provider's protocol."""

import base64
import json
import ssl
from contextlib import ExitStack

import pytest
import trustme
from django.test import override_settings
from websockets.exceptions import ConnectionClosed, InvalidStatus

from agents.administration import tenancy
from agents.models import Run
from agents.spec import yamltext
from tests.support.client import ALLOW_ALL, capsule
from tests.support.evidence import database_holds
from tests.support.manual import blocks
from tests.support.realtime import HOLD, Call, RealtimeServer, Talk
from tests.support.target import Answer
from tests.support.teams import agent, hire
from tests.support.waiting import eventually

CARD = "4242424242424242"
KEY = "sk-the-tenants-own-key"
SECOND = b"\x01\x02" * 24_000
# A reply of the stand-in's, 10 tokens, costs 0.1.
PRICES = {"m": {"input_per_million": "0", "output_per_million": "10000"}}


def refund(amount=50, **fields):
    return Call("refund", {"order_id": "7", "amount": amount}, **fields)


def get_order(**fields):
    return Call("get_order", {"order_id": "7"}, **fields)


def guard(at, action="redact"):
    return [{"at": at, "action": action, "pattern": r"\d{16}"} | ({"replacement": "X"} if action == "redact" else {})]


def states(api, session):
    return [call["state"] for call in api.calls(session.run)]


def spent(api):
    return [(bucket["spent"], bucket["reserved"]) for bucket in api.list("budgets/cap/use")]


@pytest.fixture
def provider():
    with RealtimeServer() as server:
        yield server


@pytest.fixture
def dial():
    with ExitStack() as sockets:

        def dial(api, **options):
            session = Talk(api, **options)
            sockets.callback(session.socket.close)
            return session

        yield dial


@pytest.fixture
def deploy(api, target, provider):
    def deploy(connection=None, **changes):
        api.connect(provider, **{"provider": "openai-compatible", "prices": PRICES} | (connection or {}))
        api.deploy(target, **changes)

    return deploy


@pytest.fixture
def talk(api, provider, deploy, dial):
    def talk(*replies, start=None, **changes):
        provider.replies += replies
        deploy(**changes)
        return dial(api).start(**start or {})

    return talk


@pytest.fixture
def refusal(api, dial):
    def refusal(by=api, **start):
        (session := dial(by)).send("start", **start)
        return *session.closed(), session.error["detail"]

    return refusal


def test_a_typed_conversation_is_a_run_with_its_transcript_and_its_cost(api, talk, provider):
    start = {"user": "ada", "context": {"shop": "Acme"}}
    session = talk(["Hello", ", Ada."], ["Bye."], instructions="Serve {{ user }} at {{ context.shop }}.", start=start)
    assert session.say("Hi") == "Hello, Ada."
    assert session.of("text.delta", "text") == ["Hello", ", Ada."]
    assert api.get(f"runs/{session.run['id']}")["status"] == "running"
    assert session.say("That is all") == "Bye."
    session.end()

    (run,) = api.list("runs", kind="realtime")
    assert (run["status"], run["output"], run["user"]) == ("completed", "Bye.", "ada")
    assert [run["usage"][name] for name in ("steps", "total_tokens", "cost")] == [2, 220, "0.2"]
    assert [event["data"]["messages"][0]["content"] for event in api.events(run, "input.received")] == provider.told
    assert provider.told == ["Hi", "That is all"]
    assert provider.got("response.create")[0]["response"]["instructions"] == "Serve ada at Acme."
    assert provider.requests[0].path == "/v1/realtime?model=m"
    assert provider.hung_up.wait(60)
    assert api.replayed(run) == "same"
    api.post("erasures", {"run": run["id"], "reason": "They asked."})
    assert "That is all" not in str(api.events(run))


def test_audio_goes_both_ways_and_only_its_words_are_kept(api, talk, provider):
    provider.transcripts.append("Where is my order?")
    start = {"listen": True, "speak": True, "turns": "manual"}
    session = talk([b"SPOKEN" * 100, "On its way."], start=start, realtime={"voice": "marin"})
    session.socket.send(b"HEARD!" * 100)
    session.send("commit")
    assert session.reply() == "On its way."
    assert session.of("audio", "audio") == [b"SPOKEN" * 100]
    assert base64.b64decode(provider.got("input_audio_buffer.append")[0]["audio"]) == b"HEARD!" * 100
    assert (provider.session["audio"]["output"]["voice"], provider.session["audio"]["input"]["turn_detection"]) == (
        "marin",
        None,
    )
    session.send("commit")
    assert session.until("error")["detail"] == "The buffer is too small."
    session.end()
    kept = str(api.list("ledger/entries", include="all"))
    assert "Where is my order?" in kept
    assert not any(f in kept for s in (b"SPOKEN", b"HEARD!") for f in (s.decode(), base64.b64encode(s).decode()))


def test_the_model_answers_no_speech_that_is_not_on_record(api, talk, provider):
    session = talk(start={"listen": True})
    assert provider.session["audio"]["input"]["turn_detection"]["create_response"] is False
    lost, said = provider.speech_ends(), provider.speech_ends()
    provider.transcribe(said, "Hello")
    session.until("transcript")
    session.send("nonsense")
    session.until("error")
    assert api.events(session.run, "model.requested") == []
    provider.transcribe(lost, None)
    assert session.until("error")["code"] == "not_heard"
    assert session.reply() == "Done."
    assert [(event["type"], event.get("item_id")) for event in provider.received[1:]] == [
        ("conversation.item.delete", lost),
        ("response.create", None),
    ]


def test_an_interruption_cuts_the_reply_where_it_was_heard_and_runs_none_of_its_calls(api, talk, provider, target):
    session = talk(["I will", SECOND, refund(), HOLD], ["Sorry."], start={"speak": True}, policy=ALLOW_ALL)
    session.send("text", text="Refund it")
    session.until("audio")
    session.send("interrupt", played_ms=400)
    assert session.reply() == "I will"
    assert session.frames[-1]["finish_reason"] == "interrupted"
    assert provider.until("conversation.item.truncate")[0]["audio_end_ms"] == 400
    session.until("call")
    assert len(api.events(session.run, "model.requested")) == 1
    assert session.say("No, wait") == "Sorry."
    assert provider.told[-1] == "The reply was interrupted, so this call did not run."
    assert (target.received, session.of("text.delta", "text")) == ([], ["I will", "Sorry."])
    assert api.events(session.run, "session.interrupted")[0]["data"] == {"step": 1, "played_ms": 400}


def test_speaking_interrupts_and_a_reply_that_is_over_can_still_be_cut(talk, provider):
    session = talk(["One", HOLD], ["Two", SECOND], start={"listen": True, "speak": True})
    session.send("text", text="Count")
    session.until("text.delta")
    provider.speech_starts()
    session.until("speech.started")
    assert session.until("transcript")["finish_reason"] == "interrupted"
    provider.transcribe(provider.speech_ends(), "Go on")
    assert session.reply() == "Two"
    for played_ms in (1000, 250):
        session.send("interrupt", played_ms=played_ms)
    assert provider.until("conversation.item.truncate")[0]["audio_end_ms"] == 250
    assert len(provider.got("response.cancel")) == 1


def test_text_that_comes_during_a_reply_is_answered_after_it(talk, provider):
    session = talk(["One", HOLD], ["Two"])
    session.send("text", text="First")
    session.send("text", text="Second")
    provider.until("conversation.item.create", 2)
    provider.release()
    assert (session.reply(), session.reply()) == ("One", "Two")


def test_calls_pass_the_gate_and_policy_counts_those_of_earlier_replies(api, talk, provider, target):
    rules = [{"tool": "refund", "when": "calls.exists(c, c.tool == 'refund')", "effect": "deny"}]
    replies = [refund(5), refund(-1), Call("wire", {})], ["Paid."], [refund(6)], ["No."]
    session = talk(*replies, policy=ALLOW_ALL | {"rules": rules})
    assert (session.say("Refund"), session.say("Again")) == ("Paid.", "No.")
    assert states(api, session) == ["completed", "failed", "failed", "denied"]
    assert [request.json["amount"] for request in target.effects] == [5]
    assert provider.told[1] == '{"ok":true}'
    assert provider.told[-1].startswith("Denied by policy")
    assert session.of("call", "call")[-1] == api.calls(session.run)[-1]
    session.end()
    assert api.replayed(session.run) == "same"


def test_a_call_that_the_provider_repeats_runs_once(api, talk, provider, target):
    same = refund(id="call_same")
    session = talk([same, same], ["Paid."], [same], ["Paid, as I said."], policy=ALLOW_ALL)
    assert session.say("Refund") == "Paid."
    for event in [event for event in provider.sent if event["type"].startswith("response.")]:
        provider.socket.send(json.dumps(event))
    assert session.say("Sure?") == "Paid, as I said."
    assert (len(target.effects), states(api, session)) == (1, ["completed"])
    assert len(api.events(session.run, "tool.repeated")) == 1
    assert provider.told[-1].endswith('which is completed]\n{"ok":true}')


@pytest.mark.parametrize(("decision", "state"), [("approve", "completed"), ("deny", "denied")])
def test_the_conversation_goes_on_while_a_call_awaits_review(api, talk, provider, target, decision, state):
    session = talk([refund()], ["I have asked."], [get_order(), refund()], ["It shipped."], ["They decided."])
    assert session.say("Refund") == "I have asked."
    assert "no result yet" in provider.told[1]
    assert session.say("Hurry. And where is it?") == "It shipped."
    assert (states(api, session), target.effects) == (["pending", "completed", "failed"], [])
    assert api.settle(session.run)["status"] == "waiting_approval"

    api.decide(api.approval(session.run), decision)
    assert session.reply() == "They decided."
    assert f"of refund, which is {state}]" in provider.told[-1]
    assert len(target.effects) == (decision == "approve")
    assert provider.offers == [["get_order", "refund"], *[["get_order"]] * 3, ["get_order", "refund"]]
    session.end()
    assert api.replayed(session.run) == "same"


def test_a_review_that_expires_is_told_to_the_model(api, talk, provider, target):
    session = talk([refund()], policy={"expiry": {"after_seconds": 1}})
    session.send("text", text="Refund")
    eventually(lambda: any("Nobody approved it in time" in text for text in provider.told))
    assert (states(api, session), target.effects) == (["denied"], [])


def test_closing_the_socket_withdraws_the_review(api, talk, target):
    session = talk([refund()])
    session.say("Refund")
    approval = api.approval(session.run)
    session.socket.close()
    api.until(session.run, "completed")
    assert api.decide(approval, expect=409)["detail"] == "This request is already cancelled."
    assert (states(api, session), target.effects) == (["cancelled"], [])


def test_a_write_that_was_sent_is_recorded_after_the_socket_has_closed(api, talk, target):
    release = target.will_hold()
    session = talk([refund(1), refund(2)], policy=ALLOW_ALL)
    session.send("text", text="Refund")
    target.wait_for(1)
    assert session.say("Still there?") == "Done."
    session.end()
    assert api.get(f"runs/{session.run['id']}")["status"] == "running"
    release.set()
    api.until(session.run, "completed")
    assert (states(api, session), len(target.effects)) == (["completed", "cancelled"], 1)


def test_nothing_writes_while_an_outcome_is_unknown(api, talk, provider, target):
    target.will(Answer(status=500))
    session = talk([refund()], [refund()], ["I cannot tell."], ["It went through."], policy=ALLOW_ALL)
    assert session.say("Refund") == "I cannot tell."
    assert "this call may have run" in provider.told[1]
    api.reconcile(session.run, "succeeded")
    assert session.reply() == "It went through."
    assert (states(api, session), len(target.effects)) == (["completed", "failed"], 1)


def test_client_tools_and_subagents_serve_a_session(api, talk, provider):
    hire(api, "billing", {"text": "Nothing is owed."})
    tools = [{"name": "locate", "kind": "client", "permissions": ["read"]}, agent("billing")]
    session = talk([Call("locate", {}), Call("billing", {"input": "Check."})], tools=tools)
    session.send("text", text="Go")
    api.give(session.until("call", lambda frame: frame["call"]["waiting_for"])["call"], "Oslo")
    assert session.reply() == "Done."
    assert provider.told == ["Go", "Oslo", "Nothing is owed."]


def test_a_scope_comes_on_with_what_the_user_says(api, talk, provider, target):
    scope = {"name": "paying", "when": "input.contains('pay')", "context": "Be exact.", "position": "user"}
    session = talk(tools=[], scopes=[scope | {"tools": capsule(target)["tools"]}])
    session.say("Hi"), session.say("Please pay")
    assert provider.offers == [[], ["get_order", "refund"]]
    assert provider.got("response.create")[1]["response"]["instructions"].endswith("Be exact.")
    session.end()
    assert api.replayed(session.run) == "same"


def test_guardrails_screen_text_before_the_provider_or_the_client_has_it(api, talk, provider):
    session = talk([CARD[:8], CARD[8:], get_order()], guardrails=guard(["input", "output"]))
    assert (session.say(f"It is {CARD}"), session.reply()) == ("X", "Done.")
    assert (provider.told[0], session.of("text.delta", "text")) == ("It is X", [])
    assert CARD not in str([session.frames, api.list("ledger/entries", include="all")])


@pytest.mark.parametrize("at", ["input", "output"])
def test_a_guardrail_that_blocks_ends_the_session(api, talk, provider, target, at):
    session = talk([CARD, refund()], guardrails=guard(at, "block"), policy=ALLOW_ALL)
    session.send("text", text=CARD if at == "input" else "Hi")
    assert session.closed() == (4409, "guardrail_blocked")
    assert api.until(session.run, "failed")["error"] == session.error
    assert CARD not in str([session.frames, provider.received, api.events(session.run)])
    assert target.effects == []


@pytest.mark.parametrize(("at", "field"), [("input", "listen"), ("output", "speak")])
def test_audio_is_refused_under_a_guardrail_even_one_that_comes_later(api, talk, refusal, at, field):
    session = talk(start={field: True})
    api.post("policy", {"guardrails": guard(at)})
    session.send("text", text="Hi")
    assert session.closed() == (4409, "audio_unscreened")
    assert refusal(**{field: True})[2].endswith(f"Start with `{field}: false`.")
    assert len(api.list("runs")) == 1


def test_the_model_is_told_a_result_only_once_its_hooks_have_seen_it(talk, provider, target, plugin):
    plugin.after_call(lambda run, call, result: "hidden")
    target.will(Answer({"card": CARD}))
    assert talk([get_order()], plugins=["mine"]).say("Look") == "Done."
    assert provider.told == ["Look", "hidden"]


@pytest.mark.parametrize(
    ("changes", "why"),
    [
        ({"output_schema": {"type": "object"}}, "`output_schema`"),
        ({"connection": {"provider": "anthropic"}}, "is to anthropic"),
        ({"plugins": ["mine"]}, "hooks on model requests"),
    ],
)
def test_a_capsule_whose_promises_a_session_cannot_keep_is_refused(
    api, provider, deploy, refusal, plugin, changes, why
):
    plugin.model_response(lambda run, reply: None)
    deploy(**changes)
    status, code, detail = refusal()
    assert (status, code, why in detail) == (4409, "not_realtime", True)
    assert (api.list("runs"), provider.requests) == ([], [])


def test_a_browsers_token_brings_its_own_context(api, provider, deploy, dial, refusal):
    deploy(instructions="Serve {{ user }} on the {{ context.plan }} plan.")
    browser = api.using(
        api.post("user-tokens", {"user": "u", "capsule": "refunds", "context": {"plan": "free"}})["token"]
    )
    assert refusal(browser, context={"plan": "gold"})[:2] == (4403, "forbidden")
    dial(browser).start().say("Hi")
    assert provider.got("response.create")[0]["response"]["instructions"] == "Serve u on the free plan."


def test_it_has_the_keys_and_roles_of_rest(api, new_tenant, deploy, dial, refusal):
    deploy()
    for key in ("wrong", new_tenant().key):
        with pytest.raises(InvalidStatus, match="403"):
            dial(api.using(key))
    assert refusal(api.new_key("viewer"))[:2] == (4403, "forbidden")
    (lost := dial(api, capsule="other")).send("start")
    assert lost.closed() == (4404, "not_found")
    caller = api.new_key("caller")
    assert refusal(caller.limited_to("ada"), user="bob")[0] in (4400, 4403)
    run = dial(caller.limited_to("ada")).start().run
    assert caller.get(f"runs/{run['id']}")["user"] == "ada"
    caller.limited_to("bob").get(f"runs/{run['id']}", expect=404)


def test_a_session_counts_as_a_request(api, talk, refusal, monkeypatch):
    monkeypatch.setattr("tenants.limits.WINDOW_SECONDS", 10**9)
    tenancy.set_limits(api.slug, tenancy.Limits(requests_per_minute=3))
    assert talk().say("Hi") == "Done."
    assert refusal()[:2] == (4429, "too_fast")


@pytest.mark.parametrize(
    ("act", "closing", "status"),
    [
        (lambda api, run, key: api.post(f"runs/{run['id']}/cancel"), (4409, "cancelled"), "cancelled"),
        (lambda api, run, key: api.post("stops", {"capsule": "refunds"}), (4409, "stopped"), "failed"),
        (lambda api, run, key: api.ask("DELETE", f"keys/{key['id']}"), (4403, "key_revoked"), "failed"),
        (lambda api, run, key: tenancy.set_suspended(api.slug, suspended=True), (4403, "tenant_suspended"), "failed"),
    ],
    ids=["cancel", "stop", "revocation", "suspension"],
)
def test_what_takes_its_authority_ends_it_mid_reply(api, provider, deploy, dial, target, act, closing, status):
    provider.replies.append(["So far", refund(), HOLD])
    deploy(policy=ALLOW_ALL)
    key = api.post("keys", {"name": "voice", "role": "caller"})
    (session := dial(api.using(key["key"])).start()).send("text", text="Hi")
    session.until("text.delta")
    act(api, session.run, key)
    assert session.closed() == closing
    tenancy.set_suspended(api.slug, suspended=False)
    assert api.until(session.run, status)["usage"]["cost"] == "0.1"
    assert api.events(session.run, "model.responded")[0]["data"]["parts"][0]["text"] == "So far"
    assert (target.effects, provider.hung_up.wait(60)) == ([], True)


def test_a_stop_on_a_tool_holds_its_calls_and_no_others(api, talk, target, refusal):
    session = talk([refund()], ["It must wait."], [get_order()], ["It shipped."], ["Paid."], policy=ALLOW_ALL)
    stop = api.post("stops", {"tool": "refund"})
    assert (session.say("Refund"), session.say("Where is it?"), target.effects) == ("It must wait.", "It shipped.", [])
    api.ask("DELETE", f"stops/{stop['id']}")
    assert (session.reply(), len(target.effects)) == ("Paid.", 1)
    api.post("stops", {})
    assert refusal()[1] == "stopped"


@pytest.mark.parametrize(
    ("limits", "code"),
    [
        ({"max_steps": 2}, "max_steps"),
        ({"max_tool_calls": 2}, "max_tool_calls"),
        ({"max_cost": "0.2"}, "max_cost"),
        ({"max_total_tokens": 220}, "max_total_tokens"),
    ],
)
def test_limits_end_a_model_that_keeps_calling(api, talk, target, limits, code):
    session = talk(*([get_order()] for _ in range(5)), limits=limits)
    session.send("text", text="Go")
    assert session.closed() == (4409, code)
    assert (api.until(session.run, "failed")["error"]["code"], len(target.received)) == (code, 2)


def test_an_idle_session_lasts_no_longer_than_its_time_limit(api, talk):
    session = talk(limits={"timeout_seconds": 1})
    assert session.closed() == (4409, "timeout")
    assert api.until(session.run, "timed_out")


def test_it_takes_no_more_audio_than_its_time_limit_holds(talk):
    session = talk(limits={"timeout_seconds": 60}, start={"listen": True})
    for _ in range(61):
        session.socket.send(SECOND)
    assert session.closed() == (4409, "too_much_audio")


def test_each_reply_is_reserved_against_cost_budgets_before_it_is_asked_for(api, talk, provider):
    session = talk(["One", HOLD], model={"max_tokens": 20})
    api.post("budgets", {"name": "cap", "limit": "0.25", "period": "day"})
    session.send("text", text="Hi")
    session.until("text.delta")
    assert (spent(api), provider.got("response.create")[0]["response"]["max_output_tokens"]) == ([("0", "0.2")], 20)
    provider.release()
    session.reply()
    session.send("text", text="More")
    assert session.closed() == (4409, "budget")
    assert (spent(api), len(provider.got("response.create"))) == ([("0.1", "0")], 1)


def test_audio_is_charged_and_reserved_at_its_own_published_price(api, talk, provider):
    audio = {"audio_tokens": 1000}
    provider.usage = {"input_tokens": 1000, "output_tokens": 1000}
    provider.usage |= {"input_token_details": audio, "output_token_details": audio}
    session = talk(model={"name": "gpt-realtime", "max_tokens": 1000}, start={"speak": True})
    api.post("budgets", {"name": "cap", "limit": "5", "period": "day"})
    session.say("Hi"), session.say("More")
    # 32 and 64 dollars a million, against 4 and 16 for text.
    assert spent(api) == [("0.192", "0")]
    assert float(api.events(session.run, "model.requested")[1]["data"]["reserved"]) > 0.064 + 0.064


def test_a_reply_takes_one_of_its_connections_places(api, talk, provider, dial):
    first = talk(["One", HOLD], connection={"concurrency": 1})
    first.send("text", text="Hi")
    first.until("text.delta")
    (second := dial(api).start()).send("text", text="Hi")
    second.send("nonsense")
    second.until("error")
    assert api.events(second.run, "model.requested") == []
    first.socket.close()
    assert second.reply() == "Done."


@pytest.mark.parametrize(
    ("frame", "detail"),
    [
        ("{", "not valid JSON"),
        ("[]", "a JSON object"),
        ('{"type": "response.create"}', "/type: Give one of: start, text"),
        ('{"type": "text", "txet": "Hi"}', "Did you mean 'text'?"),
        ('{"type": "text", "text": "\\u0000"}', "NUL"),
        ('{"type": "interrupt", "played_ms": -1}', "/played_ms"),
        ('{"type": "start"}', "already started"),
        (b"odd", "16-bit PCM"),
        (b"even", "`listen: true`"),
    ],
)
@pytest.mark.once
def test_a_bad_frame_is_explained_and_the_session_goes_on(talk, provider, frame, detail):
    session = talk()
    session.socket.send(frame)
    assert detail in session.until("error")["detail"]
    assert (session.say("Hi"), len(provider.received)) == ("Done.", 3)


def test_a_bad_start_or_an_oversize_frame_closes_the_socket(api, talk, dial, refusal):
    session = talk(start={"listen": True})
    assert refusal(lisen=True) == (4400, "invalid", "/lisen: Unknown field. Did you mean 'listen'?")
    (early := dial(api)).send("text", text="Hi")
    assert early.closed() == (4400, "invalid")
    session.socket.send(bytes(2**16 + 2))
    with pytest.raises(ConnectionClosed, match="1009"):
        session.until("closed")
    assert api.until(session.run, "failed")["error"]["code"] == "connection_lost"


@pytest.mark.parametrize(
    ("fault", "detail"),
    [
        (lambda provider: provider.socket.close(1011), "1011"),
        (lambda provider: provider.release("failed"), "reply failed"),
        (lambda provider: provider.refuse(f"{KEY} has no credit."), "refused: [secret] has no credit."),
        (lambda provider: provider.send("response.created", response={"id": "own"}), "nobody had asked for"),
        (lambda provider: provider.socket.send('{"type": "response.done"}'), "breaks its protocol"),
        (lambda provider: provider.socket.send("{"), "The model call failed"),
    ],
)
def test_a_fault_of_the_providers_fails_the_run_and_keeps_what_was_said(api, talk, provider, fault, detail):
    session = talk([f"It is {KEY[:9]}", f"{KEY[9:]}.", HOLD], connection={"api_key": KEY})
    session.send("text", text="Hi")
    session.until("text.delta", lambda frame: frame["text"].endswith("."))
    fault(provider)
    assert session.closed() == (4503, "model_error")
    assert detail in api.until(session.run, "failed")["error"]["detail"]
    assert "".join(session.of("text.delta", "text")) == "It is [secret]."
    assert api.events(session.run, "model.responded")[0]["data"]["parts"][0]["text"] == "It is [secret]."
    assert not database_holds(KEY)


def test_a_reply_that_never_ends_times_out(talk):
    session = talk([HOLD], model={"timeout_seconds": 0.2})
    session.send("text", text="Hi")
    assert session.closed() == (4503, "model_timeout")


def test_the_providers_address_must_pass_the_guard_and_is_not_left(api, provider, deploy, refusal, target):
    def redirect(connection):
        response = connection.respond(307, "")
        response.headers["Location"] = f"ws://{target.address}/"
        return response

    deploy()
    provider.handshake = lambda connection: connection.respond(401, "Bad key")
    assert "The provider answered 401" in refusal()[2]
    provider.handshake = redirect
    assert (refusal()[1], target.received) == ("model_error", [])
    tenancy.set_allowed(api.slug, "127.0.0.1", allowed=False)
    assert (refusal()[1], len(provider.requests)) == ("destination_refused", 2)
    assert {run["status"] for run in api.list("runs")} == {"failed"}


@pytest.mark.parametrize(("name", "key", "path"), [("openai-compatible", None, "/v1"), ("azure", KEY, "/openai/v1")])
def test_the_hosts_own_key_and_proxy_are_never_used(talk, provider, target, monkeypatch, name, key, path):
    for variable in ("OPENAI_API_KEY", "OPENAI_ORG_ID", "AZURE_OPENAI_API_KEY"):
        monkeypatch.setenv(variable, "the-hosts-own")
    for variable, value in {"ws_proxy": target.url, "no_proxy": "", "NO_PROXY": ""}.items():
        monkeypatch.setenv(variable, value)
    assert talk(connection={"provider": name, "api_key": key}).say("Hi") == "Done."
    (request,) = provider.requests
    assert (request.path, "the-hosts-own" in str(request.headers)) == (f"{path}/realtime?model=m", False)


def test_tls_is_verified_against_the_operators_bundle(api, target, dial, refusal, tmp_path):
    authority, tls = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(tls)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    with RealtimeServer(tls) as private:
        api.connect(private, "openai", api_key=KEY)
        api.deploy(target)
        assert "CERTIFICATE_VERIFY_FAILED" in refusal()[2]
        with override_settings(CA_BUNDLE=str(tmp_path / "ca.pem")):
            dial(api).start().end()
    assert [request.headers["Authorization"] for request in private.requests] == [f"Bearer {KEY}"]


def test_when_the_web_process_is_killed_the_run_ends_and_its_review_is_withdrawn(installation, provider, target, dial):
    api = installation.boot()
    provider.replies += [[refund()], ["I have", HOLD]]
    api.connect(provider, prices=PRICES)
    api.deploy(target, model={"max_tokens": 20})
    api.post("budgets", {"name": "cap", "limit": "5", "period": "day"})
    (session := dial(api).start()).send("text", text="Refund")
    session.until("text.delta")
    installation.stop("serve")
    installation.start("serve")

    assert api.until(session.run, "failed")["error"]["code"] == "connection_lost"
    assert (states(api, session), target.effects, spent(api)) == (["cancelled"], [], [("0.3", "0")])


def test_its_lease_is_renewed_while_it_is_idle(api, talk):
    with override_settings(LEASE_SECONDS=6), api.scope():
        lease = Run.objects.filter(id=talk().run["id"]).values_list("relayed_until", flat=True)
        first = lease.get()
        assert eventually(lambda: lease.get() > first)


@pytest.mark.once
def test_the_manuals_capsule_and_client_work(api, provider, capsys):
    (document,), (program,) = (blocks("docs/realtime.md", kind) for kind in ("yaml", "python"))
    api.connect(provider, "openai")
    api.post("capsules", yamltext.load(document.encode()).data)
    place = f"{api.url.removeprefix('http://')}/ws/tenants/{api.slug}"
    exec(program.replace("127.0.0.1:8000/ws/tenants/acme", place), {"KEY": api.key})
    assert capsys.readouterr().out == "Done.\n"
