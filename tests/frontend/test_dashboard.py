import base64
import time

import pytest
from allauth.mfa.models import Authenticator
from cryptography.hazmat.primitives.hashes import SHA1
from cryptography.hazmat.primitives.twofactor.totp import TOTP
from playwright.sync_api import expect
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

from agents.administration import tenancy
from tests.support.client import ALLOW_ALL, asks, http, refund, review
from tests.support.target import Answer


def press(page, name):
    page.get_by_role("button", name=name).first.click()


def test_a_request_appears_without_a_reload_and_is_approved_there(page, api, target):
    approver = api.member("approver")
    api.deploy(target, asks(refund("${double(numbers[0])}")))
    page.goto(api.sign_in_link(approver))
    expect(page.get_by_text("Nothing needs a person")).to_be_visible()

    run = api.start(input="50")
    expect(page.get_by_role("heading", name="Refund 50.0 on order 7")).to_be_visible()
    page.get_by_label("Note").fill("Half-typed")
    api.start(input="60")
    expect(page.locator("#waiting")).to_have_text("2")
    expect(page.get_by_label("Note").first).to_be_focused()
    press(page, "Approve")

    expect(page.get_by_text("Your approval is recorded.")).to_be_visible()
    assert api.settle(run)["status"] == "completed"
    assert [effect.json["amount"] for effect in target.effects] == [50]
    (decided,) = api.events(run, "approval.decided")
    assert (decided["actor_name"], decided["data"]["note"]) == (approver.email, "Half-typed")


def test_a_runs_timeline_is_live(page, api, waiting):
    page.goto(api.sign_in_link())
    page.get_by_role("link", name="Runs", exact=True).click()
    page.get_by_role("link", name=waiting["id"]).click()
    expect(page.locator("#status")).to_have_text("Waiting approval")
    api.decide(api.approval(waiting))
    expect(page.locator("#status")).to_have_text("Completed")
    expect(page.locator(".timeline")).to_contain_text(f"{api.email} approved: Refund 50 on order 7")
    expect(page.locator(".timeline li")).to_have_count(len(api.events(waiting)))


def test_an_unknown_outcome_is_settled_and_a_run_cancelled(page, api, target):
    target.will(Answer(status=500))
    api.deploy(target, asks(refund()), policy=ALLOW_ALL)
    held = api.start()
    page.goto(api.sign_in_link())
    page.get_by_label("Evidence").fill("It is in the shop's list.")
    press(page, "It succeeded")
    api.until(held, "completed")

    api.deploy(target)
    page.goto(f"{api.url}/t/{api.slug}/runs/{api.start()['id']}")
    press(page, "Cancel run")
    expect(page.locator("#status")).to_have_text("Cancelled")


def test_what_a_model_wrote_stays_text_and_hidden_characters_show(page, api, target):
    markup = "<img src=x onerror=alert(1)>"
    api.deploy(target, {"text": markup, **asks(refund(order_id=f"{markup}\u202e7"))})
    run = api.start(input=markup, title=markup)
    page.goto(api.sign_in_link())
    expect(page.get_by_label("Arguments")).to_contain_text(f"{markup}\\u{{202e}}7")
    for path in ("inbox", "runs", f"runs/{run['id']}"):
        page.goto(f"{api.url}/t/{api.slug}/{path}")
        expect(page.locator("main")).to_contain_text(markup)
        expect(page.locator("main img")).to_have_count(0)


def test_a_tokens_link_decides_without_signing_in(page, api, waiting):
    page.goto(api.post(f"approvals/{api.approval(waiting)['id']}/tokens")["url"])
    press(page, "Deny")
    expect(page.get_by_role("heading", name="This request is denied")).to_be_visible()
    expect(page.get_by_role("button")).to_have_count(0)


