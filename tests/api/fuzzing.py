"""Schemathesis against a furnished tenant, with no network: the service would call the URLs that it makes up."""

import json
import os
import socket
import subprocess

from tests.support.programs import need
from tests.support.routes import TENANT_ROUTES, furnish

CHECKS = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance"


def test_nothing_is_a_server_error_or_a_breach_of_the_schema(api, target, mailbox, tmp_path):
    assert [name for _, name in socket.if_nameindex()] == ["lo"]
    things, settings = furnish(api, target), [f'parameters = {{slug = "{api.slug}", wait = 0}}']
    for route in TENANT_ROUTES:
        given = {f"path.{name}": value for name, value in route.values(things).items()}
        fixed = ", ".join(f'"{name}" = {json.dumps(value)}' for name, value in given.items())
        settings += ["[[operations]]", f'include-operation-id = "{route.name}"', f"parameters = {{{fixed}}}"]
    (tmp_path / "schemathesis.toml").write_text("\n".join(settings))
    command = [need("schemathesis"), "--no-color", "run", f"{api.url}/api/v1/openapi.json", f"--checks={CHECKS}"]
    command += [f"--header=Authorization: Bearer {api.key}", "--suppress-health-check=all", "--no-shrink"]
    command += os.environ.get("FUZZING", "--phases=fuzzing --max-examples=5 --seed=1").split()
    # What is deleted could not be tried afterwards.
    for which in ("--exclude-method=DELETE", "--include-method=DELETE"):
        assert subprocess.call([*command, which], cwd=tmp_path) == 0
