"""Run the suite on SQLite and then, if they are installed, on Postgres and Redis. Arguments go to pytest."""

import subprocess
import sys

from tests.support.programs import REQUIRED, missing_note


def main():
    absent = missing_note("postgres", "redis-server")
    backends = ["sqlite"] if absent else ["sqlite", "postgres"]
    failed = [
        backend
        for backend in backends
        if subprocess.call([sys.executable, "-m", "pytest", f"--backend={backend}", *sys.argv[1:]])
    ]
    if absent:
        print(f"Skipped the suite on Postgres and Redis: {absent}")
    if failed:
        print(f"Failed on: {', '.join(failed)}")
    return bool(failed or (absent and REQUIRED))


if __name__ == "__main__":
    sys.exit(main())
