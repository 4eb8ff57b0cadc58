"""A run's plugins, each with its capsule's options."""

import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from agents.engine import events as e
from agents.engine.steps import Blocked, Guard, Plugged
from agents.plugins import installed, pinning
from agents.plugins.functions import blame
from agents.plugins.plugin import Part, Plugin
from agents.plugins.values import Models, RunContext, RunInfo, State, Stop
from agents.spec.capsule import CapsuleSpec
from agents.spec.policy import Stage
from tenants import jsontext
from tenants.errors import Invalid

REASON_CHARACTERS = 2000

_STAGES: dict[str, e.HookStage] = {
    "prompt": "model_request",
    "model_request": "model_request",
    "model_response": "model_response",
    "before_call": "call",
    "permission": "call",
    "approval": "approval",
    "after_call": "result",
    "call_error": "error",
}


@dataclass(frozen=True)
class Services:
    state: State
    models_for: Callable[[str], Models]
    """By the name of the plugin that asks."""
    cancelled: threading.Event

    def context(self, plugin: str, run: RunInfo[Any]) -> RunContext[Any]:
        return RunContext(**vars(run), state=self.state, models=self.models_for(plugin), cancelled=self.cancelled)


@dataclass(frozen=True)
class Hook:
    plugin: str
    part: Part
    run: RunInfo[Any]

    @property
    def name(self) -> str:
        return f"{self.plugin}.{self.part.name}"

    def reason(self, error: BaseException) -> str:
        return self.said("stopped it", str(error)) if isinstance(error, Stop) else blame(self.name, error)

    def said(self, what: str, why: str) -> str:
        why = jsontext.mend(why[:REASON_CHARACTERS]).rstrip(".")
        return f"{self.name} {what}" + (f": {why}." if why else ".")


class Attached(Plugged):
    """Of the capsules that delegated to the run, it has what can refuse a call: a child has no more authority."""

    def __init__(
        self,
        capsule: CapsuleSpec,
        ancestors: Sequence[CapsuleSpec],
        available: Mapping[str, Plugin],
        run: RunInfo[None],
    ) -> None:
        self.own: dict[str, tuple[Plugin, RunInfo[Any]]] = {}
        self._hooks: list[Hook] = []
        for spec, use in ((each, use) for each in (capsule, *ancestors) for use in each.plugins):
            if (plugin := available.get(use.name)) is None:
                self.lacking = installed.missing(use.name, available)
                continue
            try:
                info: RunInfo[Any] = replace(run, options=pinning.options_of(use, plugin))  # type: ignore[arg-type]
            except Invalid as error:
                self.lacking = f"The plugin '{use.name}' no longer takes the options of '{spec.name}'. {error.detail}"
                continue
            self.own |= {use.name: (plugin, info)} if spec is capsule else {}
            self._hooks += (
                Hook(use.name, part, info) for part in (plugin.parts() if spec is capsule else _binding(plugin))
            )
        guarded = (stage for hook in self.hooks("guardrail") for stage in hook.part.settings["at"])
        self.stages = frozenset({*guarded, *(_STAGES[hook.part.kind] for hook in self.hooks(*_STAGES))})

    def hooks(self, *kinds: str) -> list[Hook]:
        return [hook for hook in self._hooks if hook.part.kind in kinds]

    def guards(self, stage: Stage) -> list[Guard]:
        if self.lacking:
            # Whether it had a guardrail cannot be known.
            return [Guard("", partial(_block, self.lacking))]
        return [
            Guard(hook.name, partial(_screen, hook))
            for hook in self.hooks("guardrail")
            if stage in hook.part.settings["at"]
        ]


def _binding(plugin: Plugin) -> Iterator[Part]:
    yield from plugin.parts("permission")
    guardrails = (part for part in plugin.parts("guardrail") if "tool_input" in part.settings["at"])
    yield from (replace(part, settings={"at": ("tool_input",)}) for part in guardrails)


def _screen(hook: Hook, text: str) -> str:
    try:
        screened = hook.part.function(hook.run, text)
        return text if screened is None else jsontext.mend(screened)
    except Exception as error:
        raise Blocked(hook.reason(error)) from None


def _block(why: str, text: str) -> str:
    raise Blocked(why)
