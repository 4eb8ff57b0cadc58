from importlib import import_module

from django.apps import AppConfig
from django.core.exceptions import ImproperlyConfigured

from agents.plugins import installed


class ControlplaneConfig(AppConfig):
    name = "controlplane"

    def ready(self) -> None:
        # Services wake workers through Celery's default app, which this sets.
        import_module("controlplane.celery")
        try:
            installed.everything()
        except installed.Broken as error:
            raise ImproperlyConfigured(str(error)) from error
