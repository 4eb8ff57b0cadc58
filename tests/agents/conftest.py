import socket

import pytest

from tests.support.providers import TokenServer


@pytest.fixture
def tokens():
    with TokenServer() as server:
        yield server


@pytest.fixture
def only_loopback(monkeypatch):
    """An SDK that looks for credentials or a host of its own is stopped before it connects, and fails the test."""
    strays = []

    def fenced(real, host_of):
        def call(*arguments, **options):
            if (host := host_of(*arguments, **options)) not in ("127.0.0.1", b"127.0.0.1"):
                strays.append(host)
                raise OSError(f"{host} is not this test's server")
            return real(*arguments, **options)

        return call

    monkeypatch.setattr(socket, "getaddrinfo", fenced(socket.getaddrinfo, lambda host, *_, **__: host))
    for name in ("connect", "connect_ex"):
        monkeypatch.setattr(socket.socket, name, fenced(getattr(socket.socket, name), lambda _, address: address[0]))
    yield
    assert strays == []
