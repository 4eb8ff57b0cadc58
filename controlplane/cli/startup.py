"""What a command does before its own work."""

import logging
import os
import socket

from django.core.exceptions import ImproperlyConfigured


def start_django(*, check_schema: bool = True) -> None:
    from importlib.metadata import distributions

    if any(distributions(name="openai-agents")):
        raise ImproperlyConfigured(
            "openai-agents is installed here, and it too has a package named `agents`. "
            "Install Controlplane in an environment of its own, with pipx or `uv tool`."
        )
    os.environ["DJANGO_SETTINGS_MODULE"] = "controlplane.settings"
    import django
    from django.db import OperationalError, connection

    django.setup()
    logging.captureWarnings(True)
    from controlplane import schema

    try:
        # Outside the pool, which would hide the cause behind a timeout.
        connection.Database.connect(**connection.get_connection_params()).close()  # type: ignore[attr-defined]
        if check_schema:
            schema.make_ready()
    except (OperationalError, connection.Database.Error) as error:  # type: ignore[attr-defined]
        raise ImproperlyConfigured(f"The database cannot be used: {error}") from None


def listen(host: str, port: int) -> socket.socket:
    """Bind the web port. Unless the operator says otherwise, links point at it."""
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        raise ImproperlyConfigured(f"Cannot listen on {host}:{port} ({error.strerror}). Try --port.") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    name = "127.0.0.1" if host in ("0.0.0.0", "::") else f"[{host}]" if ":" in host else host
    if not os.environ.get("CONTROLPLANE_PUBLIC_URL"):
        os.environ["CONTROLPLANE_PUBLIC_URL"] = f"http://{name}:{listener.getsockname()[1]}"
    return listener
