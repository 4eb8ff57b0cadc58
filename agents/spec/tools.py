import re
from typing import Annotated, Any, Literal, Self
from urllib.parse import parse_qsl, urlsplit

from pydantic import AfterValidator, Field, StringConstraints, field_validator, model_validator

from agents.spec.retries import Retries
from tenants import jsontext
from tenants.validation import Document, Name, Number, Whole

ToolPermission = Literal["read", "network", "write", "filesystem", "code-execution", "shell", "external-side-effect"]
WRITE_CLASS = frozenset({"write", "filesystem", "code-execution", "shell", "external-side-effect"})
Risk = Literal["low", "medium", "high", "critical"]
Recovery = Literal["retry", "hold"]
StatusMeaning = Literal["succeeded", "failed", "retry", "unknown"]

SECRET_REFERENCE = re.compile(r"\$\{secrets\.([A-Za-z0-9][A-Za-z0-9_-]*)\}")
PLACEHOLDER = re.compile(r"(?<!\$)\{([^{}]+)\}")

HeaderName = Annotated[str, StringConstraints(pattern=r"^[A-Za-z0-9!#$%&'*+.^_`|~-]+$")]
HeaderValue = Annotated[str, Field(coerce_numbers_to_str=True), StringConstraints(strip_whitespace=True)]


class Tool(Document):
    """What the gate needs to know of any tool."""

    name: Name
    description: str = ""
    input_schema: dict[str, Any] = Field(
        {"type": "object", "properties": {}}, description="JSON Schema (2020-12) of the arguments."
    )
    permissions: Annotated[tuple[ToolPermission, ...], AfterValidator(lambda given: tuple(sorted(set(given))))] = ()
    risk: Risk = "low"
    summary: str = Field("", description="The call as a sentence for approvers; `{name}` stands for an argument.")
    requires_approval: bool = False
    approval_version: Annotated[str, Field(coerce_numbers_to_str=True, pattern=r"^[\w.-]{1,64}$")] = Field(
        "1", description="Part of what an approval is bound to. Change it when the tool's meaning changes."
    )
    timeout_seconds: Number = Field(30, gt=0, le=3600)
    retries: Retries = Retries()

    @property
    def writes(self) -> bool:
        return not WRITE_CLASS.isdisjoint(self.permissions)

    def sentence(self, arguments: dict[str, Any]) -> str:
        if not self.summary:
            return f"Call {self.name}"
        return PLACEHOLDER.sub(lambda found: jsontext.as_text(arguments.get(found[1], "(none)")), self.summary)


class HttpTool(Tool):
    kind: Literal["http"]
    method: Literal["GET", "HEAD", "POST", "PUT", "PATCH", "DELETE"] = "GET"
    url: str = Field(max_length=4096, description="`{name}` in the path is filled from that argument.")
    headers: dict[HeaderName, HeaderValue] = {}
    fixed: dict[str, Any] = Field({}, description="Values sent with every call, which the model cannot change.")
    encoding: Literal["json", "form"] = "json"
    recovery: Recovery | None = Field(None, description="What follows an unknown outcome. Reads retry; others hold.")
    on_status: dict[Annotated[str, StringConstraints(pattern=r"^[2-5](\d\d|xx)$")], StatusMeaning] = Field(
        {}, description="What a status such as `409`, or a class such as `5xx`, means for this tool."
    )
    max_response_bytes: Whole = Field(128 * 1024, ge=1, le=2 * 2**20, description="A longer response is cut.")

    @field_validator("method", mode="before")
    @classmethod
    def _any_case(cls, method: Any) -> Any:
        return method.upper() if isinstance(method, str) else method

    @model_validator(mode="after")
    def _forget_default_recovery(self) -> Self:
        # The default depends on other fields; written out, it must not change the fingerprint.
        if self.recovery == self._default_recovery:
            object.__setattr__(self, "recovery", None)
        return self

    @property
    def only_reads(self) -> bool:
        return self.permissions == ("read",) and self.method in ("GET", "HEAD")

    @property
    def _default_recovery(self) -> Recovery:
        return "retry" if self.only_reads else "hold"

    @property
    def recovers_by(self) -> Recovery:
        return self.recovery or self._default_recovery

    @property
    def has_body(self) -> bool:
        return self.method in ("POST", "PUT", "PATCH")

    @property
    def path_arguments(self) -> list[str]:
        return PLACEHOLDER.findall(self.url)

    @property
    def own_query(self) -> list[tuple[str, str]]:
        return parse_qsl(urlsplit(self.url).query, keep_blank_values=True)

    @property
    def secrets(self) -> list[str]:
        return sorted(set(SECRET_REFERENCE.findall(jsontext.dumps([self.url, self.headers, self.fixed]))))
