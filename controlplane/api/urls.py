from csp.decorators import csp_update
from django.urls import include, path
from drf_spectacular.views import SpectacularJSONAPIView, SpectacularSwaggerSplitView

from controlplane.api import administration, approvals, capsules, ledger, runs

_tenant_routes = [
    path("capsules", capsules.Capsules.as_view()),
    path("capsules/<slug:name>", capsules.OneCapsule.as_view()),
    path("capsules/<slug:name>/versions", capsules.CapsuleVersions.as_view()),
    path("capsules/<slug:name>/versions/<int:number>", capsules.OneVersion.as_view()),
    path("capsules/<slug:name>/activate", capsules.CapsuleActivate.as_view()),
    path("runs", runs.Runs.as_view()),
    path("runs/<slug:run>", runs.OneRun.as_view()),
    path("runs/<slug:run>/cancel", runs.RunCancel.as_view()),
    path("runs/<slug:run>/events", runs.RunEvents.as_view()),
    path("runs/<slug:run>/calls", runs.RunCalls.as_view()),
    path("runs/<slug:run>/calls/<slug:call>/reconcile", runs.CallReconcile.as_view()),
    path("approvals", approvals.Approvals.as_view()),
    path("approvals/<slug:approval>", approvals.OneApproval.as_view()),
    path("approvals/<slug:approval>/decision", approvals.ApprovalDecision.as_view()),
    path("approvals/<slug:approval>/tokens", approvals.ApprovalTokens.as_view()),
    path("ledger/entries", ledger.Entries.as_view()),
    path("members", administration.Members.as_view()),
    path("members/<slug:member>", administration.OneMember.as_view()),
    path("keys", administration.Keys.as_view()),
    path("keys/<slug:key>", administration.OneKey.as_view()),
    path("secrets", administration.Secrets.as_view()),
    path("secrets/<slug:name>", administration.OneSecret.as_view()),
    path("connections", administration.Connections.as_view()),
    path("connections/<slug:name>", administration.OneConnection.as_view()),
]

_docs_page = SpectacularSwaggerSplitView.as_view(url_name="openapi")

urlpatterns = [
    path("v1/tenants/<slug:slug>/", include(_tenant_routes)),
    path("v1/approval-decisions", approvals.TokenDecision.as_view()),
    path("v1/capsule-schema", capsules.CapsuleSchema.as_view()),
    path("v1/openapi.json", SpectacularJSONAPIView.as_view(), name="openapi"),
    path("docs", csp_update({"style-src": ["'self'", "'unsafe-inline'"]})(_docs_page), name="api-docs"),
]
