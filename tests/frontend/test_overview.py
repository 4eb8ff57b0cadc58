import pytest
from playwright.sync_api import expect

from tests.support.browsing import says

pytestmark = pytest.mark.once


def test_a_busy_tenants_charts_are_kept_until_rights_may_have_changed(page, api, target, monkeypatch):
    monkeypatch.setattr("frontend.overview.MOST_RUNS_COUNTED_LIVE", 1)
    api.deploy(target, {"text": "Hello."})
    page.goto(api.sign_in_link())

    def after_a_run(count):
        page.goto("about:blank")
        assert api.start()["status"] == "completed"
        page.goto(f"{api.url}/t/{api.slug}/")
        expect(page.get_by_role("img", name=f"{count} completed")).to_be_visible()

    after_a_run(1)
    after_a_run(2)
    after_a_run(2)
    says(page, "in 14 days, counted")
    api.grant(restricted=True)
    page.reload()
    expect(page.get_by_role("img", name="3 completed")).to_be_visible()
