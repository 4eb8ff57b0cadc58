"""Verifying what the service exports, and looking at its database as its administrator could."""

import io
import json
import subprocess

from django.conf import settings
from django.db import connection

from ledger.proofs.notes import VerifierKey
from ledger.verifier import files
from tests.support.programs import find


def verify(text, key, earlier=None):
    return "\n".join(files.verify(io.StringIO(text), VerifierKey.parse(key), earlier))


def lines_of(text):
    return [json.loads(line) for line in text.splitlines()]


def joined(lines):
    return "".join(json.dumps(line) + "\n" for line in lines)


def database_holds(marker):
    """In a dump of Postgres, or anywhere in SQLite's own files."""
    if connection.vendor == "sqlite":
        # By another process: closing these files in this one would drop SQLite's locks on them.
        dump = subprocess.check_output(["cat", *settings.DATA_DIR.glob("controlplane.db*")])
    else:
        place = connection.settings_dict
        command = [find("pg_dump"), "-h", place["HOST"], "-p", str(place["PORT"]), "-U", "admin", place["NAME"]]
        dump = subprocess.check_output(command)
    return marker.encode() in dump or marker.encode().hex().encode() in dump
