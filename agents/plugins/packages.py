"""Finding plugins' packages, without importing them: Django's settings need their names first."""

from importlib.metadata import EntryPoint, entry_points

GROUP = "controlplane.plugins"


def found() -> list[EntryPoint]:
    return sorted(entry_points(group=GROUP), key=lambda entry: entry.name)


def django_apps() -> list[str]:
    """The package that holds each one's module, so that its `models` and `migrations` are found."""
    return list(dict.fromkeys(filter(None, (entry.module.rpartition(".")[0] for entry in found()))))
