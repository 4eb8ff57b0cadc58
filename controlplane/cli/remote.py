"""Talking to a running service. Exit codes: 0 is yes, 1 is no, and 2 means that the question could not be asked."""

import sys
from dataclasses import dataclass
from typing import Annotated, Any, NoReturn

import typer

Url = Annotated[str, typer.Option(envvar="CONTROLPLANE_URL", help="The service's address.")]
Slug = Annotated[str, typer.Option(envvar="CONTROLPLANE_TENANT", help="The tenant's name in URLs.")]
ApiKey = Annotated[str, typer.Option(envvar="CONTROLPLANE_API_KEY", show_default=False)]
DEFAULT_URL = "http://127.0.0.1:8000"


def give_up(why: object) -> NoReturn:
    print(f"Error: {why}", file=sys.stderr)
    raise typer.Exit(2)


@dataclass(frozen=True)
class Remote:
    url: str
    tenant: str
    api_key: str

    def ask(self, method: str, path: str, **options: Any) -> Any:
        """The answer as JSON or, if it is not that, as text."""
        import httpx2

        address = f"{self.url.rstrip('/')}/api/v1/tenants/{self.tenant}/{path}"
        headers = {b"Authorization": f"Bearer {self.api_key.strip()}".encode()}
        try:
            response = httpx2.request(method, address, headers=headers, timeout=90, **options)
        except httpx2.LocalProtocolError:
            give_up("The API key holds a line break.")
        except (httpx2.HTTPError, httpx2.InvalidURL) as error:
            give_up(f"{self.url} cannot be reached: {error}")
        answer = response.json() if "json" in response.headers.get("content-type", "") else response.text
        if not response.is_success:
            detail = answer.get("detail") if isinstance(answer, dict) else None
            give_up(detail or f"{address} answered {response.status_code}.")
        return answer
