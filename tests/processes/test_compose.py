import json
import subprocess
import sys

import pytest

from tests.support.client import Api, asks, refund
from tests.support.processes import COMMAND, ROOT, environment, run, running
from tests.support.programs import need
from tests.support.waiting import eventually, listening


@pytest.mark.production
def test_the_compose_file_is_valid_and_its_commands_run_the_main_job(empty_installation, target, tmp_path):
    dotenv = {
        "CONTROLPLANE_SECRET_KEY": empty_installation.run("keygen").strip(),
        "CONTROLPLANE_EGRESS_ALLOW": "127.0.0.1",
    }
    config = [need("docker-compose"), "--file", ROOT / "docker-compose.yml", "config", "--format", "json"]
    services = json.loads(subprocess.check_output(config, env=environment(tmp_path, **dotenv)))["services"]

    # With no container engine, only the addresses are changed.
    def local(words):
        return [word.replace("0.0.0.0", "127.0.0.1").replace("8000", str(empty_installation.port)) for word in words]

    env = environment(tmp_path, **services["web"]["environment"])
    env |= {name: empty_installation.env[name] for name in ("DATABASE_URL", "REDIS_URL", "CONTROLPLANE_PUBLIC_URL")}
    assert "Run `controlplane migrate`" in run(services["worker"]["command"], env, expect=1)
    run(services["migrate"]["command"], env)
    for name in ("web", "worker", "scheduler"):
        empty_installation.enter_context(running([COMMAND, *local(services[name]["command"])], env, tmp_path / name))
    made = json.loads(run(["tenant", "create", "acme", "--owner", "owner@example.com", "--json"], env))
    eventually(lambda: listening(empty_installation.port))
    subprocess.run([sys.executable, *local(services["web"]["healthcheck"]["test"][2:])], check=True)

    api = Api(empty_installation.url, "acme", made["api_key"])
    api.deploy(target, asks(refund()))
    started = api.start()
    api.decide(api.approval(started))
    assert api.settle(started)["status"] == "completed"
    assert len(target.effects) == 1
