from importlib import import_module

from django.apps import AppConfig


class ControlplaneConfig(AppConfig):
    name = "controlplane"

    def ready(self) -> None:
        # Services wake workers through Celery's default app, which this sets.
        import_module("controlplane.celery")
