"""Running a capsule's suites, for CI."""

import json
from pathlib import Path
from typing import Annotated, Any
from urllib.parse import quote

import typer

from controlplane.cli import remote
from controlplane.cli.operating import AsJson
from tenants.hidden import spell_out

app = typer.Typer()


@app.command("eval")
def evaluate(
    capsule: str,
    tenant: remote.Slug,
    api_key: remote.ApiKey,
    suite: Annotated[str | None, typer.Option(help="A stored suite; all of the capsule's by default.")] = None,
    file: Annotated[
        Path | None, typer.Option(exists=True, dir_okay=False, help="A suite's document, to store and then run.")
    ] = None,
    version: Annotated[int | None, typer.Option(help="The newest by default, active or not.")] = None,
    url: remote.Url = remote.DEFAULT_URL,
    as_json: AsJson = False,
) -> None:
    """Try a capsule's suites with its live model and no real effect. Exits with 1 if one fails."""
    if suite and file:
        remote.give_up("Give --suite or --file, not both.")
    service, suites = remote.Remote(url, tenant, api_key), f"capsules/{quote(capsule, safe='')}/suites"
    suite = service.ask("POST", suites, content=file.read_bytes())["name"] if file else suite
    names = [suite] if suite else [each["name"] for each in service.ask("GET", f"{suites}?limit=1000")["results"]]
    if not names:
        remote.give_up(f"The capsule '{capsule}' has no suites.")
    results = []
    for name in names:
        result = service.ask("POST", f"{suites}/{quote(name, safe='')}/evaluations", json={"version": version})
        while result["status"] == "running":
            result = service.ask("GET", f"evaluations/{result['id']}?wait=60")
        results.append(result)
    print(json.dumps(results) if as_json else spell_out("\n\n".join(map(_report, results))))
    raise typer.Exit(int(any(result["status"] != "passed" for result in results)))


def _report(result: dict[str, Any]) -> str:
    lines = []
    for case in result["cases"]:
        lines += [f"{case['status'].upper():7} {case['case']}", *(f"        {why}" for why in case["failures"])]
    summary = "{suite} {status} on {capsule} version {version}: {passed} of {total} cases ({pass_rate:.0%})."
    return "\n".join([*lines, summary.format(**result)])
