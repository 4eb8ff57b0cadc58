"""Identifiers and bearer credentials."""

import base64
import hashlib
import secrets
import time


def new_id(prefix: str) -> str:
    """An id such as `run_0p5c…`. Ids of one prefix sort by the time they were made."""
    raw = (time.time_ns() // 1000).to_bytes(7, "big") + secrets.token_bytes(8)
    return f"{prefix}_{base64.b32hexencode(raw).decode().lower()}"


def new_credential(prefix: str) -> str:
    return f"{prefix}_{secrets.token_urlsafe(32)}"


def credential_hash(credential: str) -> str:
    """A credential holds 256 random bits, so a fast unsalted hash is enough to protect it."""
    return hashlib.sha256(credential.encode()).hexdigest()
