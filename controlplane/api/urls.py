from csp.decorators import csp_update
from django.urls import include, path
from drf_spectacular.views import SpectacularJSONAPIView, SpectacularSwaggerSplitView

from controlplane.api import administration, approvals, capsules, governance, ledger, notifications, runs

_tenant_routes = [
    path("capsules", capsules.Capsules.as_view()),
    path("capsules/<slug:name>", capsules.OneCapsule.as_view()),
    path("capsules/<slug:name>/versions", capsules.CapsuleVersions.as_view()),
    path("capsules/<slug:name>/versions/<int:number>", capsules.OneVersion.as_view()),
    path("capsules/<slug:name>/activate", capsules.CapsuleActivate.as_view()),
    path("capsules/<slug:name>/grants", capsules.CapsuleGrants.as_view()),
    path("capsules/<slug:name>/tools/<slug:tool>/runs", runs.DirectRuns.as_view()),
    path("runs", runs.Runs.as_view()),
    path("runs/<slug:run>", runs.OneRun.as_view()),
    path("runs/<slug:run>/cancel", runs.RunCancel.as_view()),
    path("runs/<slug:run>/events", runs.RunEvents.as_view()),
    path("runs/<slug:run>/calls", runs.RunCalls.as_view()),
    path("runs/<slug:run>/calls/<slug:call>/reconcile", runs.CallReconcile.as_view()),
    path("runs/<slug:run>/calls/<slug:call>/undo", runs.CallUndo.as_view()),
    path("calls", runs.Calls.as_view()),
    path("approvals", approvals.Approvals.as_view()),
    path("approvals/<slug:approval>", approvals.OneApproval.as_view()),
    path("approvals/<slug:approval>/decision", approvals.ApprovalDecision.as_view()),
    path("approvals/<slug:approval>/tokens", approvals.ApprovalTokens.as_view()),
    path("approvals/<slug:approval>/tokens/<slug:token>", approvals.OneToken.as_view()),
    path("policy", governance.Policy.as_view()),
    path("policy/versions", governance.PolicyVersions.as_view()),
    path("policy/versions/<int:number>", governance.OnePolicyVersion.as_view()),
    path("policy/explain", governance.PolicyExplain.as_view()),
    path("stops", governance.Stops.as_view()),
    path("stops/<slug:stop>", governance.OneStop.as_view()),
    path("budgets", governance.Budgets.as_view()),
    path("budgets/<slug:name>", governance.OneBudget.as_view()),
    path("budgets/<slug:name>/use", governance.BudgetUse.as_view()),
    path("usage", governance.Usage.as_view()),
    path("channels", notifications.Channels.as_view()),
    path("channels/<slug:name>", notifications.OneChannel.as_view()),
    path("channels/<slug:name>/secret", notifications.ChannelSecret.as_view()),
    path("deliveries", notifications.Deliveries.as_view()),
    path("deliveries/<slug:delivery>/retry", notifications.DeliveryRetry.as_view()),
    path("ledger/entries", ledger.Entries.as_view()),
    path("members", administration.Members.as_view()),
    path("members/<slug:member>", administration.OneMember.as_view()),
    path("groups", administration.Groups.as_view()),
    path("groups/<slug:name>", administration.OneGroup.as_view()),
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
