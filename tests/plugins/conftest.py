import pytest

from agents.plugins import installed
from controlplane.plugins import Plugin


@pytest.fixture
def install(api, monkeypatch):
    """Into the service of this process, for the tenant at hand."""

    from agents.administration import tenancy

    def install(name, plugin):
        monkeypatch.setitem(installed.everything(), name, plugin)
        tenancy.set_enabled(api.slug, name, enabled=True)
        return plugin

    return install


@pytest.fixture
def plugin(install):
    return install("mine", Plugin())
