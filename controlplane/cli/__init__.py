"""The `controlplane` command. Commands import Django only when they run, so that `--help` is quick."""

import sys

import typer
from django.core.exceptions import ImproperlyConfigured

from controlplane.cli import auditing, evaluating, operating, plugins, running
from tenants.errors import Problem

app = typer.Typer(
    help="A control plane for AI agents that act on real systems.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
app.add_typer(running.app)
app.add_typer(operating.app)
app.add_typer(plugins.plugin, name="plugin")
app.add_typer(auditing.app)
app.add_typer(evaluating.app)


def main() -> None:
    try:
        app(prog_name="controlplane")
    except (Problem, ImproperlyConfigured) as error:
        sys.exit(f"Error: {error}")
