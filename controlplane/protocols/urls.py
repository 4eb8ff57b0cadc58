from django.urls import path

from controlplane.protocols.doors import Door, OpenAiDoor

DOORS = {
    "capsules/<slug:name>/mcp": Door.as_view(serves="mcp.tools"),
    "capsules/<slug:name>/mcp/agent": Door.as_view(serves="mcp.agent"),
    "capsules/<slug:name>/a2a": Door.as_view(serves="a2a.rpc"),
    "capsules/<slug:name>/a2a/.well-known/agent-card.json": Door.as_view(serves="a2a.card", takes="GET"),
    "capsules/<slug:name>/ag-ui": Door.as_view(serves="agui.run"),
    "openai/v1/chat/completions": OpenAiDoor.as_view(serves="openai.complete"),
    "openai/v1/models": OpenAiDoor.as_view(serves="openai.models", takes="GET"),
    "openai/v1/models/<slug:name>": OpenAiDoor.as_view(serves="openai.model", takes="GET"),
}

urlpatterns = [
    # These are typed into other programs, which would not show our hint about a trailing slash.
    *(path(route + end, view) for route, view in DOORS.items() for end in ("", "/")),
    path("openai/v1/<path:rest>", OpenAiDoor.as_view(serves="openai.other")),
]
