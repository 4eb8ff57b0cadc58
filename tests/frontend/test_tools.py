import pytest
from playwright.sync_api import expect

from tests.support.browsing import follow, press, says, submit
from tests.support.client import asks, capsule, refund
from tests.support.processes import ROOT
from tests.support.teams import agent, delegate, hire

pytestmark = pytest.mark.embedded


def test_an_admin_stores_a_credential_and_imports_tools_that_use_it(page, api, target):
    api.deploy(target)
    page.goto(api.sign_in_link())
    follow(page, "Settings", "Credentials")
    for kind, fields in {
        "A GitHub App": {"App's client id": "1", "Installation id": "2", "Private key": "NOT A KEY"},
        "A bearer token": {"Token": "t0ken"},
    }.items():
        page.get_by_text(kind, exact=True).click()
        submit(
            page.locator("details[open]").filter(has_text=kind),
            "Store credential",
            {"Name": "shop", "Hosts": "127.0.0.1"} | fields,
        )
        says(page, "RSA private key" if "GitHub" in kind else "The credential is stored.")
        assert "NOT A KEY" not in page.content()

    follow(page, "Capsules", "refunds", "Tools", "Import from OpenAPI")
    page.get_by_label("OpenAPI 3 file").set_input_files(ROOT / "tests/tools/shop.openapi.yaml")
    submit(page, "List operations", {"The API's address": target.url, "Credential": "shop", "Find operations": "logo"})
    page.get_by_label("setLogo").check()
    press(page, "Import the ticked operations")
    says(page, "setLogo cannot be imported")
    page.get_by_label("setLogo").uncheck()
    for words, name in (("list orders", "orders_list"), ("PATCH", "updateOrder")):
        submit(page, "List operations", {"Find operations": words})
        page.get_by_label(name).check()
    press(page, "Import the ticked operations")

    says(page, "Version 2 is published and active.")
    expect(page.get_by_role("heading", name="updateOrder")).to_be_visible()
    assert api.call("orders_list")["status"] == "completed"
    assert target.received[0].headers["Authorization"] == "Bearer t0ken"


def test_a_childs_approval_is_decided_on_its_parents_page(page, api, target):
    hire(api, "payer", asks(refund()), tools=capsule(target)["tools"])
    api.deploy(target, asks(delegate("payer")), tools=[agent("payer")])
    run = api.start()
    page.goto(api.sign_in_link())
    page.goto(f"{api.url}/t/{api.slug}/runs/{run['id']}")
    says(page, "Waiting children", "Ask payer", "Refund 50 on order 7")
    press(page, "Approve")
    says(page, "Done.")
    follow(page, "Entries")
    says(page, "ended as completed")
    follow(page, "Transcript", "A run of payer")
    says(page, "Parent", "approved by")
