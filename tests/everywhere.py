"""Run the suite on SQLite and, if they are installed, on Postgres and Redis beside it. Arguments go to pytest."""

import subprocess
import sys
import tempfile

from tests.support.programs import REQUIRED, missing_note


def pytest(backend, *flags, **options):
    return subprocess.Popen([sys.executable, "-m", "pytest", f"--backend={backend}", *flags, *sys.argv[1:]], **options)


def main():
    if absent := missing_note("postgres", "redis-server"):
        failed = pytest("sqlite").wait()
        print(f"Skipped the suite on Postgres and Redis: {absent}")
        return failed or REQUIRED
    with tempfile.TemporaryFile("w+") as later:
        passes = {
            "sqlite": pytest("sqlite", "--beside-postgres"),
            "postgres": pytest("postgres", stdout=later, stderr=later),
        }
        failed = [backend for backend, process in passes.items() if process.wait()]
        later.seek(0)
        print(later.read(), end="")
    return f"Failed on: {', '.join(failed)}" if failed else 0


if __name__ == "__main__":
    sys.exit(main())
