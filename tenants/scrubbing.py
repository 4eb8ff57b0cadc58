"""Removing secrets from what a server sends back."""

import base64
import json
import re
from collections.abc import Iterable
from typing import Any
from urllib.parse import quote, quote_plus

from tenants import jsontext

MASK = "[secret]"


class Scrubber:
    """Masks each secret as it was sent, and as servers commonly echo it: escaped or in base64."""

    def __init__(self, secrets: Iterable[str]) -> None:
        self._secrets = list(secrets)
        forms = sorted({form for secret in self._secrets if secret for form in _forms(secret)}, key=len, reverse=True)
        self._pattern = re.compile("|".join(map(re.escape, forms))) if forms else None
        self._forms = forms
        self.longest = len(forms[0].encode()) if forms else 0

    def with_also(self, secrets: Iterable[str]) -> "Scrubber":
        return Scrubber([*self._secrets, *secrets])

    def text(self, text: str) -> str:
        text = jsontext.mend(text)
        return self._pattern.sub(MASK, text) if self._pattern else text

    def start(self, text: str, size: int) -> str:
        """The first `size` bytes, cut between characters. A secret that the cut would split goes whole."""
        text = jsontext.mend(text)
        end = len(text.encode()[:size].decode(errors="ignore"))
        found = self._pattern.finditer(text) if self._pattern else ()
        return self.text(text[: next((m.end() for m in found if m.start() < end < m.end()), end)])

    def unsettled(self, text: str) -> int:
        """Of a text that is still arriving: how much of its end may prove to be a secret, or half a character."""
        tails = (text[-size:] for size in range(min(self.longest, len(text)), 0, -1))
        begun = next((len(tail) for tail in tails if any(form.startswith(tail) for form in self._forms)), 0)
        return begun or text.endswith("\ufffd")

    def document(self, value: Any) -> Any:
        return jsontext.map_text(value, self.text)


def _forms(secret: str) -> set[str]:
    escaped = json.dumps(secret)[1:-1]
    encoded = base64.b64encode(secret.encode()).decode()
    # Many servers read a header's bytes as Latin-1.
    misread = secret.encode().decode("latin-1")
    return {secret, misread, escaped, escaped.replace("/", "\\/"), quote(secret, safe=""), quote_plus(secret), encoded}
