from allauth.account import views as account
from django.urls import include, path

from frontend import accounts, decisions, runs

_tenant_pages = [
    path("inbox", decisions.inbox_page, name="inbox"),
    path("approvals/<slug:approval_id>", decisions.approval_page, name="approval"),
    path("approvals/<slug:approval_id>/decision", decisions.decide, name="decide"),
    path("runs", runs.runs, name="runs"),
    path("runs/<slug:run_id>", runs.run, name="run"),
    path("runs/<slug:run_id>/cancel", runs.cancel, name="cancel"),
    path("runs/<slug:run_id>/calls/<slug:call_id>/reconcile", decisions.reconcile, name="reconcile"),
]

urlpatterns = [
    path("", runs.home, name="home"),
    path("t/<slug:slug>/", include(_tenant_pages)),
    path("approve/<slug:secret>", decisions.by_token),
    path("sign-in/<slug:token>", accounts.sign_in_by_link),
    path("sign-in", account.login, name="account_login"),
    path("sign-out", account.logout, name="account_logout"),
    path("account/inactive", account.account_inactive, name="account_inactive"),
    path("account/password", account.password_change, name="account_change_password"),
    path("account/password/set", account.password_set, name="account_set_password"),
    path("account/confirm", account.reauthenticate, name="account_reauthenticate"),
    path("account/second-factor/", include("allauth.mfa.urls")),
]
