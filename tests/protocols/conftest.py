import pytest

from controlplane.protocols import visits


@pytest.fixture
def impatient(monkeypatch):
    """A door answers "pending" after half a second."""
    monkeypatch.setattr(visits, "PATIENCE_SECONDS", 0.5)
