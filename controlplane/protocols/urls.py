from django.urls import path

from controlplane.protocols.doors import Door, OpenAiDoor

urlpatterns = [
    path("capsules/<slug:name>/mcp", Door.as_view(serves="mcp.tools")),
    path("capsules/<slug:name>/mcp/agent", Door.as_view(serves="mcp.agent")),
    path("capsules/<slug:name>/a2a", Door.as_view(serves="a2a.rpc")),
    path("capsules/<slug:name>/a2a/.well-known/agent-card.json", Door.as_view(serves="a2a.card", takes="GET")),
    path("capsules/<slug:name>/ag-ui", Door.as_view(serves="agui.run")),
    path("openai/v1/chat/completions", OpenAiDoor.as_view(serves="openai.complete")),
    path("openai/v1/models", OpenAiDoor.as_view(serves="openai.models", takes="GET")),
    path("openai/v1/models/<slug:name>", OpenAiDoor.as_view(serves="openai.model", takes="GET")),
]
