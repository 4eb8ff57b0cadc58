"""`controlplane demo`, as a process."""

import re
from contextlib import contextmanager

from tests.support.client import Api, http
from tests.support.processes import COMMAND, environment, running
from tests.support.waiting import eventually


@contextmanager
def demo(folder, *options, command=COMMAND):
    log = folder / "demo.log"
    log.write_text("")
    with running([command, "demo", "--port", "0", *options], environment(folder), log, cwd=folder) as process:
        eventually(lambda: "Ctrl-C" in log.read_text() or process.poll() is not None)
        guide = log.read_text()
        api = Api(re.search(r"running at (\S+),", guide)[1], "demo", re.search(r"API key +(\S+)", guide)[1])
        yield api, guide, lambda: http.get(re.search(r"The shop +(\S+)", guide)[1]).json()
