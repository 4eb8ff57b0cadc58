"""What a log line looks like, and which are written. Calls give an event's name, and its fields as `extra`."""

import logging
from typing import Any

import structlog
from structlog.typing import EventDict

from controlplane.config import Config
from tenants.scope import EVERY_TENANT, reach


def settings_for(config: Config) -> dict[str, Any]:
    """The operator's level is for our own loggers. Below WARNING, libraries quote URLs and bodies."""
    switches = {"steps": config.log_steps, "tools": config.log_tools, "models": config.log_model_requests}
    level = config.log_level.upper()
    is_json = config.log_format == "json" if config.log_format else config.database_url is not None
    return {
        "version": 1,
        "disable_existing_loggers": False,
        "formatters": {"ours": {"()": formatter, "is_json": is_json}},
        "handlers": {"stderr": {"class": "logging.StreamHandler", "formatter": "ours"}},
        "root": {"handlers": ["stderr"], "level": "ERROR" if level == "ERROR" else "WARNING"},
        "loggers": {
            **{
                name: {"level": level}
                for name in ("controlplane", "frontend", "agents", "approvals", "ledger", "tenants")
            },
            **{
                f"runs.{name}": {"level": "INFO" if is_on or level == "DEBUG" else "ERROR"}
                for name, is_on in switches.items()
            },
            # At WARNING these log the path of each refused request, and some paths hold a token.
            **{name: {"level": "ERROR"} for name in ("django.request", "django.security.csrf")},
            # These quote tenants' data, unscrubbed. The run's entries have the cause.
            **{name: {"level": "CRITICAL"} for name in ("mcp", "client", "a2a", "cel")},
        },
    }


def formatter(is_json: bool) -> logging.Formatter:
    as_json: list[Any] = [structlog.processors.format_exc_info, structlog.processors.JSONRenderer()]
    as_text = structlog.dev.ConsoleRenderer(colors=False, exception_formatter=structlog.dev.plain_traceback)
    return structlog.stdlib.ProcessorFormatter(
        foreign_pre_chain=[
            structlog.processors.TimeStamper("iso"),
            structlog.stdlib.add_log_level,
            structlog.stdlib.add_logger_name,
            _add_fields,
            structlog.contextvars.merge_contextvars,
        ],
        processors=[structlog.stdlib.ProcessorFormatter.remove_processors_meta, *(as_json if is_json else [as_text])],
    )


_extras = structlog.stdlib.ExtraAdder()


def _add_fields(logger: Any, level: str, line: EventDict) -> EventDict:
    line = _extras(logger, level, line)
    # Django adds it, with its query.
    line.pop("request", None)
    if (tenant := reach()) not in ("", EVERY_TENANT):
        line.setdefault("tenant", tenant)
    return line