def test_a_link_signs_in_once_and_a_password_works_afterwards(page, api):
    link = api.sign_in_link()
    page.goto(link)
    page.get_by_text(api.slug, exact=True).click()
    page.get_by_role("link", name="Password").click()
    for field in page.locator("input[type=password]").all():
        field.fill("a long unusual phrase")
    press(page, "Save password")
    page.goto(api.url)
    page.get_by_text(api.slug, exact=True).click()
    press(page, "Sign out")

    page.goto(link)
    expect(page.get_by_text("was used or has expired")).to_be_visible()
    page.goto(f"{api.url}/t/{api.slug}/runs")
    for password in ("a wrong guess", "a long unusual phrase"):
        page.get_by_label("Email").fill(api.email)
        page.get_by_label("Password").fill(password)
        press(page, "Sign in")
    expect(page.get_by_role("heading", name="Runs", exact=True)).to_be_visible()


def test_a_viewer_sees_no_content_and_an_outsider_nothing(page, api, new_tenant, waiting):
    address = f"{api.url}/t/{api.slug}/runs/{waiting['id']}"
    page.goto(api.sign_in_link(api.member("viewer")))
    page.goto(address)
    expect(page.locator("#status")).to_have_text("Waiting approval")
    assert "order 7" not in page.content()
    expect(page.locator("main").get_by_role("button")).to_have_count(0)

    outsider = new_tenant()
    page.goto(outsider.sign_in_link())
    for path in (address, address.replace(api.slug, outsider.slug), f"{api.url}/t/{api.slug}/inbox"):
        assert page.goto(path).status == 404


def test_another_site_cannot_use_a_session(page, api, waiting):
    page.goto(api.sign_in_link())
    cookie = {"Cookie": "; ".join(f"{c['name']}={c['value']}" for c in page.context.cookies())}
    socket = f"{api.url.replace('http', 'ws')}/ws/tenants/{api.slug}"
    with connect(socket, additional_headers=cookie, origin=api.url, proxy=None) as ours:
        assert ours.recv(30)
    with (
        pytest.raises(InvalidStatus),
        connect(socket, additional_headers=cookie, origin="https://other.example", proxy=None),
    ):
        pass
    form = f"{api.url}/t/{api.slug}/approvals/{api.approval(waiting)['id']}/decision"
    assert http.post(form, data={"decision": "approve"}, headers=cookie).status_code == 403
    assert http.get(f"{api.base}runs", headers=cookie).status_code == 401


def test_the_api_docs_list_the_routes(page, service):
    page.goto(f"{service}/api/docs")
    expect(page.get_by_text("Start a run", exact=True)).to_be_visible()


def test_an_approver_edits_the_arguments_on_the_requests_own_page(page, api, target, waiting):
    page.goto(api.sign_in_link())
    page.get_by_role("link", name="Details and edit").click()
    page.get_by_label("Arguments to approve").fill('{"order_id": "7", "amount": 5}')
    press(page, "Approve")
    expect(page.get_by_role("heading", name="Refund 5 on order 7")).to_be_visible()
    api.settle(waiting)
    assert target.effects[0].json["amount"] == 5


def test_a_second_factor_is_set_up_asked_for_at_sign_in_and_then_decides(page, api, target):
    api.deploy(target, asks(refund()), policy=review(second_factor=True))
    run = api.start()
    page.goto(api.sign_in_link())
    press(page, "Approve")
    expect(page.get_by_role("status").filter(has_text="after signing in with a second factor")).to_be_visible()

    page.goto(f"{api.url}/account/second-factor/totp/activate/")
    secret = page.get_by_label("Authenticator secret").input_value()
    codes = TOTP(base64.b32decode(secret), 6, SHA1(), 30)
    page.get_by_label("Authenticator code").fill(codes.generate(time.time()).decode())
    press(page, "Activate")
    assert secret not in str(Authenticator.objects.get(user__email=api.email, type="totp").data)

    page.goto(api.sign_in_link())
    page.get_by_label("Code").fill(codes.generate(time.time() + 30).decode())
    press(page, "Sign In")
    press(page, "Approve")
    assert api.until(run, "completed")
    assert len(target.effects) == 1

    tenancy.reset_second_factor(api.email)
    page.reload()
    expect(page.get_by_role("heading", name="Sign in")).to_be_visible()
    page.goto(api.sign_in_link())
    expect(page.get_by_text("Nothing needs a person")).to_be_visible()
    assert api.list("ledger/entries", kind="member.second_factor_reset")
